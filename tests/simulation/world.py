"""The real count and merge agents on a simulated Kafka, under a clock that the test moves."""

import json
import math
from collections import deque
from contextlib import nullcontext, suppress

from tests.simulation.disk import Disk
from tests.simulation.kafka import Entry, Kafka, Session
from tests.support.workers import Snapshots
from topstream.agents.count.job import CountJob
from topstream.agents.failures import UnavailableError
from topstream.agents.merge.job import MergeJob
from topstream.agents.metrics.catalogue import Metrics
from topstream.agents.runtime.runner import Runner
from topstream.agents.wire.blocks import Partition
from topstream.agents.wire.messages import Outbox, Reset
from topstream.agents.wire.names import Names
from topstream.config.loading import parse_settings
from topstream.config.settings import Topics

NAMES = Names("sim")
START_MS = 1_800_000_000_000  # on the hour


def make_settings(rankings, source=None):
    return parse_settings(
        {
            "id": NAMES.id,
            "kafka": {"bootstrap.servers": "nowhere:9092"},
            "sources": {"events": {"topics": ["events"]} | (source or {})},
            "rankings": {name: {"source": "events", "item": "item"} | each for name, each in rankings.items()},
        }
    )


class Agent:
    """A runner with its channel."""

    def __init__(self, runner, session, disk=None):
        self.runner, self.session, self.disk, self.channel = runner, session, disk, deque()

    def read(self):
        with suppress(UnavailableError):
            self.channel += self.runner.read()

    def fold(self, most=None):
        for _ in range(min(len(self.channel), most or len(self.channel))):
            with suppress(UnavailableError):
                self.runner.fold(self.channel.popleft())


class World:
    runner_class, session_class, snapshot_retention_ms = Runner, Session, math.inf

    def __init__(self, settings, partitions=2, merge_partitions=2, metrics=None, **kafka_options):
        self.settings, self.metrics, self.now_ms = settings, metrics or Metrics(), START_MS + 123
        self.clock_readings = set()
        self.kafka = Kafka({"events": partitions, NAMES.partials: merge_partitions}, **kafka_options)
        self.agents = []

    def _read_clock(self, skew_ms):
        self.clock_readings.add(self.now_ms + skew_ms)
        return self.now_ms + skew_ms

    def start(self, role, skew_ms=0, disk=None, settings=None, source="events"):
        partitions = self.kafka.counts[NAMES.partials]
        settings = (settings or self.settings).model_copy(update={"topics": Topics(partitions=partitions)})
        if role == "count":
            job = CountJob(settings, source, self.kafka, self.metrics)
            group, topics = NAMES.count_group(source), settings.sources[source].topics
        else:
            disk = disk or Disk()
            job, group, topics = (
                MergeJob(NAMES, partitions, self.kafka, disk, self.metrics, self.snapshot_retention_ms),
                NAMES.merge_group,
                [NAMES.partials],
            )
        session = self.session_class(self.kafka, group, topics, self.interrupt)
        runner = self.runner_class(job, session, 500, lambda: self._read_clock(skew_ms), self.metrics, nullcontext())
        self.agents.append(Agent(runner, session, disk))
        return self.agents[-1]

    def restart(self, settings=None):
        """Stops all agents, then starts one of each role with an empty disk."""
        self.stop()
        self.settings = settings or self.settings
        self.start("count")
        self.start("merge")
        return self

    def stop(self, *agents):
        for agent in agents or list(self.agents):
            agent.runner.close()
            self.agents.remove(agent)

    def reset(self, ranking):
        outbox = Outbox(NAMES.partials, self.kafka.counts[NAMES.partials], b"reset")
        Session(self.kafka, "reset", []).commit(outbox.to_all(Reset(ranking)), dict)

    def interrupt(self, stage):
        pass

    def produce(self, event, time_ms, partition=0, topic="events"):
        """An event is a dictionary, an item alone, or a value as it is."""
        event = {"item": event} if isinstance(event, str) else event
        value = json.dumps(event).encode() if isinstance(event, dict) else event
        self.kafka.logs[Partition(topic, partition)].append(Entry(None, value, time_ms))

    def run(self, seconds, tick_ms=1000):
        for _ in range(int(seconds * 1000) // tick_ms):
            self.now_ms += tick_ms
            for agent in self.agents:
                agent.read()
                agent.fold()
        return self

    def snapshots(self):
        snapshots = Snapshots()
        for entry in self.kafka.committed(NAMES.snapshots):
            snapshots.add(entry.key, entry.value)
        return snapshots

    def alerts(self):
        return [json.loads(entry.value) for entry in self.kafka.committed(NAMES.alerts)]

    def metric(self, name, **labels):
        samples = [sample for family in self.metrics.registry.collect() for sample in family.samples]
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())
