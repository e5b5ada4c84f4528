"""A worker: the agents of its roles on one Faust app."""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection
from functools import partial

import mode

from ..agents.count.job import CountJob, refuse_changed
from ..agents.failures import UnavailableError
from ..agents.kafka.cluster import KafkaCluster
from ..agents.kafka.session import KafkaSession, event_reader
from ..agents.kafka.topics import PanesTopic, prepare_topics
from ..agents.merge.job import MergeJob
from ..agents.metrics import Metrics
from ..agents.panes.folder import StoreFolder
from ..agents.panes.lookup import look_up_ledger
from ..agents.records import Names
from ..agents.runner import Runner, now_ms
from ..agents.serve.agent import ServeAgent
from ..agents.serve.replica import Replica
from ..config.settings import Settings
from . import runtime
from .api import add_api
from .api_guard import add_guard
from .drive import Drive, Reading
from .health import KAFKA, Health
from .pages import add_page
from .web import add_operations

logger = logging.getLogger(__name__)

_WATCH_EVERY_S = 2

Prepare = Callable[[KafkaCluster, Settings], PanesTopic]


class Worker(mode.Service):
    """Serves HTTP at once, waits for Kafka and our topics, then feeds its agents until it is cancelled."""

    logger = runtime.SERVICE_LOGGER

    def __init__(self, settings: Settings, roles: Collection[str], prepare: Prepare = prepare_topics) -> None:
        super().__init__()
        self._settings, self._roles, self._prepare = settings, roles, prepare
        self._names, self._metrics, self._turn = Names(settings.id), Metrics(), threading.Lock()
        self._health = Health(now_ms, self._metrics, settings.flush_ms)
        self._cluster = KafkaCluster(settings.kafka, self._names)
        self._app = runtime.make_app(settings.id, settings.http)
        self._sources = [name for name in settings.sources if settings.rankings_of(name)] if "count" in roles else []
        self._panes: PanesTopic | None = None
        self._drives = [self._drive(f"count.{name}", partial(self._open_count, name)) for name in self._sources]
        if "merge" in roles:
            self._drives.append(self._drive("merge", self._open_merge))
        self._health.wait_for("our topics", lambda: self._panes is not None)
        replica = Replica(settings, self._metrics, self._turn) if "serve" in roles else None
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
            address = await runtime.start(self._app)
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
                if self._panes is None:
                    self._panes = await asyncio.to_thread(self._set_up)
                    for drive in self._drives:
                        self.add_future(drive.feed())
                self._health.kafka_answered()
            except UnavailableError as error:
                self._health.kafka_failed(str(error))
            await self.sleep(_WATCH_EVERY_S if self._panes else 0.2)

    def _describe_topics(self) -> None:
        topics = {topic for name in self._sources for topic in self._settings.sources[name].topics}
        for topic in sorted(topics - self._cluster.describe([self._names.partials, *topics]).keys()):
            logger.warning("The topic %s does not exist. It will be read once it does", topic)

    def _set_up(self) -> PanesTopic:
        panes = self._prepare(self._cluster, self._settings)
        if self._sources:
            ledger = look_up_ledger(self._cluster, self._names, self._health.pulse(KAFKA).steps())
            refuse_changed(self._settings, ledger)
            for name, state in ledger.rankings.items():
                if state.definition.source not in self._sources:
                    logger.warning(
                        "The source of %s is not counted here. If nowhere, delete it by `topstream reset`", name
                    )
        return panes

    def _drive(self, name: str, open_work: Callable[[], Reading]) -> Drive:
        return Drive(self._app, name, open_work, self._health, linger_s=min(self._settings.flush_ms / 10_000, 0.05))

    def _open_count(self, source: str) -> Runner:
        settings, group = self._settings, self._names.count_group(source)
        job = CountJob(settings, source, self._cluster, self._metrics, self._health.pulse(f"count.{source}"))
        reader = event_reader(settings, job.counting.decoder)
        session = KafkaSession(settings.kafka, group, settings.sources[source].topics, reader)
        return Runner(job, session, settings.flush_ms, now_ms, self._metrics, self._turn)

    def _open_merge(self) -> Runner:
        settings, names = self._settings, self._names
        job = MergeJob(names, settings.topics.partitions, self._cluster, self._folder("merge"), self._metrics)
        session = KafkaSession(settings.kafka, names.merge_group, [names.partials], self._cluster.reader())
        return Runner(job, session, settings.flush_ms, now_ms, self._metrics, self._turn)

    def _open_serve(self, replica: Replica) -> ServeAgent:
        return ServeAgent(self._settings, self._cluster, self._folder("serve"), replica, now_ms, self._metrics)

    def _folder(self, role: str) -> StoreFolder:
        assert self._panes
        return StoreFolder(self._settings.data_dir / self._settings.id / role, *self._panes, self._health.pulse(role))
