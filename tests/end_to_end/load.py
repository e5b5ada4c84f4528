"""Live traffic and a backlog for a deployment, with their exact counts."""

import json
import random
import threading
import time
from collections import Counter, defaultdict

from tests.agents.kafka.bombs import append_batch
from tests.agents.kafka.encoding import encode_batch, encode_record
from tests.support.workers import now_ms
from topstream.agents.wire.blocks import Partition

WINDOW_MS = 5000
GROUPS = 6
RANKING = {"item": "item", "weight": "weight", "group_by": "group", "window": "5s", "capacity": 30, "k": 5}
HOUR_MS = 3_600_000
WIDE_RANKING = RANKING | {"window": "1h", "capacity": 10, "k": 3}
_WIDE_GROUPS, _BACKLOG_BATCH = 2_000, 20_000  # so many groups that waiting partials soon go to a scratch file


def write_backlog(cluster, topic, events):
    """About this many events in many groups, two hours old, after a few from the hour before those.

    Returns the exact count for a ranking `wide` with the settings WIDE_RANKING. One batch is sent again and again, as
    a producer in Python would take longer than the workers do.
    """
    dice, exact = random.Random(2), defaultdict(Counter)
    sample = [
        {"item": int(dice.paretovariate(0.6)), "weight": dice.randint(1, 5), "group": number % _WIDE_GROUPS}
        for number in range(_BACKLOG_BATCH)
    ]
    records = [encode_record(delta, json.dumps(event).encode()) for delta, event in enumerate(sample)]
    partitions = cluster.admin().list_topics(topic, timeout=30).topics[topic].partitions
    start_ms = (now_ms() // HOUR_MS - 2) * HOUR_MS
    rounds = events // (_BACKLOG_BATCH * len(partitions))
    for time_ms, size, repeats in ((start_ms - HOUR_MS, 10, 1), (start_ms, _BACKLOG_BATCH, rounds)):
        batch = encode_batch(0, records[:size], "zstd")
        for number, partition in list(partitions.items()) * repeats:
            append_batch(cluster.brokers[partition.leader], Partition(topic, number), batch, time_ms)
        for event in sample[:size]:
            exact["wide", (event["group"],), time_ms][event["item"]] += event["weight"] * repeats * len(partitions)
    return exact


class Load:
    """Sends for as long as the `with` lasts. `exact` is for a ranking `top` with the settings RANKING."""

    def __init__(self, deployment, per_second=1000, late_share=0.0):
        self._deployment, self._per_tick, self._late_share = deployment, per_second // 20, late_share
        self.exact, self.sent, self._failures = defaultdict(Counter), 0, []
        self.begun_ms = None  # by when every partition has its first record
        self._stopping, self._thread = threading.Event(), threading.Thread(target=self._send)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        assert self._deployment.producer.flush(120) == 0
        assert not self._failures

    def _send(self):
        dice, producer = random.Random(1), self._deployment.producer
        while not self._stopping.wait(0.05):
            leader = int(time.time()) // 8 % 3  # so that alerts come and go
            for _ in range(self._per_tick):
                time_ms = now_ms() - (dice.randrange(60_000) if dice.random() < self._late_share else 0)
                event = {
                    "item": int(dice.paretovariate(0.6)) + 2 * leader,
                    "weight": dice.randint(1, 5),
                    "group": dice.randrange(GROUPS),
                }
                self.exact["top", (event["group"],), time_ms // WINDOW_MS * WINDOW_MS][event["item"]] += event["weight"]
                self.sent += 1
                producer.produce(
                    self._deployment.topic, json.dumps(event), str(self.sent), timestamp=time_ms, on_delivery=self._note
                )
            producer.poll(0)
            self.begun_ms = self.begun_ms or now_ms()

    def _note(self, error, _):
        if error:
            self._failures.append(error)
