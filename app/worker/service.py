"""A worker: the HTTP server and the agents of its roles, on one Faust app."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from functools import partial

import mode

from ...agents.count.job import refuse_changed
from ...agents.failures import FatalError, UnavailableError
from ...agents.kafka.cluster import KafkaCluster
from ...agents.kafka.topics import OurTopics, prepare_topics
from ...agents.metrics.catalogue import Metrics
from ...agents.panes.lookup import look_up_ledger
from ...agents.runtime.clock import now_ms
from ...agents.wire.names import Names
from ...config.settings import Settings
from ..health import KAFKA, Health
from ..http.api import add_api
from ..http.guard import add_guard
from ..http.operations import add_operations
from ..http.pages import add_page
from . import faust_app
from .poll_loop import PollLoop
from .roles import ROLES
from .wiring import Wiring

logger = logging.getLogger(__name__)

_WATCH_EVERY_S = 2
_CHANGES_THAT_LAST = 3

Prepare = Callable[[KafkaCluster], OurTopics]


class Worker(mode.Service):
    """Serves HTTP at once, waits for Kafka and our topics, then runs its agents until it is cancelled."""

    logger = faust_app.SERVICE_LOGGER

    def __init__(
        self,
        settings: Settings,
        roles: Collection[str],
        prepare: Prepare = prepare_topics,
        cluster: KafkaCluster | None = None,
    ) -> None:
        super().__init__()
        self._settings, self._prepare, self._roles = settings, prepare, [role for role in ROLES if role in roles]
        self._names, self._cluster, metrics = Names(settings.id), cluster or KafkaCluster(settings), Metrics()
        self._app = faust_app.make_app(settings.id, settings.http)
        self._topics: OurTopics | None = None  # until they are set up
        self._changes_seen = 0
        self._health = Health(now_ms, metrics, settings.flush_ms)
        self._health.wait_for("our topics", lambda: self._topics is not None)

        wiring = Wiring(settings, self._cluster, metrics, self._health)
        self._openers = {name: opener for role in self._roles for name, opener in ROLES[role](wiring).items()}
        self._loops = {name: PollLoop(self._app, name, self._health) for name in self._openers}
        self._sources = wiring.counted_sources

        application = self._app.web.web_app  # pyright: ignore[reportAttributeAccessIssue]
        add_guard(application, settings.http)
        add_operations(application, metrics, self._health)
        add_page(application)
        add_api(application, wiring.replica, now_ms, metrics)

    async def run(self, on_listening: Callable[[str], None] = lambda _: None) -> None:
        """Runs until it is cancelled, or until an agent fails, whose error it then raises."""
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
        await asyncio.gather(*(loop.stop(flush=flush) for loop in self._loops.values()))

    @mode.Service.task
    async def _watch_kafka(self) -> None:
        """Keeps checking that Kafka answers. The first time that it does, this sets up and starts the agents."""
        while not self.should_stop:
            try:
                await asyncio.to_thread(self._describe_topics)
                if self._topics is None:
                    self._topics = await asyncio.to_thread(self._set_up)
                    for name, loop in self._loops.items():
                        self.add_future(loop.run(partial(self._openers[name], self._topics)))
                    self.add_future(self._watch_lag())
                self._health.kafka_answered()
            except UnavailableError as error:
                self._health.kafka_failed(str(error))
            self._health.review_inputs()
            await self.sleep(_WATCH_EVERY_S if self._topics else 0.2)

    async def _watch_lag(self) -> None:
        """Samples the log ends of agents that fall behind. A partition with no leader delays it, so it runs apart."""
        while not self.should_stop:
            if lags := [lag for lag in self._health.lags if lag.needs_samples]:
                partitions, asked_ms = {each for lag in lags for each in lag.partitions}, now_ms()
                ends = await asyncio.to_thread(self._cluster.log_ends, partitions)
                for lag in lags:
                    lag.note_sample(ends, asked_ms)
            await self.sleep(_WATCH_EVERY_S)

    def _describe_topics(self) -> None:
        topics = {topic for source in self._sources.values() for topic in source.topics}
        for topic in sorted(topics - self._cluster.describe([self._names.partials, *topics]).keys()):
            logger.warning("The topic %s does not exist. It will be read once it does", topic)
        if self._topics:
            self._refuse_if_deleted(self._topics.ids)

    def _refuse_if_deleted(self, ids: Mapping[str, str]) -> None:
        """Raises once a topic's id has been wrong several times in a row. A starting broker may not know it yet."""
        changed = [topic for topic, topic_id in self._cluster.topic_ids(ids.keys()).items() if topic_id != ids[topic]]
        self._changes_seen = self._changes_seen + 1 if changed else 0
        if self._changes_seen >= _CHANGES_THAT_LAST:
            raise FatalError(
                f"the topic {changed[0]} has been deleted while this worker ran. Start it again: it counts anew what "
                "it can, and marks the rest as incomplete"
            )

    def _set_up(self) -> OurTopics:
        """Prepares our topics, and checks the rankings to be counted against those that have history."""
        topics = self._prepare(self._cluster)
        if self._sources:
            ledger = look_up_ledger(self._cluster, self._names, self._health.heartbeat(KAFKA).begin_work())
            refuse_changed(self._settings, ledger)
            for name, state in ledger.rankings.items():
                if state.definition.source not in self._sources:
                    logger.warning(
                        "The source of %s is not counted here. If nowhere, delete it by `topstream reset`", name
                    )
        return topics
