"""The record batches that one fetch brought for a partition, and their unpacking into cache-sized blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ....sketches.native.column import Bytes, Column, Ints
from ...wire.blocks import Block, NullableColumn, Partition
from .. import read_rules
from ..read_rules import Missed
from . import batch_format
from .batch_format import FIRST_HEADER, KEY, VALUE, DamagedBatch, gather
from .compression import decompress
from .connection import PartitionData

_AIMED_BYTES = 15 << 18  # a whole fetch at the usual compression: a block costs as much as some hundred records
_MAX_BATCH_BYTES = 256 << 20  # unpacked
_NONE_ABORTED = np.empty(0, np.int64), np.empty(0, np.int64)


@dataclass(slots=True)
class _Unpacked:
    """The records of the first batches of a queue. They make one block, unless they are of a single large batch."""

    batch_count: int
    records: Bytes
    bookmark: Ints = field(default_factory=lambda: np.zeros(4, np.int64))  # as `split_records` describes it


class BatchQueue:
    """The committed batches of one fetch that are yet to become blocks. They stop before `damage`, if there is any."""

    def __init__(self, partition: Partition, offset: int, fetched: PartitionData, missed: Missed) -> None:
        """`offset` is the one that was fetched. `missed` is what the first block must report."""
        self.partition, self.offset, self.fetched, self.missed = partition, offset, fetched, missed
        self.data = np.frombuffer(fetched.data or b"", np.uint8)
        starts, self.damage = batch_format.verified_batches(self.data)
        aborted = _producers_and_offsets(fetched.aborted) if fetched.aborted else _NONE_ABORTED
        self.table, self.next_offset, in_order = batch_format.committed_batches(self.data, starts, offset, *aborted)
        if in_order < len(starts):
            self.damage = DamagedBatch(int(starts[in_order]), read_rules.DAMAGED)
        self.unpacked: _Unpacked | None = None  # it may lie in the maker's buffer: take from no other queue meanwhile
        self.most_at_once = len(self)  # fewer after a failure, until the batch that causes it is alone

    def __len__(self) -> int:
        return self.table.shape[1]

    def drop_front(self, count: int) -> None:
        self.table, self.unpacked = self.table[:, count:], None

    def pass_over(self, first_offset: int, stop_offset: int, reason: str) -> None:
        """Moves on to `stop_offset`. Only offsets that were yet to be read count as missed."""
        if (first_offset := max(first_offset, self.offset)) < stop_offset:
            self.missed.add_unreadable(first_offset, stop_offset, reason)
            self.offset = stop_offset

    def narrow_down(self, tried: int, reason: str) -> None:
        """After the first `tried` batches failed together, tries half as many. One that fails alone is passed over."""
        self.unpacked, self.most_at_once = None, max(1, tried // 2)
        if tried == 1:
            *_, first_offset, stop_offset = self.table[:, 0].tolist()
            self.pass_over(first_offset, stop_offset, reason)
            self.drop_front(1)


def _producers_and_offsets(aborted: Sequence[tuple[int, int]]) -> tuple[Ints, Ints]:
    """The producers and the first offsets of aborted transactions, in the order of those offsets."""
    producers, offsets = np.array(sorted(aborted, key=lambda transaction: transaction[1]), np.int64).T.copy()
    return producers, offsets


class BlockMaker:
    """Makes blocks from queues, with the keys and headers that are asked for. It unpacks into one reused buffer."""

    def __init__(self, *, keys: bool, headers: Sequence[str]) -> None:
        self._keys, self._headers = keys, headers
        self._names = Column.of([name.encode() for name in headers])
        self._buffer = np.empty(batch_format.BLOCK_BYTES, np.uint8)
        self._compression_ratios: dict[str, float] = {}  # by topic, as last seen

    def take_block(self, queue: BatchQueue) -> Block:
        """Takes records off the front. The block is empty if there are none, or if it tells of unreadable ones."""
        while len(queue) and not queue.missed.unreadable:
            queue.unpacked = queue.unpacked or self._unpack_front(queue)
            if queue.unpacked and (block := self._take_records(queue, queue.unpacked)) is not None:
                return block
        nothing = np.empty((FIRST_HEADER + len(self._headers), 0), np.int64)
        return self._block(queue, queue.data, nothing[0], nothing[0], nothing, nothing)

    def _unpack_front(self, queue: BatchQueue) -> _Unpacked | None:
        """Unpacks about a block's worth of batches, by the last ratio, as none states its size. None if that fails."""
        _, starts, sizes, counts, codecs, _, _ = queue.table[:, : queue.most_at_once]
        codec, topic = int(codecs[0]), queue.partition.topic
        most_bytes = _AIMED_BYTES / (self._compression_ratios.get(topic, 4) if codec else 1)
        taken = batch_format.batches_that_fit(sizes, counts, codecs, int(most_bytes), read_rules.BLOCK_RECORDS)
        payloads = Column(*gather(queue.data, starts[:taken], sizes[:taken]))
        if not codec:
            return _Unpacked(taken, payloads.data)
        records = decompress(codec, payloads, self._buffer)
        if records is None and taken == 1:
            records = decompress(codec, payloads, np.empty(_MAX_BATCH_BYTES, np.uint8))  # pages come as needed
        if records is None:
            queue.narrow_down(taken, read_rules.NOT_UNPACKED)
            return None
        self._compression_ratios[topic] = (len(records) + 1) / (len(payloads.packed()) + 1)
        return _Unpacked(taken, records)

    def _take_records(self, queue: BatchQueue, unpacked: _Unpacked) -> Block | None:
        """The next block of unpacked records. None if they are unreadable, or all before the queue's offset."""
        names, batch_starts = self._names, queue.table[0, : unpacked.batch_count]
        status, unpacked.bookmark, *found = batch_format.split_records(
            queue.data, batch_starts, unpacked.records, unpacked.bookmark, names.data, names.offsets, self._keys
        )
        offsets, batches_done = found[0], unpacked.bookmark[0]
        if status == batch_format.MALFORMED:
            queue.narrow_down(unpacked.batch_count, read_rules.MALFORMED)
            return None
        if batches_done == unpacked.batch_count:
            queue.drop_front(unpacked.batch_count)
            queue.most_at_once = min(2 * queue.most_at_once, len(queue))
        if status == batch_format.OVERSIZED:
            queue.pass_over(int(offsets[0]), int(offsets[0]) + 1, read_rules.RECORD_TOO_LARGE)
            return None
        first = offsets.searchsorted(queue.offset)  # a fetch starts with the whole batch that holds its offset
        if first == len(offsets):
            return None
        queue.offset = int(offsets[-1]) + 1
        return self._block(queue, unpacked.records, *(array[..., first:] for array in found))

    def _block(self, queue: BatchQueue, data: Bytes, offsets: Ints, times_ms: Ints, starts: Ints, sizes: Ints) -> Block:
        """Copies the records that `split_records` found in `data` into a block, which also reports what was missed."""

        def column(field: int) -> NullableColumn:
            return NullableColumn(Column(*gather(data, starts[field], sizes[field])), sizes[field] < 0)

        if not len(queue):
            queue.offset = queue.next_offset
        missed, queue.missed = queue.missed, Missed()
        return Block(
            queue.partition,
            values=column(VALUE),
            timestamps_ms=times_ms,
            offsets=offsets,
            next_offset=queue.offset,
            end_offset=queue.fetched.end_offset,
            missed=missed.count,
            keys=column(KEY) if self._keys else None,
            headers={name: column(field) for field, name in enumerate(self._headers, FIRST_HEADER)},
            stable_offset=queue.fetched.stable_offset,
            unreadable=missed.unreadable,
        )
