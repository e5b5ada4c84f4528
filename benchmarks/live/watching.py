"""What is seen of a contestant from outside: its topics, and the answers of its API."""

import json
import math
import time
from array import array
from collections import Counter, defaultdict
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode

from confluent_kafka import KafkaError, Message, TopicPartition

from tests.support.workers import now_ms

from ..kafka import Kafka
from ..outputs import decode_snapshot
from .cases import ALL, Window
from .sender import Probe

API_POLL_S = 0.1
_SUBSCRIBER_POLL_S = 0.02
_SILENCE_S = 60
_STATISTICS_MS = 500


class Meter:
    """Reads from given offsets on, and adds up the bytes of keys and values by the last word of each topic's name."""

    def __init__(self, kafka: Kafka, starts: list[TopicPartition]) -> None:
        self.bytes: Counter[str] = Counter()
        self._statistics = "{}"
        self._consumer = kafka.reader(
            {
                "enable.partition.eof": True,
                "max.partition.fetch.bytes": 32 << 20,  # a batch that the limit cuts is fetched twice
                "statistics.interval.ms": _STATISTICS_MS,
                "stats_cb": self._keep_statistics,
            }
        )
        self._consumer.assign(starts)

    @property
    def compression(self) -> float:
        """The bytes that came from the broker for each byte of keys and values. NaN if that is unknown."""
        statistics = json.loads(self._statistics)
        return statistics["rx_bytes"] / statistics["rxmsg_bytes"] if statistics.get("rxmsg_bytes") else math.nan

    def read(self) -> list[Message]:
        records = [each for each in self._consumer.consume(10_000, _SUBSCRIBER_POLL_S) if not each.error()]
        for record in records:
            self._count(record)
        return records

    def count_up_to(self, ends: list[TopicPartition]) -> None:
        """It reads on to the end of each partition, since the client's statistics wait behind the records."""
        unfinished: dict[Any, int] = {(end.topic, end.partition): end.offset for end in ends}
        heard_s = time.monotonic()
        while unfinished:
            for record in self._consumer.consume(1_000, _SUBSCRIBER_POLL_S):
                place, error, heard_s = (record.topic(), record.partition()), record.error(), time.monotonic()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise RuntimeError(f"reading {record.topic()} back failed: {error}")
                if error:
                    unfinished.pop(place, None)
                elif (record.offset() or 0) < unfinished.get(place, 0):
                    self._count(record)
            if time.monotonic() > heard_s + _SILENCE_S:
                raise TimeoutError(f"{list(unfinished)} could not be read back")
        self._consumer.consume(1, 2 * _STATISTICS_MS / 1_000)

    def close(self) -> None:
        self._consumer.close()

    def _count(self, record: Message) -> None:
        self.bytes[kind_of(record.topic())] += len(record.key() or b"") + len(record)

    def _keep_statistics(self, text: str) -> None:
        self._statistics = text


def kind_of(topic: Any) -> str:
    return topic.rpartition(".")[2]


class Subscriber:
    """Notes when each snapshot and alert comes. A cell is a window's start and a group."""

    COLUMNS = 6

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        # By ranking and cell: the total of the newest snapshot, and whether it is closed.
        self.newest: defaultdict[str, dict[tuple[int, int], tuple[int, bool]]] = defaultdict(dict)
        # By ranking, for each snapshot: when it came, its cell, its total, the total before, and whether it closes.
        self.arrivals: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self.fired_ms: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by ranking and item

    def step(self) -> None:
        records, heard_ms = self._meter.read(), now_ms()
        for record in records:
            kind, value = kind_of(record.topic()), record.value()
            if value and kind == "alerts":
                alert = json.loads(value)
                self.fired_ms[alert["ranking"]].setdefault(alert["item"], heard_ms)
            elif value and kind in ("snapshots", "results"):
                snapshot = decode_snapshot(value)
                cell, total, closed = (
                    (snapshot.start_ms, snapshot.tenant),
                    int(snapshot.total),
                    snapshot.status == "closed",
                )
                newest = self.newest[snapshot.ranking]
                total_before, was_closed = newest.get(cell, (0, False))
                newest[cell] = total, closed
                self.arrivals[snapshot.ranking].extend((heard_ms, *cell, total, total_before, closed > was_closed))


class ApiWatcher:
    """Notes when one ranking's API shows each probe. It asks only for the oldest that has not shown."""

    def __init__(self, port: int, ranking: str, window: Window, grouped: bool, probes: list[Probe]) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=35)
        self._ranking, self._window, self._grouped, self._probes = ranking, window, grouped, probes
        self.shown_ms: list[int] = []  # for the probes in their order

    def step(self) -> None:
        if len(self.shown_ms) < len(self._probes) and self._shows(self._probes[len(self.shown_ms)]):
            self.shown_ms.append(now_ms())
        else:
            time.sleep(API_POLL_S)

    def close(self) -> None:
        self._connection.close()

    def _shows(self, probe: Probe) -> bool:
        query: dict[str, object] = {"item": probe.url}
        query |= {"group.tenant": f"t{probe.tenant}"} if self._grouped else {}
        query |= {} if self._window is ALL else {"from": probe.time_ms, "to": probe.time_ms + 1}
        try:
            self._connection.request("GET", f"/api/v1/rankings/{self._ranking}/item?{urlencode(query)}")
            with closing(self._connection.getresponse()) as response:
                body = response.read()
        except (OSError, HTTPException):  # the worker is starting again
            self._connection.close()
            return False
        if response.status not in (200, 503):
            raise RuntimeError(f"the API answered {response.status}: {body.decode()}")
        return response.status == 200 and json.loads(body)["lower"] > 0
