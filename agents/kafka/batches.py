"""From the bytes that one fetch brought for a partition to blocks, one cache-sized block at a time."""

from collections.abc import Sequence

import numpy as np

from ...sketches.column import Bytes, Column
from ..blocks import Block, NullableColumn, Partition
from .batch_format import (
    FIRST_HEADER,
    KEY,
    committed_batches,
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


class Batches:
    """The committed batches of one fetch that are yet to become blocks, still compressed. ValueError for damage."""

    def __init__(
        self,
        partition: Partition,
        data: bytes | memoryview,
        offset: int,
        end_offset: int,
        aborted: Sequence[tuple[int, int]] = (),
        missed: int = 0,
        stable_offset: int | None = None,
    ) -> None:
        """`offset` is the one that was fetched. `aborted` holds each such transaction's producer and first offset."""
        self.partition, self.offset, self.end_offset, self.missed = partition, offset, end_offset, missed
        self.stable_offset = stable_offset
        self.data = np.frombuffer(data, np.uint8)
        starts = verified_batches(self.data)
        transactions = np.array(sorted(aborted, key=lambda pair: pair[1]), np.int64).reshape(-1, 2).T.copy()
        self.table, self.next_offset = committed_batches(self.data, starts, offset, transactions[0], transactions[1])

    def __len__(self) -> int:
        return self.table.shape[1]


class BlockMaker:
    def __init__(self, *, keys: bool, headers: Sequence[str]) -> None:
        self._keys, self._headers = keys, headers
        self._header_names = Column.of([name.encode() for name in headers])
        self._room = np.empty(_BLOCK_BYTES, np.uint8)
        self._expansion: dict[str, float] = {}  # by topic, as last seen

    def take_block(self, batches: Batches) -> Block:
        """Takes batches off the front. With none there, the block is empty. ValueError for damage."""
        taken, records = self._unpack_front(batches)
        names = self._header_names
        offsets, timestamps_ms, values, value_ends, nulls, starts, sizes = split_records(
            batches.data, batches.table[0, :taken], records, names.data, names.offsets
        )
        first = offsets.searchsorted(batches.offset)  # a fetch starts with the whole batch that holds its offset

        def column(field: int) -> NullableColumn:
            own_sizes = sizes[field, first:]
            return NullableColumn(spans_as_column(records, starts[field, first:], own_sizes), own_sizes < 0)

        batches.table = batches.table[:, taken:]
        batches.offset = max(batches.offset, int(offsets[-1]) + 1) if len(batches) else batches.next_offset
        missed, batches.missed = batches.missed, 0
        return Block(
            batches.partition,
            values=NullableColumn(Column(values, value_ends[first:]), nulls[first:]),
            timestamps_ms=timestamps_ms[first:],
            offsets=offsets[first:],
            next_offset=batches.offset,
            end_offset=batches.end_offset,
            missed=missed,
            keys=column(KEY) if self._keys else None,
            headers={name: column(field) for field, name in enumerate(self._headers, FIRST_HEADER)},
            stable_offset=batches.stable_offset,
        )

    def _unpack_front(self, batches: Batches) -> tuple[int, Bytes]:
        """A batch doesn't say how large it unpacks. So guess from the last block, and take fewer if they overflow."""
        _, starts, sizes, counts, codecs = batches.table
        codec = int(codecs[0]) if len(batches) else 0
        expansion = self._expansion.get(batches.partition.topic, 4) if codec else 1
        taken = run_length(sizes, counts, codecs, int(_AIMED_BYTES / expansion), BLOCK_RECORDS)
        payloads = spans_as_column(batches.data, starts[:taken], sizes[:taken])
        if not codec:
            return taken, payloads.data
        while True:
            try:
                records = decompress(codec, payloads, self._room)
                break
            except ValueError:
                if len(payloads) == 1:
                    records = decompress(codec, payloads, np.empty(_BATCH_BYTES, np.uint8))  # pages come as needed
                    break
                payloads = payloads.slice(0, len(payloads) // 2)
        self._expansion[batches.partition.topic] = (len(records) + 1) / (len(payloads.packed()) + 1)
        return len(payloads), records
