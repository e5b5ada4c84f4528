"""What the probes say."""

import logging
from collections.abc import Callable

from ..agents.metrics import Metrics
from ..agents.pulse import Pulse
from ..agents.runner import Clock

logger = logging.getLogger(__name__)

KAFKA = "the connection to Kafka"
HICCUP_MS = 3000  # a new topic or a new leader is not worth a warning
STALLED_MS = 30_000  # longer than taking over from a killed worker takes


class Health:
    def __init__(self, clock: Clock, metrics: Metrics, flush_ms: int) -> None:
        self._patience_ms = STALLED_MS + flush_ms
        self._clock, self._metrics = clock, metrics
        self._progress_ms: dict[str, Callable[[], int]] = {}
        self._pulses: dict[str, Pulse] = {}
        self._awaited: dict[str, Callable[[], bool]] = {}
        self._kafka_heard_ms = clock()
        self._kafka_up, self._outage_logged = True, False

    @property
    def kafka_up(self) -> bool:
        return self._kafka_up

    def watch(self, agent: str, progress_ms: Callable[[], int]) -> None:
        self._progress_ms[agent] = progress_ms

    def pulse(self, name: str) -> Pulse:
        """What an agent, or `KAFKA`, shows its progress by during long work."""
        return self._pulses.setdefault(name, Pulse(self._clock))

    def wait_for(self, what: str, done: Callable[[], bool]) -> None:
        self._awaited[what] = done

    def kafka_answered(self) -> None:
        if self._outage_logged:
            logger.info("Kafka answers again")
        self._kafka_up, self._outage_logged, self._kafka_heard_ms = True, False, self._clock()
        self._metrics.kafka_up.set(1)

    def kafka_failed(self, cause: str) -> None:
        if not self._outage_logged and self._clock() - self._kafka_heard_ms > HICCUP_MS:
            logger.warning("Waiting: %s", cause, extra={"once": True})
            self._outage_logged = True
        self._kafka_up = False
        self._metrics.kafka_up.set(0)

    def faults(self) -> list[str]:
        """Empty while the worker is healthy."""
        last_ms = {agent: progress_ms() for agent, progress_ms in dict(self._progress_ms).items()}
        last_ms[KAFKA] = self._kafka_heard_ms
        stalls_ms = {
            name: self._clock() - max(time_ms, self.pulse(name).progress_ms) for name, time_ms in last_ms.items()
        }
        return [
            f"{name} has made no progress for {ms // 1000} s"
            for name, ms in stalls_ms.items()
            if ms > self._patience_ms
        ]

    def reasons_not_ready(self) -> list[str]:
        outage = [] if self.kafka_up else ["Kafka can't be reached"]
        return outage + [f"waiting for {what}" for what, done in self._awaited.items() if not done()] + self.faults()
