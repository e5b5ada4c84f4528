"""Real partials, merge, serve and HTTP over the simulated Kafka, with a clock that tests set."""

import asyncio
import json
import threading
from collections import Counter
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
from aiohttp import web
from jsonschema import Draft202012Validator

import topstream.app.http
from tests.config.minimal import settings_with
from tests.simulation.kafka import Entry, Kafka, Session
from topstream.agents.count.partials import PartialBuilder
from topstream.agents.extract.rows import Rows
from topstream.agents.merge.job import MergeJob
from topstream.agents.metrics.catalogue import Metrics
from topstream.agents.panes.folder import StoreFolder
from topstream.agents.runtime.runner import Runner
from topstream.agents.serve.agent import ServeAgent
from topstream.agents.serve.replica import Replica
from topstream.agents.wire.blocks import Partition
from topstream.agents.wire.definition import define
from topstream.agents.wire.messages import Mark, Outbox, Progress
from topstream.agents.wire.names import Names
from topstream.app.health import Health
from topstream.app.http.api import add_api
from topstream.app.http.guard import add_guard
from topstream.app.http.operations import add_operations
from topstream.sketches.items.codec import encode

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
T0 = 1_700_006_400_000  # 2023-11-15T00:00:00Z
PARTITIONS = 3
OPENAPI = json.loads(Path(topstream.app.http.__file__).with_name("openapi.json").read_text())


class Event(NamedTuple):
    time_ms: int
    item: object
    weight: float = 1
    group: tuple = ()


class Reply(NamedTuple):
    status: int
    headers: dict
    body: object


def assert_as_described(endpoint, reply):
    """The description is closed here, so that a field which it lacks is noticed."""
    path = "/api/v1/rankings" + ("" if endpoint == "rankings" else f"/{{ranking}}/{endpoint}")
    schema = OPENAPI["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
    schema = schema if reply.status == 200 else {"$ref": "#/components/schemas/Error"}
    Draft202012Validator(OPENAPI | schema | {"unevaluatedProperties": False}).validate(reply.body)


class Rig:
    """One ranking, `top`. Leaving the `with` stops everything."""

    def __init__(self, folder, ranking=None, **settings):
        self.folder, self.now_ms, self.events = Path(folder), T0 + 400 * DAY, []
        self.settings = settings_with(ranking=ranking, topics={"partitions": PARTITIONS}, **settings)
        self.definition = define("top", self.settings.rankings["top"], self.settings.meaning("top"))
        self.names, self.metrics = Names(self.settings.id), Metrics()
        self.kafka = Kafka({self.names.partials: PARTITIONS, self.names.panes: PARTITIONS})
        self.outbox = Outbox(self.names.partials, PARTITIONS, b"count")
        job = MergeJob(self.names, self.settings.topics.partitions, self.kafka, self._stores("merge"), Metrics())
        session = Session(self.kafka, self.names.merge_group, [self.names.partials])
        self._merge = Runner(job, session, 1, self.clock, job.metrics, threading.Lock())
        self.replica = Replica(self.settings, self.metrics, threading.Lock())
        self.agent = self._new_agent()

    def __enter__(self):
        application = web.Application()
        add_guard(application, self.settings.http)
        add_operations(application, self.metrics, Health(self.clock, self.metrics, self.settings.flush_ms))
        add_api(application, self.replica, self.clock, self.metrics)
        self._loop, self._server = asyncio.new_event_loop(), web.AppRunner(application)
        self._loop.run_until_complete(self._server.setup())
        self._loop.run_until_complete(web.TCPSite(self._server, "127.0.0.1", 0).start())
        self.port = self._server.addresses[0][1]
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.serve()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._server.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.agent.close()
        self._merge.close()

    def clock(self):
        return self.now_ms

    def add(self, events, serve=True):
        """Counts and merges events. The watermark follows the newest."""
        events = [Event(*event) for event in events]
        self.events += events
        times_ms, items, weights, groups = zip(*events, strict=True)
        builder = PartialBuilder(self.definition, PARTITIONS)
        groups = encode(groups) if self.definition.group_names else None
        builder.add(Rows(encode(items), np.array(weights, float), groups, np.array(times_ms)))
        for partition, partial in builder.drain(self.now_ms):
            self.send(self.outbox.to(partition, partial))
        self.report(serve, span_ms=(min(times_ms), max(times_ms)))

    def report(self, serve=True, **mark):
        marks = [Mark("events", 0, len(self.events), **mark)]
        self.send(self.outbox.to_all(Progress("requests", self.now_ms, {"events": 1}, marks, [self.definition])))
        self.merge()
        if serve:
            self.serve()

    def send(self, records):
        for record in records:
            self.kafka.logs[Partition(record.topic, record.partition)].append(Entry(record.key, record.value))

    def merge(self):
        """Until all partials are merged. Open snapshots may still wait for their turns, as the clock stands."""
        for _ in range(1000):
            for stamped in self._merge.read():
                self._merge.fold(stamped)
            self._merge.finish()
            task = self._merge._task
            if not task.urgent and all(done.offset == len(self.kafka.logs[key]) for key, done in task.offsets.items()):
                return
        raise AssertionError("merge never finished")

    def serve_once(self):
        """Returns whether that was all."""
        blocks = self.agent.read()
        for stamped in blocks:
            self.agent.fold(stamped)
        return self.replica.ready and all(block.at_end for stamped in blocks for block in stamped.bundle.blocks)

    def serve(self):
        assert any(self.serve_once() for _ in range(1000))

    def restart_serve(self, meanwhile=lambda: None):
        self.agent.close()
        meanwhile()
        self.agent = self._new_agent()

    def exact(self, start_ms, end_ms, group=None):
        counts = Counter()
        for event in self.events:
            if start_ms <= event.time_ms < end_ms and group in (None, event.group):
                counts[event.item] += event.weight
        return counts

    def request(self, path, headers=None, method="GET"):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, headers=headers or {})
            reply = connection.getresponse()
            is_json = reply.headers.get_content_type() == "application/json"
            return Reply(reply.status, dict(reply.headers), json.load(reply) if is_json else reply.read())
        finally:
            connection.close()

    def reply(self, endpoint, start=None, end=None, group=None, **parameters):
        """Every reply is held to the OpenAPI description."""
        parameters |= {"from": start, "to": end} | {f"group.{name}": value for name, value in (group or {}).items()}
        query = urlencode({name: value for name, value in parameters.items() if value is not None})
        reply = self.request(f"/api/v1/rankings{'' if endpoint == 'rankings' else f'/top/{endpoint}'}?{query}")
        assert_as_described(endpoint, reply)
        return reply

    def ask(self, *arguments, **parameters):
        """The body of a reply that must succeed, with `hit` added."""
        reply = self.reply(*arguments, **parameters)
        assert reply.status == 200, reply.body
        return reply.body | {"hit": reply.headers.get("X-Cache") == "hit"}

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"topstream_{name}", labels)

    def _stores(self, role):
        return StoreFolder(self.folder / role, "topic-id", DAY)

    def _new_agent(self):
        return ServeAgent(self.settings, self.kafka, self._stores("serve"), self.replica, self.clock, self.metrics)
