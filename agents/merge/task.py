"""Merge: restore the owned partitions' stores from `<id>.panes`, then take blocks of partials and flush."""

from collections.abc import Generator, Mapping

from ..panes.changelog import Follower
from ..panes.store import PaneStore
from ..runtime.ports import Committed
from ..wire.blocks import Block, Partition, Reader
from ..wire.bundles import Bundle
from ..wire.records import Record
from .partition import MergePartition, Merging
from .reporting import report, withdraw
from .waiting import Waiting

_FULL_BYTES = 256 * 2**20  # of waiting messages, in scratch files
# In bytes of sketches. One bounds the memory of a flush, the other keeps it inside the transaction's timeout.
_PARTITION_BUDGET = 64 * 2**20
_FLUSH_BUDGET = 192 * 2**20
_COST_PER_SENT_BYTE = 8  # a flush reads and handles much more than it sends
_TRIM_EVERY_MS = 300_000


class MergeTask:
    def __init__(
        self,
        merging: Merging,
        stores: Mapping[int, PaneStore],
        ends: Mapping[Partition, int],
        topic_ids: Mapping[str, str],
        reader: Reader,
        now_ms: int,
    ) -> None:
        """`ends` has the high watermarks of these stores' partitions, in the topics of both partials and panes."""
        self._merging, self._stores, self._reader = merging, stores, reader
        self._outbox, self._ends, self.topic_ids = merging.outbox, ends, topic_ids
        self._stored_offsets = {number: store.ledger().resume_offset for number, store in stores.items()}
        self._partitions: dict[int, MergePartition] = {}
        self._flushed: list[int] = []
        self._trimmed_ms = now_ms
        self._unrestored = {
            partition: (end, Follower(stores[partition.number]))
            for partition, end in ends.items()
            if partition.topic == merging.names.panes and stores[partition.number].next_offset < end
        }
        reader.assign({partition: stores[partition.number].next_offset for partition in self._unrestored})
        self._begin_if_restored(now_ms)

    @property
    def offsets(self) -> dict[Partition, Committed]:
        offsets = {number: each.resume_offset for number, each in self._partitions.items()} or self._stored_offsets
        return {Partition(self._outbox.topic, number): Committed(offset) for number, offset in offsets.items()}

    @property
    def full(self) -> bool:
        return sum(each.waiting.size_bytes for each in self._partitions.values()) >= _FULL_BYTES

    @property
    def urgent(self) -> bool:
        return any(each.urgent for each in self._partitions.values())

    def has_news(self, now_ms: int) -> bool:
        return any(each.has_news(now_ms) for each in self._partitions.values())

    def prepare(self, bundle: Bundle) -> bool:
        return True

    def fold(self, bundle: Bundle, now_ms: int) -> None:
        for block in bundle.blocks:
            self._fold_block(block, now_ms)

    def _fold_block(self, block: Block, now_ms: int) -> None:
        if block.partition.topic == self._outbox.topic:
            with self._merging.rebuilding_on_damage():
                self._partitions[block.partition.number].fold(block, now_ms)
            if self.full:
                for each in self._partitions.values():
                    each.urgent |= bool(each.waiting)
        elif block.partition in self._unrestored:
            end, follower = self._unrestored[block.partition]
            with self._merging.rebuilding_on_damage():
                follower.follow(block, now_ms)
                if block.next_offset >= end:
                    del self._unrestored[block.partition]
                    self._begin_if_restored(now_ms)

    def flush(self, now_ms: int) -> Generator[Record, None, None]:
        due = [number for number, each in self._partitions.items() if each.has_news(now_ms)]
        cost, self._flushed = 0, []
        budget = min(_FLUSH_BUDGET, _COST_PER_SENT_BYTE * self._merging.limits.flush_bytes)
        with self._merging.rebuilding_on_damage():
            for number in due:
                if cost >= budget:
                    self._partitions[number].urgent = True
                    continue
                limit = min(_PARTITION_BUDGET, budget)
                cost += yield from self._partitions[number].flush(now_ms, limit, min(limit, budget / len(due)))
                self._flushed.append(number)
                self._partitions[number] = self._partitions.pop(number)  # the others go first next time

    def committed(self, tracked: Mapping[Partition, int], now_ms: int) -> None:
        with self._merging.rebuilding_on_damage():
            for number in self._flushed:
                self._stores[number].commit(
                    tracked[Partition(self._merging.names.panes, number)] + 1, now_ms, at_end=True
                )
            self._report()
        self._merging.folder.note_success()
        if abs(now_ms - self._trimmed_ms) >= _TRIM_EVERY_MS:
            self._trimmed_ms = now_ms
            merged = {number: each.ledger.resume_offset for number, each in self._partitions.items()}
            self._merging.cluster.trim(
                {Partition(self._outbox.topic, number): offset for number, offset in merged.items()}
            )

    def close(self) -> None:
        for each in self._partitions.values():
            each.waiting.close()
        withdraw(self._merging.metrics)

    def _begin_if_restored(self, now_ms: int) -> None:
        if self._unrestored:
            return
        topic, partitions = self._outbox.topic, {}
        for number, store in self._stores.items():
            ledger, waiting = store.ledger(), Waiting(self._merging.folder.scratch_file)
            ledger.attach(self.topic_ids[topic], self._ends[Partition(topic, number)])
            partitions[number] = MergePartition(self._merging, number, store, ledger, waiting, now_ms)
        self._partitions = partitions
        self._reader.assign({partition: each.offset for partition, each in self.offsets.items()})
        self._report()

    def _report(self) -> None:
        report(self._merging.metrics, self._partitions)
        self._merging.metrics.state_bytes.labels("merge").set(sum(store.size_bytes for store in self._stores.values()))
