"""What is read from Kafka: blocks of records as arrays, and the readers that deliver them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ...sketches.native.column import Column, Ints, Mask
from ..failures import UnavailableError

_TIMEOUT_S = 10


class Partition(NamedTuple):
    topic: str
    number: int


class UnreadableBatch(NamedTuple):
    """A record batch, or a single oversized record, that a reader passed over because it can never be read."""

    first_offset: int
    offsets: int  # how many were passed over
    reason: str  # one of a few fixed texts, so it can be a metric's label


@dataclass(frozen=True, slots=True, eq=False)
class NullableColumn:
    """Bytes that Kafka may leave out. A missing row is empty in `column`."""

    column: Column
    missing: Mask

    @staticmethod
    def joined(parts: "Sequence[NullableColumn]") -> "NullableColumn":
        missing = np.concatenate([part.missing for part in parts])
        return NullableColumn(Column.joined([part.column for part in parts]), missing)

    def slice(self, start: int, stop: int) -> "NullableColumn":
        return NullableColumn(self.column.slice(start, stop), self.missing[start:stop])

    def to_list(self) -> list[bytes | None]:
        return [
            None if missing else row for row, missing in zip(self.column.to_list(), self.missing.tolist(), strict=True)
        ]


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """Consecutive committed records of one partition. It may hold none, and only say where reading stands."""

    partition: Partition
    values: NullableColumn  # missing for a tombstone
    timestamps_ms: Ints  # negative where a record has none
    offsets: Ints
    next_offset: int  # where reading goes on: past transaction markers, aborted records and compaction holes
    end_offset: int  # the high watermark, as last heard from the broker
    missed: int = 0  # offsets before this block that were deleted before we read them, or are in `unreadable`
    keys: NullableColumn | None = None  # only if the reader was asked for them
    headers: Mapping[str, NullableColumn] = field(default_factory=dict)  # those asked for; the last of each name
    stable_offset: int | None = None  # where the first open transaction begins, if the reader knows
    unreadable: Sequence[UnreadableBatch] = ()  # those just before this block's records

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def at_end(self) -> bool:
        return self.next_offset >= self.end_offset

    @property
    def drained(self) -> bool:
        """Whether nothing more could be read yet. Open transactions can keep a partition from its end for good."""
        return not (len(self) or self.unreadable) or self.next_offset >= (self.stable_offset or self.end_offset)

    def pieces(self, most_bytes: int) -> Iterator["Block"]:
        """The same records as consecutive blocks, whose values take about so many bytes."""
        starts = np.flatnonzero(np.diff(self.values.column.offsets[:-1] // most_bytes)) + 1
        for start, stop in pairwise([0, *starts.tolist(), len(self)]):
            yield replace(
                self,
                values=self.values.slice(start, stop),
                timestamps_ms=self.timestamps_ms[start:stop],
                offsets=self.offsets[start:stop],
                next_offset=int(self.offsets[stop]) if stop < len(self) else self.next_offset,
                missed=0 if start else self.missed,
                keys=self.keys and self.keys.slice(start, stop),
                headers={name: column.slice(start, stop) for name, column in self.headers.items()},
                unreadable=() if start else self.unreadable,
            )

    def records(self) -> Iterator[tuple[int, bytes | None, bytes | None]]:
        """Offset, key and value, one record at a time: too slow for events, right for our own topics."""
        keys = [None] * len(self) if self.keys is None else self.keys.to_list()
        return zip(self.offsets.tolist(), keys, self.values.to_list(), strict=True)


class Reader(Protocol):
    """Reads committed records from given offsets. It joins no group and commits nothing. One thread uses it."""

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        """From now on, reads these partitions only, from these offsets. Whatever was fetched before is dropped."""
        ...

    def read(self, timeout_s: float) -> list[Block]:
        """Returns as soon as there are blocks, or with none after the timeout, also while the broker is down.

        A partition that stays at its end gives an empty block about once a second, as long as its broker answers.
        An offset beyond the end of its log raises AbortedError: the topic was created again, or Kafka lost records.
        """
        ...

    @property
    def is_caught_up(self) -> bool:
        """Whether the last read gave blocks, and with them all records that the reader knows of."""
        ...

    @property
    def trouble(self) -> str | None:
        """Why an assigned partition can't be fetched at present, or None if all can. Any thread may ask."""
        ...

    def close(self) -> None: ...


def read_range(reader: Reader, partition: Partition, offsets: range) -> Iterator[Block]:
    """The blocks of these offsets, which no open transaction may hold back. The last block may go beyond them."""
    position, heard_s = offsets.start, time.monotonic()
    if offsets:
        reader.assign({partition: position})
    while position < offsets.stop:
        for block in reader.read(0.25):
            position, heard_s = block.next_offset, time.monotonic()
            yield block
        if time.monotonic() > heard_s + _TIMEOUT_S:
            raise UnavailableError(f"{partition.topic} can't be read")
