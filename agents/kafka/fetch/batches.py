"""From the bytes that one fetch brought for a partition to blocks, one cache-sized block at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ....sketches.native.column import Bytes, Column, Ints
from ...wire.blocks import Block, NullableColumn, Partition, UnreadableBatch
from .. import read_failures
from .batch_format import (
    FIRST_HEADER,
    KEY,
    MALFORMED,
    OVERSIZED,
    Damage,
    committed_batches,
    first_bookmark,
    run_length,
    spans_as_column,
    split_records,
    verified_batches,
)
from .compression import decompress

BLOCK_RECORDS = 20_000
_AIMED_BYTES = 15 << 18  # a whole fetch at the usual compression: a block costs as much as some hundred records
_BLOCK_BYTES = 5 << 20
_BATCH_BYTES = 256 << 20


@dataclass(slots=True)
class _Unpacked:
    """The records of the first batches of a fetch. They make one block, unless they are of a single large batch."""

    batch_count: int
    records: Bytes
    bookmark: Ints = field(default_factory=first_bookmark)


class Batches:
    """The committed batches of one fetch that are yet to become blocks. They stop before `damage`, if there is any."""

    def __init__(
        self,
        partition: Partition,
        data: bytes | memoryview,
        offset: int,
        end_offset: int,
        aborted: Sequence[tuple[int, int]] = (),
        missed: int = 0,
        stable_offset: int | None = None,
        unreadable: Sequence[UnreadableBatch] = (),
    ) -> None:
        """`offset` is the one that was fetched. `aborted` holds each such transaction's producer and first offset."""
        self.partition, self.offset, self.end_offset, self.stable_offset = partition, offset, end_offset, stable_offset
        self.missed, self.unreadable = missed, tuple(unreadable)
        self.data = np.frombuffer(data, np.uint8)
        starts, self.damage = verified_batches(self.data)
        producers, first_offsets = np.array(sorted(aborted, key=lambda pair: pair[1]), np.int64).reshape(-1, 2).T.copy()
        self.table, self.next_offset, in_order = committed_batches(self.data, starts, offset, producers, first_offsets)
        if in_order < len(starts):
            self.damage = Damage(int(starts[in_order]), read_failures.DAMAGED)
        self.unpacked: _Unpacked | None = None  # while this is set, take no block of other batches
        self.most_at_once = len(self)  # fewer after a failure, until the batch that causes it is alone

    def __len__(self) -> int:
        return self.table.shape[1]

    def drop_front(self, count: int) -> None:
        self.table, self.unpacked = self.table[:, count:], None

    def pass_over(self, first_offset: int, stop_offset: int, reason: str) -> None:
        """Moves on to `stop_offset`. Only offsets that were yet to be read count as missed."""
        first_offset = max(first_offset, self.offset)
        if first_offset < stop_offset:
            self.unreadable += (UnreadableBatch(first_offset, stop_offset - first_offset, reason),)
            self.missed += stop_offset - first_offset
            self.offset = stop_offset


class BlockMaker:
    def __init__(self, *, keys: bool, headers: Sequence[str]) -> None:
        self._keys, self._headers = keys, headers
        self._header_names = Column.of([name.encode() for name in headers])
        self._room = np.empty(_BLOCK_BYTES, np.uint8)
        self._expansion: dict[str, float] = {}  # by topic, as last seen

    def take_block(self, batches: Batches) -> Block:
        """Takes records off the front. The block is empty if there are none, or if it tells of unreadable ones."""
        while len(batches) and not batches.unreadable:
            if (block := self._take_records(batches)) is not None:
                return block
        nothing = NullableColumn(Column.of([]), np.empty(0, np.bool_))
        no_numbers = np.empty(0, np.int64)
        return self._block(batches, no_numbers, no_numbers, nothing, lambda _: nothing)

    def _take_records(self, batches: Batches) -> Block | None:
        """One attempt. None if it failed, or found only records from before the offset that was asked for."""
        unpacked = batches.unpacked = batches.unpacked or self._unpack_front(batches)
        if unpacked is None:
            return None
        names = self._header_names
        found = split_records(
            batches.data,
            batches.table[0, : unpacked.batch_count],
            unpacked.records,
            unpacked.bookmark,
            names.data,
            names.offsets,
            self._keys,
            BLOCK_RECORDS,
            _BLOCK_BYTES,
            read_failures.MAX_RECORD_BYTES,
        )
        verdict, is_done, unpacked.bookmark, offsets, timestamps_ms, values, value_ends, nulls, starts, sizes = found
        if verdict == MALFORMED:
            _narrow_down(batches, unpacked.batch_count, read_failures.MALFORMED)
            return None
        if is_done:
            batches.drop_front(unpacked.batch_count)
            batches.most_at_once = min(2 * batches.most_at_once, len(batches))
        if verdict == OVERSIZED:
            batches.pass_over(int(offsets[0]), int(offsets[0]) + 1, read_failures.RECORD_TOO_LARGE)
            return None
        first = offsets.searchsorted(batches.offset)  # a fetch starts with the whole batch that holds its offset
        if first == len(offsets):
            return None

        def column(row: int) -> NullableColumn:
            own_sizes = sizes[row, first:]
            return NullableColumn(spans_as_column(unpacked.records, starts[row, first:], own_sizes), own_sizes < 0)

        batches.offset = int(offsets[-1]) + 1
        own_values = NullableColumn(Column(values, value_ends[first:]), nulls[first:])
        return self._block(batches, offsets[first:], timestamps_ms[first:], own_values, column)

    def _block(
        self,
        batches: Batches,
        offsets: Ints,
        timestamps_ms: Ints,
        values: NullableColumn,
        column: Callable[[int], NullableColumn],
    ) -> Block:
        """`column` gives the keys for the row KEY, and the headers for the rows from FIRST_HEADER on."""
        if not len(batches):
            batches.offset = batches.next_offset
        missed, unreadable = batches.missed, batches.unreadable
        batches.missed, batches.unreadable = 0, ()
        return Block(
            batches.partition,
            values=values,
            timestamps_ms=timestamps_ms,
            offsets=offsets,
            next_offset=batches.offset,
            end_offset=batches.end_offset,
            missed=missed,
            keys=column(KEY) if self._keys else None,
            headers={name: column(row) for row, name in enumerate(self._headers, FIRST_HEADER)},
            stable_offset=batches.stable_offset,
            unreadable=unreadable,
        )

    def _unpack_front(self, batches: Batches) -> _Unpacked | None:
        """A batch doesn't say how large it unpacks. So guess from the last block, and take fewer if they overflow."""
        _, starts, sizes, counts, codecs, _, _ = batches.table[:, : batches.most_at_once]
        codec = int(codecs[0])
        expansion = self._expansion.get(batches.partition.topic, 4) if codec else 1
        taken = run_length(sizes, counts, codecs, int(_AIMED_BYTES / expansion), BLOCK_RECORDS)
        payloads = spans_as_column(batches.data, starts[:taken], sizes[:taken])
        if not codec:
            return _Unpacked(taken, payloads.data)
        records = decompress(codec, payloads, self._room)
        if records is None and taken == 1:
            records = decompress(codec, payloads, np.empty(_BATCH_BYTES, np.uint8))  # pages come as needed
        if records is None:
            _narrow_down(batches, taken, read_failures.NOT_UNPACKED)
            return None
        self._expansion[batches.partition.topic] = (len(records) + 1) / (len(payloads.packed()) + 1)
        return _Unpacked(taken, records)


def _narrow_down(batches: Batches, tried: int, reason: str) -> None:
    """After the first `tried` batches failed together, half as many are tried. One that fails alone is passed over."""
    batches.unpacked, batches.most_at_once = None, max(1, tried // 2)
    if tried == 1:
        *_, first_offset, stop_offset = batches.table[:, 0].tolist()
        batches.pass_over(first_offset, stop_offset, reason)
        batches.drop_front(1)
