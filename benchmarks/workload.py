"""A workload: seeded events, and the topic that holds them."""

import hashlib
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
from confluent_kafka import Producer

from .events import CHOICES, METHODS, Events, Ints, pc
from .formats import Encoding, as_json
from .kafka import KEEP_FOREVER, Kafka

START_MS = 1_704_067_200_000  # 2024-01-01
EVENTS_PER_MS = 100
PLAIN_EVENT_BYTES = 215
URLS = 1_000_000
_CHUNK_EVENTS = 20_000


@dataclass(frozen=True)
class Workload:
    events: int = 20_000_000
    partitions: int = 8
    batch_records: int = 500  # what a producer gathers in its default 5 ms of lingering, at this rate
    event_bytes: int = PLAIN_EVENT_BYTES  # about; a `detail` field makes up the rest
    urls: int | None = URLS  # None: every event has its own
    tenants: int = 100
    span_ms: int | None = None  # None: 100,000 events a second
    garbage_share: float = 0
    encoding: Encoding = field(default=as_json, repr=False)  # it must pickle
    seed: int = 1

    @property
    def end_ms(self) -> int:
        return START_MS + (self.span_ms or -(-self.events // EVENTS_PER_MS))

    @property
    def closing_ms(self) -> int:
        return self.end_ms + 2 * 3_600_000

    def chunks(self, partition: int) -> Iterator[Events]:
        """A partition's events, in the order of time. Batches go to the partitions in turn."""
        turn = self.batch_records * self.partitions
        offsets = np.arange(-(-self.events // turn) * self.batch_records)
        numbers = offsets // self.batch_records * turn + partition * self.batch_records + offsets % self.batch_records
        numbers = numbers[numbers < self.events]
        for first in range(0, len(numbers), _CHUNK_EVENTS):
            yield self._events(numbers[first : first + _CHUNK_EVENTS])

    def closer(self) -> Events:
        """A much later event that ends each partition, so that nobody waits for idleness to close the last window."""
        return replace(self._events(np.arange(1)), time_ms=np.array([self.closing_ms]), is_garbage=np.array([False]))

    def values(self, events: Events) -> pa.Array:
        values = self.encoding(events)
        if not events.is_garbage.any():
            return values
        kinds = pc.binary_slice(values, 0, 100), b"upstream timed out (110: Connection timed out)", b"\x1f\x8b\x08\xff"
        return pc.if_else(events.is_garbage, pc.choose(events.choice % len(kinds), *kinds), values)

    def _events(self, numbers: Ints) -> Events:
        random, count = np.random.default_rng([self.seed, numbers[0]]), len(numbers)
        return Events(
            time_ms=START_MS + (numbers / self.events * (self.end_ms - START_MS)).astype(np.int64),
            client=scattered(zipf(random, count, 1_000_000)),
            method=random.integers(len(METHODS), size=count),
            url=scattered(zipf(random, count, self.urls) if self.urls else numbers),
            status=np.array([200] * 15 + [301, 304, 404, 500, 503])[random.integers(20, size=count)],
            size_bytes=zipf(random, count, 100_000) + 200,
            tenant=random.integers(self.tenants, size=count),
            choice=random.integers(CHOICES, size=count),
            price=random.integers(100, 10_000, size=count) / 100,
            quantity=zipf(random, count, 9),
            is_garbage=random.random(count) < self.garbage_share,
            detail_bytes=self.event_bytes - PLAIN_EVENT_BYTES,
        )


def zipf(random: np.random.Generator, count: int, distinct: int) -> Ints:
    """Ranks from 1 on, of which r comes in proportion to 1/r."""
    return ((2 * distinct + 1) ** random.random(count) / 2 + 0.5).astype(np.int64)


def scattered(ranks: Ints) -> Ints:
    return ranks * 2_654_435_761 % 2**32


def filled_topic(kafka: Kafka, workload: Workload) -> str:
    """The name of a topic that holds the workload. It is filled only if the broker doesn't have it yet."""
    sample = repr((workload, workload.values(workload.closer()).to_pylist()))
    topic = f"benchmark.events.{hashlib.sha256(sample.encode()).hexdigest()[:12]}"
    records = workload.events + workload.partitions
    if kafka.records(topic) == records:
        return topic

    print(f"filling {topic} with {workload}", file=sys.stderr)
    kafka.delete_topics(topic)
    kafka.create_topic(topic, workload.partitions, KEEP_FOREVER)
    with ProcessPoolExecutor(min(os.cpu_count() or 1, workload.partitions), get_context("spawn")) as pool:
        list(pool.map(partial(_fill, kafka.address, topic, workload), range(workload.partitions)))
    os.sync()  # or the disk would be busy during the first runs
    if kafka.records(topic) != records:
        raise RuntimeError(f"{topic} has {kafka.records(topic)} records, not {records}")
    return topic


def _fill(address: str, topic: str, workload: Workload, partition: int) -> None:
    producer = Producer(
        {
            "bootstrap.servers": address,
            "compression.type": "lz4",
            "batch.num.messages": workload.batch_records,
            "linger.ms": 1_000,
            "retries": 0,  # so none is repeated or out of order; the caller notices a loss
            "delivery.report.only.error": True,
        }
    )
    producer.list_topics(topic)
    for events in chain(workload.chunks(partition), [workload.closer()]):
        while len(producer) > 2 * _CHUNK_EVENTS:
            producer.poll(0.005)
        values = workload.values(events).to_numpy(zero_copy_only=False)
        for value, time_ms in zip(values, events.time_ms.tolist(), strict=True):
            producer.produce(topic, value, None, partition, None, None, time_ms)
    producer.flush()
