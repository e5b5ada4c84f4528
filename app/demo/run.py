"""The whole product in one process, on the broker that librdkafka has built in.

That broker speaks Kafka's protocol, but has no compaction, no fencing, no topic settings and no controller.
"""

import asyncio
import math
import os
import tempfile
from collections.abc import Collection
from contextlib import closing
from importlib.resources import as_file, files
from pathlib import Path

from confluent_kafka import Producer

from ...agents.kafka.cluster import KafkaCluster
from ...agents.kafka.consume.message_reader import MessageReader
from ...agents.kafka.properties import producer_properties
from ...agents.kafka.topics import OurTopics, plan_topics
from ...agents.kafka.transactions import RecordLimit
from ...agents.runtime.ports import NO_TOPIC_ID
from ...agents.wire.blocks import Reader
from ...config.loading import load_settings
from ...sketches.windows import DAY_MS
from ..render.live import LiveTables
from ..render.subscription import follow_snapshots
from ..worker.roles import ROLES
from ..worker.service import Worker
from .traffic import FLOOD_CYCLE_S, FLOOD_S, send_traffic


class _BuiltInCluster(KafkaCluster):
    """The built-in broker. Only a controller tells topic ids, so its topics have none, as before Kafka 2.8."""

    def topic_ids(self, topics: Collection[str]) -> dict[str, str]:
        return dict.fromkeys(topics, NO_TOPIC_ID)

    def reader(self) -> Reader:
        """Its transaction markers have no checksum, which only librdkafka can be told to overlook."""
        kafka = self.settings.kafka | {"check.crcs": "false"}
        return MessageReader(kafka, group_id=self.names.reader_group, keys=True)


async def run_demo(listen: str | None) -> None:
    """Runs a worker with every role, the traffic and the live tables, until one of them fails or all are cancelled."""
    # The broker lives as long as this client.
    host = Producer(producer_properties({"test.mock.num.brokers": "1"}) | {"allow.auto.create.topics": True})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    os.environ["KAFKA_BOOTSTRAP_SERVERS"] = f"{broker.host}:{broker.port}"
    with as_file(files("topstream.config") / "examples" / "demo.yaml") as path:
        settings = load_settings(path, listen=listen)
    (topic,) = settings.sources["requests"].topics
    for name in [topic, *(plan.name for plan in plan_topics(settings))]:
        host.list_topics(name, timeout=10)  # asking for a topic creates it
    with tempfile.TemporaryDirectory(prefix="topstream-demo-") as folder, LiveTables("Starting") as tables:

        def announce(address: str) -> None:
            flood = f"a flood starts after {FLOOD_S.start} s, and every {FLOOD_CYCLE_S} s"
            tables.set_heading(f"topstream demo  ·  {address}  ·  {flood}  ·  Ctrl-C ends")

        settings = settings.model_copy(update={"data_dir": Path(folder)})
        worker = Worker(settings, ROLES, _topics_as_they_are, _BuiltInCluster(settings))
        parts = worker.run(announce), send_traffic(settings.kafka, topic), _show(KafkaCluster(settings), tables)
        tasks = [asyncio.create_task(part) for part in parts]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _topics_as_they_are(cluster: KafkaCluster) -> OurTopics:
    """Stands in for `prepare_topics`, whose checks this broker can't answer."""
    return OurTopics(cluster.topic_ids([cluster.names.partials, cluster.names.panes]), DAY_MS, math.inf, RecordLimit)


async def _show(cluster: KafkaCluster, tables: LiveTables) -> None:
    with closing(follow_snapshots(cluster, cluster.names, None, None)) as polls:
        while True:
            poll = asyncio.ensure_future(asyncio.to_thread(next, polls))
            try:
                tables.show(await asyncio.shield(poll))
            finally:
                await poll  # a generator can't be closed while another thread is inside it
