"""Count for one source: what lasts across rebalances, and where each partition starts."""

from collections.abc import Collection, Mapping

from ...config.settings import Settings
from ..blocks import Partition
from ..events.decoder import Decoder
from ..events.extractor import Extractor
from ..failures import AbortedError, FatalError
from ..messages import Definition, Outbox, define
from ..metrics import Metrics
from ..panes.ledger import Ledger
from ..panes.lookup import look_up_ledger
from ..pulse import Pulse
from ..records import Names
from ..session import Cluster, Session
from .progress import PartitionProgress
from .step import OUTCOMES, Counting, CountStep


def definitions_of(settings: Settings, source: str) -> list[Definition]:
    return [define(name, ranking, settings.meaning(name)) for name, ranking in settings.rankings_of(source).items()]


def refuse_changed(settings: Settings, ledger: Ledger) -> None:
    """Old and new panes of a ranking that changed its meaning would be added up."""
    changed = [
        definition.name
        for source in settings.sources
        for definition in definitions_of(settings, source)
        if definition.name in ledger.rankings and not ledger.state_of(definition)
    ]
    if changed:
        raise FatalError(
            f"the definition of {', '.join(changed)} has changed since its history was written. Give it a new name, "
            f"or stop the workers and delete that history with `topstream reset CONFIG {changed[0]}`"
        )


class CountJob:
    def __init__(
        self, settings: Settings, source_name: str, cluster: Cluster, metrics: Metrics, pulse: Pulse | None = None
    ) -> None:
        self._pulse = pulse or Pulse()
        self._names, self._partitions, self._cluster = Names(settings.id), settings.topics.partitions, cluster
        source = settings.sources[source_name]
        extractor = Extractor(source, settings.rankings_of(source_name))
        self.counting = Counting(
            source_name=source_name,
            source=source,
            definitions=definitions_of(settings, source_name),
            decoder=Decoder(source, extractor.paths, settings.registry),
            extractor=extractor,
            flush_ms=settings.flush_ms,
            rejects_topic=self._names.rejects,
            cluster=cluster,
            metrics=metrics,
        )
        self.name = self.counting.agent
        for outcome in OUTCOMES:
            metrics.events.labels(source_name, outcome)
        metrics.missed.labels(source_name)

    def start(self, session: Session, now_ms: int) -> CountStep:
        session.reader.assign({})
        committed = session.committed()
        progress = {
            partition: PartitionProgress(offset, now_ms)
            for partition, offset in committed.items()
            if offset is not None
        }
        if new := sorted(committed.keys() - progress.keys()):
            progress |= self._first_positions(new, session, now_ms)
        session.reader.assign({partition: state.next_offset for partition, state in progress.items()})
        return CountStep(self.counting, progress, Outbox(self._names.partials, self._partitions, session.sender))

    def close(self) -> None:
        pass

    def _first_positions(
        self, partitions: Collection[Partition], session: Session, now_ms: int
    ) -> Mapping[Partition, PartitionProgress]:
        logs = self._cluster.log_ranges(partitions)  # before the look-up, so that nothing after `now_ms` is skipped
        known = self._look_up_ledger(session).sources.get(self.counting.source_name)
        positions, lost = {}, {}
        for partition, log in logs.items():
            state = known and known.partitions.get(partition.topic, {}).get(partition.number)
            if state and state.next_offset > 0:
                lost[partition] = state.next_offset
            at_first_start = not known or partition.number < known.first_partition_counts.get(partition.topic, 0)
            skips = self.counting.source.start == "latest" and at_first_start and len(log) > 0
            positions[partition] = PartitionProgress(log.stop if skips else log.start, now_ms)
            positions[partition].skipped_through_ms = now_ms if skips else None
        if lost:
            self._refuse_to_recount(lost, session)
        return positions

    def _look_up_ledger(self, session: Session) -> Ledger:
        """Merge's backlog can take longer to read than the group waits for a member that doesn't poll."""
        step = self._pulse.steps()

        def stay_in_the_group() -> None:
            step()
            if session.poll():
                raise AbortedError("its partitions have changed")

        return look_up_ledger(self._cluster, self._names, stay_in_the_group)

    def _refuse_to_recount(self, lost: Mapping[Partition, int], session: Session) -> None:
        committed = {} if session.poll() else session.committed()
        if any(committed.get(partition, 0) is not None for partition in lost):
            raise AbortedError("another worker has taken over")
        places = ", and for ".join(
            f"{topic} partition {number}, which was counted up to offset {offset}"
            for (topic, number), offset in sorted(lost.items())
        )
        raise FatalError(
            f"the group {self._names.count_group(self.counting.source_name)} has lost its offset for {places}: "
            "starting over would count events twice. Set the group's offsets again, or give the source and its "
            "rankings new names"
        )
