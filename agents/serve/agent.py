"""The serve agent: it follows every partition of `<id>.panes` into the replica, with no group and no commits."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...config.settings import Settings
from ..failures import AbortedError
from ..metrics.catalogue import Metrics
from ..panes.folder import StaleStoreError, StoreFolder
from ..runtime.clock import Clock
from ..runtime.lag import Lag
from ..runtime.ports import Cluster
from ..runtime.runner import LONGEST_WAIT_MS, Stamped
from ..wire.blocks import Partition
from ..wire.bundles import Bundle
from ..wire.names import Names
from .replica import Replica

_NAME = "serve"
_LONG_SILENCE_MS = 60_000  # after it, a store may have missed tombstones
_NEARLY_THERE_MS = 2_000
_LONGEST_PAUSE_MS = 50  # lets the commits of several merge workers come in one read
_QUERY_REBUILD_EVERY_MS = 600_000  # if the damage is in the topic, rebuilding helps no one


class ServeAgent:
    """One thread calls it. A call that raises UnavailableError has lost nothing: go on after a pause."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        folder: StoreFolder,
        replica: Replica,
        clock: Clock,
        metrics: Metrics,
    ) -> None:
        self._topic, self._cluster, self._folder = Names(settings.id).panes, cluster, folder
        self._partitions = [Partition(self._topic, number) for number in range(settings.topics.partitions)]
        self._replica, self._clock, self._metrics = replica, clock, metrics
        self._reader = cluster.reader()
        self._epoch = self._aimed_ms = self._next_query_rebuild_ms = 0
        self._started = False
        self._pause_ms = min(settings.flush_ms // 10, _LONGEST_PAUSE_MS)
        self._positions: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}  # to be reached before queries are answered
        self._heard_ms: dict[Partition, int] = {}
        self.progress_ms, self.lag = clock(), Lag(_NAME, clock, metrics)

    @property
    def trouble(self) -> str | None:
        return self._reader.trouble

    @property
    def pause_ms(self) -> int:
        return self._pause_ms if self._reader.is_caught_up and self._replica.ready else 0

    def read(self) -> list[Stamped]:
        with self._rebuilding_on_damage():
            if self._replica.damage and self._clock() >= self._next_query_rebuild_ms:
                self._next_query_rebuild_ms = self._clock() + _QUERY_REBUILD_EVERY_MS
                raise self._replica.damage
            if not self._started:
                self._start()
            if not self._replica.ready:
                self._open_if_caught_up()
            blocks = self._reader.read(LONGEST_WAIT_MS / 1000)
            return [Stamped(self._epoch, Bundle(blocks))] if blocks else []
        return []

    def fold(self, stamped: Stamped) -> None:
        blocks, now_ms = stamped.bundle.blocks, self._clock()
        if stamped.epoch != self._epoch:
            return
        if any(now_ms > self._heard_ms.get(block.partition, now_ms) + _LONG_SILENCE_MS for block in blocks):
            self._stop()
            return
        with self._rebuilding_on_damage():
            for block in blocks:
                self._replica.follow(block, now_ms)
                self._positions[block.partition] = block.next_offset
                self.progress_ms = self._heard_ms[block.partition] = self._clock()
            self.lag.note_read(blocks)
            self.lag.note_done(self._positions)
            if stamped.bundle.filled:
                self._report_size()

    def finish(self) -> None:
        """Each block has been committed to its store already."""

    def close(self) -> None:
        self._stop()
        self.lag.close()
        self._folder.close()
        self._reader.close()

    def _start(self) -> None:
        stores = self._folder.open_only([partition.number for partition in self._partitions], self._clock())
        self._positions = {partition: stores[partition.number].next_offset for partition in self._partitions}
        self._aim()
        if any(self._positions[partition] > end for partition, end in self._ends.items()):
            raise StaleStoreError("it is ahead of its topic")
        self._replica.open(stores, self._clock())
        self._reader.assign(self._positions)
        self.lag.assign(self._positions)
        self._started, self._heard_ms, self.progress_ms = True, {}, self._clock()
        self._metrics.owned_partitions.labels(_NAME).set(len(stores))
        self._report_size()

    def _aim(self) -> None:
        """At the high watermarks: a dead owner's open transaction can hide later committed panes."""
        self._ends = {partition: log.stop for partition, log in self._cluster.log_ranges(self._partitions).items()}
        self._aimed_ms = self._clock()

    def _open_if_caught_up(self) -> None:
        """During a long read, compaction may have left a pane nowhere but beyond the ends that were aimed at."""
        if all(self._positions[partition] >= end for partition, end in self._ends.items()):
            if self._clock() > self._aimed_ms + _NEARLY_THERE_MS:
                self._aim()
            else:
                self._replica.begin_answering()
                self._folder.note_success()

    def _stop(self) -> None:
        self._replica.close()
        self._started = False
        self._epoch += 1

    def _report_size(self) -> None:
        with self._replica.compute_lock:
            self._metrics.state_bytes.labels(_NAME).set(sum(each.size_bytes for each in self._replica.stores.values()))

    @contextmanager
    def _rebuilding_on_damage(self) -> Iterator[None]:
        try:
            with self._folder.rebuilding_on_damage(_NAME, self._topic, let_go=self._stop):
                yield
        except AbortedError:  # the stores are being rebuilt, or the topic ends before them
            self._stop()
