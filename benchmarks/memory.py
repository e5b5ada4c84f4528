"""A worker's memory when nothing repeats: every item distinct, and then every group."""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from confluent_kafka import Producer

from tests.support.brokers import wait_until
from tests.support.workers import Deployment, Worker, now_ms

from .kafka import Kafka, kafka_at
from .operations import PARTITIONS, deployment

EVENTS_PER_MS = 100


def _fill(address: str, topic: str, events: int, start_ms: int, partition: int) -> None:
    options = {"compression.type": "lz4", "linger.ms": 1000, "delivery.report.only.error": True}
    producer = Producer({"bootstrap.servers": address} | options)
    for first in range(partition, events, 1000 * PARTITIONS):
        while len(producer) > 50_000:
            producer.poll(0.005)
        time_ms = start_ms + first // EVENTS_PER_MS
        for number in range(first, min(first + 1000 * PARTITIONS, events), PARTITIONS):
            producer.produce(topic, b'{"id":"/products/%016x"}' % number, None, partition, None, None, time_ms)
    producer.flush()


def fill(run: Deployment, events: int) -> None:
    start_ms = now_ms() // 3_600_000 * 3_600_000 - 7_200_000
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(partial(_fill, run.broker.address, run.topic, events, start_ms), range(PARTITIONS)))


def peak_mb(worker: Worker, reached: Callable[[], object]) -> float:
    """The kernel's own high-water mark of resident memory, once something has come true."""
    wait_until(reached, 1800)
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def merged(run: Deployment) -> int:
    return sum(snapshot["total"] for snapshot in run.poll().latest.values())


def distinct_items(kafka: Kafka, events: int) -> Iterator[str]:
    with deployment(kafka, {"top": {"item": "id", "k": 100}}) as run:
        fill(run, events)
        worker = run.start()
        early_mb = peak_mb(worker, lambda: merged(run) >= events // 10)
        late_mb = peak_mb(worker, lambda: merged(run) == events)
        yield f"Distinct items: peak after {events // 10:,} events | {early_mb:.0f} MB"
        yield f"Distinct items: peak after {events:,} events | {late_mb:.0f} MB ({late_mb / early_mb - 1:+.1%})"


def distinct_groups(kafka: Kafka, events: int) -> Iterator[str]:
    with deployment(kafka, {"top": {"item": "id", "group_by": "id", "window": "1h"}}) as run:
        fill(run, events // 10)
        worker = run.start()
        megabytes = peak_mb(worker, lambda: merged(run) == events // 10)
        overflow = next(each["total"] for each in run.snapshots.latest.values() if "$overflow" in each["group"])
        yield (
            f"{events // 10:,} distinct groups in one pane | {megabytes:.0f} MB; "
            f"{len(run.snapshots.latest) - 1:,} groups were kept, and {overflow:,} events went to the overflow group"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000_000, help="a tenth as many for the groups")
    parser.add_argument("--broker", metavar="HOST:PORT", help="default: start one")
    options = parser.parse_args()
    print("| Input | Resident memory of a worker with all roles |\n|---|---|")
    with kafka_at(options.broker) as kafka:
        for measure in (distinct_items, distinct_groups):
            for line in measure(kafka, options.events):
                print(f"| {line} |", flush=True)


if __name__ == "__main__":
    main()
