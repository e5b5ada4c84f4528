"""What operators feel: an idle worker's cost, and pauses after faults.

Workers have default settings. Times are taken by a subscriber, outside the workers.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.synchronize import Event
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
from confluent_kafka import Producer

from tests.support.brokers import wait_until
from tests.support.workers import Deployment, Worker, now_ms

from .formats import as_json
from .kafka import Kafka, kafka_at
from .measure import cpu_seconds
from .workload import Workload

TICK_S = 0.01
IDLE_S = 20
PARTITIONS = 8


@contextmanager
def deployment(kafka: Kafka, rankings: dict[str, Any]) -> Iterator[Deployment]:
    rankings = {name: {"grace": "5s"} | ranking for name, ranking in rankings.items()}
    with (
        TemporaryDirectory() as folder,
        Deployment(kafka, folder, rankings, {"idle": "5s"}, PARTITIONS, topics={"partitions": 8}, flush="500ms") as run,
    ):
        yield run
    kafka.delete_topics(run.id)


def _send(address: str, topic: str, per_second: int, stop: Event) -> None:
    """Each tick sends its share of the events to one partition, then a probe that weighs 1 and holds the time."""
    producer = Producer({"bootstrap.servers": address, "compression.type": "lz4"})
    values = as_json(next(Workload(events=8 * 20_000).chunks(0))).to_pylist()
    per_tick, began_s = int(per_second * TICK_S), time.monotonic()
    for tick in range(int(3600 / TICK_S)):
        if stop.wait(max(0, began_s + tick * TICK_S - time.monotonic())):
            break
        for value in values[tick * per_tick % len(values) :][:per_tick]:
            producer.produce(topic, value, None, tick % PARTITIONS)
        producer.produce(topic, json.dumps({"url": "/", "tenant": "t0", "probe": now_ms()}), None, tick % PARTITIONS)
        producer.poll(0)
    producer.flush()


@contextmanager
def traffic(run: Deployment, per_second: int) -> Iterator[None]:
    context = get_context("spawn")
    stop = context.Event()
    sender = context.Process(target=_send, args=(run.broker.address, run.topic, per_second, stop))
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()


def arrivals(run: Deployment, topic: str, seconds: float) -> Iterator[tuple[int, dict[str, Any]]]:
    """What a subscriber gets in so many seconds, each with the time at which it did."""
    subscriber, deadline_s = run.subscriber(topic), time.monotonic() + seconds
    while time.monotonic() < deadline_s:
        messages = subscriber.poll(timeout_s=0.002)
        subscriber.messages.clear()
        heard_ms = now_ms()
        yield from ((heard_ms, json.loads(message.value())) for message in messages)


def idle(kafka: Kafka) -> Iterator[str]:
    with deployment(kafka, {"top": {"item": "url"}}) as run:
        worker = run.start().wait_until_ready()
        run.produce([{"url": "/"}] * 100)
        time.sleep(10)
        before_s = cpu_seconds(process := psutil.Process(worker.process.pid))
        time.sleep(IDLE_S)
        yield f"An idle worker with all roles | {(cpu_seconds(process) - before_s) / IDLE_S:.1%} of a core"


def recovery(kafka: Kafka) -> Iterator[str]:
    def longest_pause_s(fault: Callable[[], object], seconds: float) -> float:
        """The longest that a probe took to show, or that any of the groups went without a snapshot."""
        list(arrivals(run, "snapshots", 2))
        began_ms, heard, delays_ms = now_ms(), defaultdict(list), {}
        fault()
        for heard_ms, snapshot in arrivals(run, "snapshots", seconds):
            if snapshot["ranking"] == "top":
                heard[snapshot["group"]["tenant"]].append(heard_ms)
            else:
                for entry in snapshot["items"]:
                    delays_ms.setdefault(entry["item"], heard_ms - max(entry["item"], began_ms))
        assert len(heard) == Workload().tenants
        gaps_ms = [np.diff([began_ms, *times_ms, now_ms()]).max() for times_ms in heard.values()]
        return max(*gaps_ms, *(ms for sent_ms, ms in delays_ms.items() if sent_ms >= began_ms)) / 1000

    probes = {"item": "probe", "nulls": "skip", "k": 200, "window": "2s"}
    with deployment(kafka, {"top": {"item": "url", "group_by": "tenant"}, "probes": probes}) as run, traffic(run, 5000):
        workers, pauses_s = [run.start() for _ in range(3)], defaultdict(list)
        wait_until(lambda: all(each.metric("topstream_owned_partitions", agent="merge") for each in workers))
        list(arrivals(run, "snapshots", 5))
        for _ in range(3):
            for name, fault, seconds in (
                ("kill -9", Worker.kill, 30),
                ("a clean leave", lambda each: each.process.terminate(), 7),
            ):
                pauses_s[name].append(longest_pause_s(lambda fault=fault: fault(workers.pop(0)), seconds))
                pauses_s["a join"].append(longest_pause_s(lambda: workers.append(run.start()), 10))
                assert workers[-1].metric("topstream_owned_partitions", agent="merge")
        for name, pauses in pauses_s.items():
            median_s = statistics.median(pauses)
            yield f"Longest pause after {name} | median {median_s:.1f} s, at most {max(pauses):.1f} s in {len(pauses)}"


def main() -> None:
    measures = {each.__name__: each for each in (idle, recovery)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(measures), metavar="NAME,...", help=", ".join(measures))
    parser.add_argument("--broker", metavar="HOST:PORT", help="default: start one")
    options = parser.parse_args()
    print("| Measure | Result |\n|---|---|")
    with kafka_at(options.broker) as kafka:
        for name in options.only.split(","):
            for line in measures[name](kafka):
                print(f"| {line} |", flush=True)


if __name__ == "__main__":
    main()
