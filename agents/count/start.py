"""Where count starts to read each partition that it is given.

An offset means something only in one source topic, and only beside the state that its events went into. So each
committed offset is labelled with the ids of both topics, and is trusted as long as they are the same. Otherwise the
ledger decides, since it knows how far each partition has been counted.
"""

import logging
from collections.abc import Mapping

from ..failures import AbortedError, UnavailableError
from ..panes.ledger import Ledger
from ..panes.lookup import look_up_ledger
from ..panes.watermark import SourceState
from ..runtime.heartbeat import Heartbeat
from ..runtime.ports import NO_TOPIC_ID, Cluster, Committed, Session
from ..wire.blocks import Partition
from ..wire.names import Names
from .progress import PartitionProgress

logger = logging.getLogger(__name__)

_STALE_LEADER_MS = 15_000  # a broker that has just lost its partitions may still tell an old end of their logs


def offset_label(source_topic_id: str, partials_topic_id: str) -> str:
    return f"{source_topic_id} {partials_topic_id}"


class StartFinder:
    def __init__(self, names: Names, source_name: str, start: str, cluster: Cluster, heartbeat: Heartbeat) -> None:
        self._names, self._source_name, self._start = names, source_name, start
        self._cluster, self._heartbeat = cluster, heartbeat
        self._short_since_ms: int | None = None

    def find(
        self,
        committed: Mapping[Partition, Committed | None],
        topic_ids: Mapping[str, str],
        session: Session,
        now_ms: int,
    ) -> dict[Partition, PartitionProgress]:
        ends = self._cluster.log_ends(committed.keys())
        found = {
            partition: PartitionProgress(offset.offset, topic_ids[partition.topic], now_ms)
            for partition, offset in committed.items()
            if offset
            and offset.label == offset_label(topic_ids[partition.topic], topic_ids[self._names.partials])
            and offset.offset <= ends.get(partition, offset.offset)
        }
        if doubtful := sorted(committed.keys() - found.keys()):
            logs = self._cluster.log_ranges(doubtful)  # before the look-up, so that nothing after `now_ms` is skipped
            source = self._look_up_ledger(session).sources.get(self._source_name)
            for partition, log in logs.items():
                topic_id = topic_ids[partition.topic]
                found[partition] = self._from_ledger(partition, topic_id, log, committed[partition], source, now_ms)
        self._short_since_ms = None
        return found

    def _from_ledger(
        self,
        partition: Partition,
        topic_id: str,
        log: range,
        committed: Committed | None,
        source: SourceState | None,
        now_ms: int,
    ) -> PartitionProgress:
        """Finds the start of a partition whose committed offset is missing or can't be trusted.

        It never goes back to an event that was counted. If it skips some, merge sees that and marks their windows.
        """

        def at(offset: int) -> PartitionProgress:
            return PartitionProgress(offset, topic_id, now_ms)

        counted = source and source.partitions.get(partition.topic, {}).get(partition.number)
        in_this_topic = committed if committed and committed.label.partition(" ")[0] in ("", topic_id) else None
        if not counted or counted.discarded:
            # With no label, an operator has set the offset, or else a release that wrote none.
            if in_this_topic and in_this_topic.offset <= log.stop and (counted or not in_this_topic.label):
                return at(in_this_topic.offset)
            is_added = source and partition.number >= source.first_partition_counts.get(partition.topic, 0)
            if self._start == "earliest" or is_added or not log:
                return at(log.start)
            return PartitionProgress(log.stop, topic_id, now_ms, skipped_through_ms=now_ms)

        offset = in_this_topic.offset if in_this_topic else 0
        if counted.topic_id in ("", topic_id):
            offset = max(offset, counted.next_offset)
        elif not (in_this_topic and in_this_topic.label):  # with one, reports on the new topic were lost
            return at(_start_of_new_topic(partition, log))
        if offset <= log.stop:
            return at(log.stop if counted.reports_lost and not in_this_topic else offset)
        self._wait_for_a_true_leader(partition, offset, now_ms)
        if counted.topic_id in ("", NO_TOPIC_ID):
            return at(_start_of_new_topic(partition, log))
        logger.error("Kafka has lost records of %s partition %d: reading goes on from its end", *partition)
        return at(log.stop)

    def _wait_for_a_true_leader(self, partition: Partition, offset: int, now_ms: int) -> None:
        self._short_since_ms = self._short_since_ms or now_ms
        if now_ms < self._short_since_ms + _STALE_LEADER_MS:
            raise UnavailableError(
                f"{partition.topic} partition {partition.number} ends before offset {offset}, which has been counted"
            )

    def _look_up_ledger(self, session: Session) -> Ledger:
        """Reads the ledger, and polls the group meanwhile: merge's backlog can take longer than the group waits."""
        beat = self._heartbeat.begin_work()

        def stay_in_the_group() -> None:
            beat()
            if session.poll():
                raise AbortedError("its partitions have changed")

        return look_up_ledger(self._cluster, self._names, stay_in_the_group, settled=True)


def _start_of_new_topic(partition: Partition, log: range) -> int:
    logger.warning("The topic %s was deleted and created again: reading it from its start", partition.topic)
    return log.start
