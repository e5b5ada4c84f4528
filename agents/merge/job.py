"""Merge across rebalances: its pane stores, and rebuilding them."""

from contextlib import AbstractContextManager

from ..blocks import Partition
from ..messages import Outbox
from ..metrics import Metrics
from ..panes.folder import StaleStoreError, StoreFolder
from ..records import Names
from ..session import Cluster, Session
from .step import MergeStep


class MergeJob:
    name = "merge"

    def __init__(self, names: Names, partitions: int, cluster: Cluster, folder: StoreFolder, metrics: Metrics) -> None:
        self._partitions = partitions
        self.names, self.metrics, self.cluster, self.folder = names, metrics, cluster, folder

    def start(self, session: Session, now_ms: int) -> MergeStep:
        session.reader.assign({})
        # Once this answers, no earlier owner can commit any more, and the panes' high watermarks cover all it did.
        numbers = [partition.number for partition in session.committed()]
        logs = self.cluster.log_ranges([Partition(self.names.panes, number) for number in numbers])
        outbox = Outbox(self.names.partials, self._partitions, session.sender)
        with self.rebuilding_on_damage():
            stores = self.folder.keep(numbers, now_ms)
            if any(stores[partition.number].next_offset > log.stop for partition, log in logs.items()):
                raise StaleStoreError("it is ahead of its topic")
            ends = {partition: log.stop for partition, log in logs.items()}
            return MergeStep(self, stores, ends, session.reader, outbox, now_ms)

    def close(self) -> None:
        self.folder.close()

    def rebuilding_on_damage(self) -> AbstractContextManager[None]:
        return self.folder.rebuilding_on_damage(self.name, self.names.panes)
