"""The merge job lasts across rebalances. For each assignment it opens the pane stores and starts a task."""

import math

from ..failures import UnavailableError
from ..metrics.catalogue import Metrics
from ..panes.folder import StaleStoreError, StoreFolder
from ..runtime.ports import Cluster, Session
from ..wire.blocks import Partition
from ..wire.messages import Outbox
from ..wire.names import Names
from .partition import Merging
from .task import MergeTask

_REFRESHES_PER_RETENTION = 3


class MergeJob:
    name = "merge"

    def __init__(
        self,
        names: Names,
        partitions: int,
        cluster: Cluster,
        folder: StoreFolder,
        metrics: Metrics,
        snapshot_retention_ms: float = math.inf,
    ) -> None:
        self._partitions, self._refresh_ms = partitions, snapshot_retention_ms / _REFRESHES_PER_RETENTION
        self.names, self.metrics, self.cluster, self.folder = names, metrics, cluster, folder
        self._panes_id = ""

    def start(self, session: Session, now_ms: int) -> MergeTask:
        session.reader.assign({})
        # Once this answers, no earlier owner can commit any more, and the panes' high watermarks cover all it did.
        numbers = [partition.number for partition in session.committed()]
        names = self.names
        topic_ids = self.cluster.topic_ids([names.partials, names.panes])
        self._panes_id = self._panes_id or topic_ids[names.panes]
        if topic_ids[names.panes] != self._panes_id or not all(topic_ids.values()):
            raise UnavailableError("one of our topics has been deleted")  # the worker ends if that lasts
        logs = self.cluster.log_ranges([Partition(topic, number) for topic in topic_ids for number in numbers])
        ends = {partition: log.stop for partition, log in logs.items()}
        outbox = Outbox(names.partials, self._partitions, session.sender, session.limits.value_bytes)
        merging = Merging(names, self.cluster, self.folder, self.metrics, outbox, session.limits, self._refresh_ms)
        with merging.rebuilding_on_damage():
            stores = self.folder.open_only(numbers, now_ms)
            if any(store.next_offset > ends[Partition(names.panes, number)] for number, store in stores.items()):
                raise StaleStoreError("it is ahead of its topic")
            return MergeTask(merging, stores, ends, topic_ids, session.reader, now_ms)

    def close(self) -> None:
        self.folder.close()
