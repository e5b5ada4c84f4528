"""How the agents of each role are put together from the parts that a worker shares."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from ...agents.count.job import CountJob
from ...agents.kafka.cluster import KafkaCluster
from ...agents.kafka.group_session import KafkaSession
from ...agents.kafka.readers import open_event_reader
from ...agents.kafka.topics import OurTopics
from ...agents.merge.job import MergeJob
from ...agents.metrics.catalogue import Metrics
from ...agents.panes.folder import StoreFolder
from ...agents.runtime.clock import now_ms
from ...agents.runtime.runner import Job, Runner
from ...agents.serve.agent import ServeAgent
from ...agents.serve.replica import Replica
from ...agents.wire.blocks import Reader
from ...agents.wire.names import Names
from ...config.settings import Settings, Source
from ..health import Health
from .poll_loop import Agent

AgentOpeners = dict[str, Callable[[OurTopics], Agent]]  # by name; each runs on its agent's thread, once Kafka is set up


class Wiring:
    """The parts that a worker's agents share, such as the compute lock, with an `add_` method for each role."""

    def __init__(self, settings: Settings, cluster: KafkaCluster, metrics: Metrics, health: Health) -> None:
        self._settings, self._cluster, self._metrics, self._health = settings, cluster, metrics, health
        self._names, self._compute_lock = Names(settings.id), threading.Lock()
        self.counted_sources: dict[str, Source] = {}
        self.replica: Replica | None = None

    def add_count(self) -> AgentOpeners:
        self.counted_sources = self._settings.ranked_sources()
        return {f"count.{source}": partial(self._open_count, source) for source in self.counted_sources}

    def add_merge(self) -> AgentOpeners:
        return {"merge": self._open_merge}

    def add_serve(self) -> AgentOpeners:
        self.replica = replica = Replica(self._settings, self._metrics, self._compute_lock)
        self._health.wait_for("serve to catch up", lambda: replica.ready)
        return {"serve": partial(self._open_serve, replica)}

    def _open_count(self, source: str, ours: OurTopics) -> Agent:
        job = CountJob(self._settings, source, self._cluster, self._metrics, self._health.heartbeat(f"count.{source}"))
        decoder = job.counting.decoder
        reader = open_event_reader(self._settings, keys=decoder.needs_keys, headers=decoder.header_names)
        session = self._session(self._names.count_group(source), self.counted_sources[source].topics, reader, ours)
        return self._runner(job, session, self._settings.flush_ms)

    def _open_merge(self, ours: OurTopics) -> Agent:
        names, partitions, folder = self._names, self._settings.topics.partitions, self._folder("merge", ours)
        job = MergeJob(names, partitions, self._cluster, folder, self._metrics, ours.snapshot_retention_ms)
        session = self._session(names.merge_group, [names.partials], self._cluster.reader(), ours)
        # With a shorter interval than count's, merge is soon due whenever count commits, and then flushes right after.
        return self._runner(job, session, self._settings.flush_ms * 9 // 10)

    def _open_serve(self, replica: Replica, ours: OurTopics) -> Agent:
        return ServeAgent(self._settings, self._cluster, self._folder("serve", ours), replica, now_ms, self._metrics)

    def _session(self, group: str, inputs: Sequence[str], reader: Reader, ours: OurTopics) -> KafkaSession:
        return KafkaSession(self._settings.kafka, group, inputs, reader, ours.record_limit)

    def _runner(self, job: Job, session: KafkaSession, flush_ms: int) -> Runner:
        return Runner(job, session, flush_ms, now_ms, self._metrics, self._compute_lock)

    def _folder(self, role: str, ours: OurTopics) -> StoreFolder:
        path = self._settings.data_dir / self._settings.id / role
        return StoreFolder(path, ours.ids[self._names.panes], ours.tombstone_ms, self._health.heartbeat(role))
