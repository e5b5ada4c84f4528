"""Live traffic for a deployment, with its exact count."""

import json
import random
import threading
import time
from collections import Counter, defaultdict

from tests.workers import now_ms

WINDOW_MS = 5000
GROUPS = 6
RANKING = {"item": "item", "weight": "weight", "group_by": "group", "window": "5s", "capacity": 30, "k": 5}


class Load:
    """Sends for as long as the `with` lasts. `exact` is for a ranking `top` with the settings RANKING."""

    def __init__(self, deployment, per_second=1000, late_share=0.0):
        self._deployment, self._per_tick, self._late_share = deployment, per_second // 20, late_share
        self.exact, self.sent, self._failures = defaultdict(Counter), 0, []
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

    def _note(self, error, _):
        if error:
            self._failures.append(error)
