"""Sends a case's traffic: a backlog that fills its panes, then live events and probes. It remembers them all.

URLs and tenants are drawn anew for each event. The other fields come from a sample, and every `quantity` is 1. So a
ranking with that weight holds what it would hold without, and one heavy event is enough for a probe.
"""

import json
import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tests.support.workers import now_ms

from ..events import Ints, joined, pc, text, url_text
from ..formats import as_json
from ..workload import URLS, Workload, scattered, zipf
from .cases import MINUTE_MS, Traffic
from .producer import Producer, batches
from .tally import PROBE_WEIGHT, keys_of

_LARGEST_BATCH = 500
_LONGEST_TICK_MS = 10
_LIVE_CHUNK_EVENTS = 5_000  # are rendered at once
_FILL_CHUNK_EVENTS = 16_000
_FILL_BATCH = 2_000
_PROBED_TENANTS = 32


class Probe(NamedTuple):
    url: str
    tenant: int
    time_ms: int  # its event time
    sent_ms: int


class Sender:
    """`step` runs on a thread of its own, while others read the counts and the probes."""

    def __init__(self, address: str, topic: str, traffic: Traffic, probe_every_ms: int) -> None:
        self.topic, self._traffic, self._probe_every_ms = topic, traffic, probe_every_ms
        self._producer, self._random = Producer(address, topic, traffic.partitions), np.random.default_rng(1)
        self._tick_ms = min(_LONGEST_TICK_MS, 1_000 * _LARGEST_BATCH // traffic.per_second)
        self._time_ms = self._next_probe_ms = 0
        self.keys: list[Ints] = []
        self.probes: list[Probe] = []
        self.events = self.value_bytes = 0  # of the live traffic, without its probes
        self.first_ms = 0  # the time of the first live event
        self.is_on_time = False  # the live events have reached the present
        self.most_late_ms = 0

    def fill(self, factor: float) -> None:
        """Its events have only the fields that are counted, since it has to be quick."""
        newest_ms, traffic = _start_of_minute_ms() - 1, self._traffic
        for age_ms, events_per_tenant in traffic.fill:
            time_ms, events = newest_ms - age_ms, round(events_per_tenant * traffic.tenants * factor)
            for first in range(0, events, _FILL_CHUNK_EVENTS):
                urls, tenants = self._draw(np.full(min(_FILL_CHUNK_EVENTS, events - first), time_ms))
                values = joined(f'{{"ts":{time_ms},"quantity":1,"url":"', urls, '","tenant":"t', tenants, '"}')
                self._producer.add(batches(values, _FILL_BATCH), time_ms)
        self.flush()

    def step(self) -> None:
        """Sends the next chunk of live events. The first is of the minute's start, so that no minute is half empty."""
        if not self.first_ms:
            self.first_ms = self._time_ms = _start_of_minute_ms()
        per_tick = self._traffic.per_second * self._tick_ms // 1_000
        batches_per_tick = -(-self._traffic.partitions * self._tick_ms // 1_000)  # each partition gets one a second
        times_ms = self._time_ms + self._tick_ms * np.arange(_LIVE_CHUNK_EVENTS // per_tick)
        self._time_ms += self._tick_ms * len(times_ms)
        rendered = batches(self._render(times_ms, per_tick), per_tick // batches_per_tick)
        for tick, time_ms in enumerate(times_ms.tolist()):
            due = rendered[tick * batches_per_tick : (tick + 1) * batches_per_tick]
            self._wait_for(time_ms)
            self._producer.add(due, time_ms)
            self.events += per_tick
            self.value_bytes += sum(batch.value_bytes for batch in due)
            if self._traffic.probed and self.is_on_time and time_ms >= self._next_probe_ms:
                self._add_probe(time_ms)
            if self.is_on_time:  # until then, fewer and larger requests catch up sooner
                self._producer.send()

    def flush(self) -> None:
        self._producer.flush()

    def close(self) -> None:
        self._producer.close()

    def _wait_for(self, time_ms: int) -> None:
        if (early_ms := time_ms - now_ms()) >= 0:
            self.is_on_time = True
            time.sleep(early_ms / 1_000)
        self.most_late_ms = max(self.most_late_ms, -early_ms)

    def _add_probe(self, time_ms: int) -> None:
        """Probes come at random, so that they meet every phase of the flushes."""
        number = len(self.probes)
        probe = Probe(f"/probe/{number}", number % _PROBED_TENANTS, time_ms, now_ms())
        event = {"ts": time_ms, "url": probe.url, "tenant": f"t{probe.tenant}", "quantity": PROBE_WEIGHT}
        self._producer.add(batches(pa.array([json.dumps(event)]), 1), time_ms)
        self.probes.append(probe)
        self._next_probe_ms = time_ms + round(self._probe_every_ms * self._random.uniform(0.5, 1.5))

    def _draw(self, times_ms: Ints) -> tuple[pa.Array, pa.Array]:
        """The URLs and the tenants' numbers of events with these times, which count as sent from now on."""
        tenants = self._random.integers(self._traffic.tenants, size=len(times_ms))
        self.keys.append(keys_of(tenants, times_ms))
        return url_text(scattered(zipf(self._random, len(times_ms), URLS))), text(tenants)

    def _render(self, times_ms: Ints, per_tick: int) -> pa.Array:
        urls, tenants = self._draw(times_ms.repeat(per_tick))
        times = pa.array([_time_fields(time_ms) for time_ms in times_ms.tolist()])
        before, between, after = _sample().take(self._random.integers(len(_sample()), size=len(urls))).flatten()
        return joined(times.take(np.arange(len(urls)) // per_tick), before, urls, between, tenants, after)


def _start_of_minute_ms() -> int:
    return now_ms() // MINUTE_MS * MINUTE_MS


def _time_fields(time_ms: int) -> str:
    return f'{{"ts":{time_ms},"time":"{datetime.fromtimestamp(time_ms // 1_000, UTC):%FT%T}.{time_ms % 1_000:03}Z'


@cache
def _sample() -> pa.StructArray:
    """The text of the usual events between their times, URLs and tenants."""
    events = next(Workload().chunks(0))
    values = as_json(replace(events, quantity=np.ones_like(events.quantity))).cast(pa.string())
    return pc.extract_regex(values, r'Z(?P<before>.*"url":")[^"]*(?P<between>.*"tenant":"t)\d+(?P<after>.*)')
