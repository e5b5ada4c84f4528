"""A worker: the agents of its roles on one Faust app."""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection, Mapping
from functools import partial

import mode

from ...agents.count.job import CountJob, refuse_changed
from ...agents.failures import FatalError, UnavailableError
from ...agents.kafka.cluster import KafkaCluster
from ...agents.kafka.group_session import KafkaSession, event_reader
from ...agents.kafka.topics import OurTopics, prepare_topics
from ...agents.merge.job import MergeJob
from ...agents.metrics.catalogue import Metrics
from ...agents.panes.folder import StoreFolder
from ...agents.panes.lookup import look_up_ledger
from ...agents.runtime.clock import now_ms
from ...agents.runtime.runner import Runner
from ...agents.serve.agent import ServeAgent
from ...agents.serve.replica import Replica
from ...agents.wire.names import Names
from ...config.settings import Settings
from ..health import KAFKA, Health
from ..http.api import add_api
from ..http.guard import add_guard
from ..http.operations import add_operations
from ..http.pages import add_page
from . import faust_app
from .drive import Drive, Reading

logger = logging.getLogger(__name__)

_WATCH_EVERY_S = 2
_CHANGES_THAT_LAST = 3

Prepare = Callable[[KafkaCluster, Settings], OurTopics]


class Worker(mode.Service):
    """Serves HTTP at once, waits for Kafka and our topics, then feeds its agents until it is cancelled."""

    logger = faust_app.SERVICE_LOGGER

    def __init__(self, settings: Settings, roles: Collection[str], prepare: Prepare = prepare_topics) -> None:
        super().__init__()
        self._settings, self._roles, self._prepare = settings, roles, prepare
        self._names, self._metrics, self._compute_lock = Names(settings.id), Metrics(), threading.Lock()
        self._health = Health(now_ms, self._metrics, settings.flush_ms)
        self._cluster = KafkaCluster(settings.kafka, self._names)
        self._app = faust_app.make_app(settings.id, settings.http)
        self._sources = [name for name in settings.sources if settings.rankings_of(name)] if "count" in roles else []
        self._topics: OurTopics | None = None
        self._changes_seen = 0
        self._drives = [self._drive(f"count.{name}", partial(self._open_count, name)) for name in self._sources]
        if "merge" in roles:
            self._drives.append(self._drive("merge", self._open_merge))
        self._health.wait_for("our topics", lambda: self._topics is not None)
        replica = Replica(settings, self._metrics, self._compute_lock) if "serve" in roles else None
        if replica:
            self._drives.append(self._drive("serve", partial(self._open_serve, replica)))
            self._health.wait_for("serve to catch up", lambda: replica.ready)
        application = self._app.web.web_app  # pyright: ignore[reportAttributeAccessIssue]
        add_guard(application, settings.http)
        add_operations(application, self._metrics, self._health)
        add_page(application)
        add_api(application, replica, now_ms, self._metrics)

    async def run(self, on_listening: Callable[[str], None] = lambda _: None) -> None:
        """Raises what made an agent fail."""
        try:
            address = await faust_app.start(self._app)
            logger.info("Running %s for %s at %s", ", ".join(self._roles), self._settings.id, address)
            on_listening(address)
            await self._app.add_runtime_dependency(self)
            await self._app.wait_for_stopped(asyncio.Future())
        finally:
            failure = self._app.crash_reason
            await self.stop()
            await self._app.stop()
        if failure:
            raise failure

    async def on_stop(self) -> None:
        flush = self._health.kafka_up and not self._app.crash_reason
        await asyncio.gather(*(drive.stop(flush=flush) for drive in self._drives))

    @mode.Service.task
    async def _watch_kafka(self) -> None:
        while not self.should_stop:
            try:
                await asyncio.to_thread(self._describe_topics)
                if self._topics is None:
                    self._topics = await asyncio.to_thread(self._set_up)
                    for drive in self._drives:
                        self.add_future(drive.feed())
                    self.add_future(self._watch_lag())
                self._health.kafka_answered()
            except UnavailableError as error:
                self._health.kafka_failed(str(error))
            self._health.review_inputs()
            await self.sleep(_WATCH_EVERY_S if self._topics else 0.2)

    async def _watch_lag(self) -> None:
        """Apart from the watch on Kafka, which one partition without a leader would otherwise hold up."""
        while not self.should_stop:
            lags, asked_ms = self._health.lags, now_ms()
            ends = await asyncio.to_thread(self._cluster.log_ends, {each for lag in lags for each in lag.partitions})
            for lag in lags:
                lag.note_sample(ends, asked_ms)
            await self.sleep(_WATCH_EVERY_S)

    def _describe_topics(self) -> None:
        topics = {topic for name in self._sources for topic in self._settings.sources[name].topics}
        for topic in sorted(topics - self._cluster.describe([self._names.partials, *topics]).keys()):
            logger.warning("The topic %s does not exist. It will be read once it does", topic)
        if self._topics:
            self._refuse_if_deleted(self._topics.ids)

    def _refuse_if_deleted(self, ids: Mapping[str, str]) -> None:
        """A broker that has just started may not know of a topic yet, so only a lasting change counts."""
        changed = [topic for topic, topic_id in self._cluster.topic_ids(ids.keys()).items() if topic_id != ids[topic]]
        self._changes_seen = self._changes_seen + 1 if changed else 0
        if self._changes_seen >= _CHANGES_THAT_LAST:
            raise FatalError(
                f"the topic {changed[0]} has been deleted while this worker ran. Start it again: it counts anew what "
                "it can, and marks the rest as incomplete"
            )

    def _set_up(self) -> OurTopics:
        topics = self._prepare(self._cluster, self._settings)
        if self._sources:
            ledger = look_up_ledger(self._cluster, self._names, self._health.heartbeat(KAFKA).begin_work())
            refuse_changed(self._settings, ledger)
            for name, state in ledger.rankings.items():
                if state.definition.source not in self._sources:
                    logger.warning(
                        "The source of %s is not counted here. If nowhere, delete it by `topstream reset`", name
                    )
        return topics

    def _drive(self, name: str, open_work: Callable[[], Reading]) -> Drive:
        return Drive(self._app, name, open_work, self._health, linger_s=min(self._settings.flush_ms / 10_000, 0.05))

    def _open_count(self, source: str) -> Runner:
        settings, group = self._settings, self._names.count_group(source)
        job = CountJob(settings, source, self._cluster, self._metrics, self._health.heartbeat(f"count.{source}"))
        reader = event_reader(settings, job.counting.decoder)
        session = KafkaSession(
            settings.kafka, group, settings.sources[source].topics, reader, self._ready_topics.record_limit
        )
        return Runner(job, session, settings.flush_ms, now_ms, self._metrics, self._compute_lock)

    def _open_merge(self) -> Runner:
        settings, names, topics = self._settings, self._names, self._ready_topics
        job = MergeJob(
            names,
            settings.topics.partitions,
            self._cluster,
            self._folder("merge"),
            self._metrics,
            topics.snapshot_retention_ms,
        )
        session = KafkaSession(
            settings.kafka, names.merge_group, [names.partials], self._cluster.reader(), topics.record_limit
        )
        return Runner(job, session, settings.flush_ms, now_ms, self._metrics, self._compute_lock)

    def _open_serve(self, replica: Replica) -> ServeAgent:
        return ServeAgent(self._settings, self._cluster, self._folder("serve"), replica, now_ms, self._metrics)

    def _folder(self, role: str) -> StoreFolder:
        folder, topics = self._settings.data_dir / self._settings.id / role, self._ready_topics
        return StoreFolder(folder, topics.ids[self._names.panes], topics.tombstone_ms, self._health.heartbeat(role))

    @property
    def _ready_topics(self) -> OurTopics:
        assert self._topics, "agents are opened only after the set-up"
        return self._topics
