"""The count job of one source lasts across rebalances. For each assignment it finds the offsets and starts a task."""

from ...config.settings import Settings
from ..decode.decoder import Decoder
from ..extract.extractor import Extractor
from ..failures import FatalError, UnavailableError
from ..metrics.catalogue import Metrics
from ..panes.ledger import Ledger
from ..runtime.heartbeat import Heartbeat
from ..runtime.ports import Cluster, Session
from ..wire.definition import Definition, define
from ..wire.messages import Outbox
from ..wire.names import Names
from .start import StartFinder
from .task import OUTCOMES, Counting, CountTask


def definitions_of(settings: Settings, source: str) -> list[Definition]:
    return [define(name, ranking, settings.meaning(name)) for name, ranking in settings.rankings_of(source).items()]


def refuse_changed(settings: Settings, ledger: Ledger) -> None:
    """Refuses a ranking whose meaning has changed, since its old and new panes would be added up."""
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
        self,
        settings: Settings,
        source_name: str,
        cluster: Cluster,
        metrics: Metrics,
        heartbeat: Heartbeat | None = None,
    ) -> None:
        self._names, self._partitions, self.cluster = Names(settings.id), settings.topics.partitions, cluster
        source = settings.sources[source_name]
        self._starts = StartFinder(self._names, source_name, source.start, cluster, heartbeat or Heartbeat())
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

    def start(self, session: Session, now_ms: int) -> CountTask:
        session.reader.assign({})
        committed = session.committed()
        topic_ids = self.cluster.topic_ids({self._names.partials, *(partition.topic for partition in committed)})
        if deleted := sorted(topic for topic, topic_id in topic_ids.items() if not topic_id):
            raise UnavailableError(f"the topic {deleted[0]} has been deleted")
        progress = self._starts.find(committed, topic_ids, session, now_ms)
        session.reader.assign({partition: state.next_offset for partition, state in progress.items()})
        outbox = Outbox(self._names.partials, self._partitions, session.sender, session.limits.value_bytes)
        return CountTask(self.counting, progress, topic_ids, outbox, session.limits)

    def close(self) -> None:
        pass
