"""Made-up web traffic: steady visitors, and now and then one address that floods the login page."""

import asyncio
import time
from collections.abc import Mapping

import msgspec
import numpy as np
from confluent_kafka import Producer

from ...agents.kafka.properties import producer_properties
from ...agents.runtime.clock import now_ms

EVENTS_PER_S = 4000
FLOOD_SHARE = 0.35
FLOOD_CYCLE_S = 60
FLOOD_S = range(15, 35)  # of each cycle

_TICK_S = 0.1
_VISITORS = 50_000
_PAGES = ["/", "/search", "/cart", "/login", "/checkout", "/account"] + [f"/products/{n}" for n in range(1, 5000)]
_COUNTRIES = ["us", "de", "gb", "fr", "in", "br", "jp", "ca"]


class Traffic:
    """A seeded generator of requests, from the address ranges that are kept for benchmarks and documentation."""

    def __init__(self, seed: int = 1) -> None:
        self._random = np.random.default_rng(seed)

    def events(self, elapsed_s: float, time_ms: int, count: int) -> list[bytes]:
        """`count` ordinary requests as JSON, and those of the flood if one is on at `elapsed_s`."""
        cycle, second = divmod(int(elapsed_s), FLOOD_CYCLE_S)
        hosts = (self._zipf(_VISITORS, 0.9, count) * 40_503 % 131_072).tolist()  # scattered over 198.18.0.0/15
        pages, countries = self._zipf(len(_PAGES), 1.1, count), self._zipf(len(_COUNTRIES), 1.0, count)
        events = [
            {
                "ts": time_ms,
                "client": f"198.{18 + host // 65536}.{host // 256 % 256}.{host % 256}",
                "url": _PAGES[page],
                "country": _COUNTRIES[country],
                "status": 200,
                "bytes": 300 + page * 7919 % 40_000,
            }
            for host, page, country in zip(hosts, pages.tolist(), countries.tolist(), strict=True)
        ]
        if second in FLOOD_S:
            attacker = f"203.0.113.{66 + cycle % 100}"
            flood = {"ts": time_ms, "client": attacker, "url": "/login", "country": "us", "status": 401, "bytes": 180}
            events += [flood] * int(count * FLOOD_SHARE / (1 - FLOOD_SHARE))
        return [msgspec.json.encode(event) for event in events]

    def _zipf(self, distinct: int, exponent: float, count: int) -> np.ndarray:
        cumulative = (np.arange(1, distinct + 1) ** -exponent).cumsum()
        return cumulative.searchsorted(self._random.random(count) * cumulative[-1])


async def send_traffic(kafka: Mapping[str, str], topic: str) -> None:
    """Produces the traffic to a topic, in real time, until it is cancelled."""
    producer = Producer(producer_properties(kafka) | {"allow.auto.create.topics": True})
    traffic, began_s = Traffic(), time.monotonic()
    try:
        while True:
            events = traffic.events(time.monotonic() - began_s, now_ms(), int(EVENTS_PER_S * _TICK_S))
            if len(producer) < 10 * EVENTS_PER_S:  # made-up events need not wait for a broker that is down
                for event in events:
                    producer.produce(topic, event)
            producer.poll(0)
            await asyncio.sleep(_TICK_S)
    finally:
        producer.purge()
        producer.poll(0)
