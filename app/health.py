"""A worker's health: what `/healthz` and `/readyz` answer, and the warnings about agents that are in trouble."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from ..agents.metrics.catalogue import Metrics
from ..agents.runtime.clock import Clock
from ..agents.runtime.heartbeat import Heartbeat
from ..agents.runtime.lag import Lag

logger = logging.getLogger(__name__)

KAFKA = "the connection to Kafka"
_HICCUP_MS = 3000  # a new topic or a new leader is not worth a warning
STALLED_MS = 30_000  # longer than taking over from a killed worker takes
_BEHIND_MS = 20_000
LASTING_MS = 8_000  # longer than electing a leader takes, or noticing that all of Kafka is down


@dataclass
class _Input:
    """The state of one agent's input. Each time says since when that has been wrong without a break, if it is."""

    lag: Lag
    trouble: Callable[[], str | None]
    failing_since_ms: int | None = None
    behind_since_ms: int | None = None


class Health:
    """The health of Kafka and of each agent. Agents register from their own threads; the event loop does the rest."""

    def __init__(self, clock: Clock, metrics: Metrics, flush_ms: int) -> None:
        self._stalled_ms, self._behind_ms = STALLED_MS + flush_ms, _BEHIND_MS + flush_ms
        self._clock, self._metrics = clock, metrics
        self._progress_ms: dict[str, Callable[[], int]] = {}
        self._inputs: dict[str, _Input] = {}
        self._heartbeats: dict[str, Heartbeat] = {}
        self._awaited: dict[str, Callable[[], bool]] = {}
        self._kafka_heard_ms = self._kafka_up_since_ms = clock()
        self.kafka_up, self._outage_logged = True, False

    def watch(self, agent: str, progress_ms: Callable[[], int]) -> None:
        self._progress_ms[agent] = progress_ms

    def watch_input(self, agent: str, lag: Lag, trouble: Callable[[], str | None]) -> None:
        self._inputs[agent] = watched = _Input(lag, trouble)
        gauge = self._metrics.unreadable_seconds.labels(agent)
        gauge.set_function(lambda: self._since(watched.failing_since_ms) / 1000)

    @property
    def lags(self) -> list[Lag]:
        return [each.lag for each in list(self._inputs.values())]

    def review_inputs(self) -> None:
        """Logs each agent that can't read or stays behind. Call it every few seconds."""
        now_ms = self._clock()
        is_outage = not self.kafka_up or self._since(self._kafka_up_since_ms) < LASTING_MS  # which has its own line
        for agent, each in list(self._inputs.items()):
            cause, behind_ms = each.trouble(), each.lag.behind_ms
            each.failing_since_ms = (each.failing_since_ms or now_ms) if cause else None
            each.behind_since_ms = (each.behind_since_ms or now_ms) if behind_ms > self._behind_ms else None
            if not is_outage and self._since(each.failing_since_ms) > LASTING_MS:
                logger.warning("%s can't read: %s", agent, cause)
            if not is_outage and self._since(each.behind_since_ms) > LASTING_MS // 2:
                logger.warning("%s is %d s behind its input", agent, behind_ms // 1000)

    def heartbeat(self, name: str) -> Heartbeat:
        """The heartbeat by which an agent, or `KAFKA`, shows that it is alive during one long call."""
        return self._heartbeats.setdefault(name, Heartbeat(self._clock))

    def wait_for(self, what: str, done: Callable[[], bool]) -> None:
        """The worker is not ready until `done` says so."""
        self._awaited[what] = done

    def kafka_answered(self) -> None:
        if self._outage_logged:
            logger.info("Kafka answers again")
        if not self.kafka_up:
            self._kafka_up_since_ms = self._clock()
        self.kafka_up, self._outage_logged, self._kafka_heard_ms = True, False, self._clock()
        self._metrics.kafka_up.set(1)

    def kafka_failed(self, cause: str) -> None:
        if not self._outage_logged and self._clock() - self._kafka_heard_ms > _HICCUP_MS:
            logger.warning("Waiting: %s", cause, extra={"once": True})
            self._outage_logged = True
        self.kafka_up = False
        self._metrics.kafka_up.set(0)

    def faults(self) -> list[str]:
        """Why the worker should be restarted. It is empty while the worker is healthy."""
        return self._stalls() + self._read_failures(STALLED_MS)

    def reasons_not_ready(self) -> list[str]:
        outage = [] if self.kafka_up else ["Kafka can't be reached"]
        awaited = [f"waiting for {what}" for what, done in self._awaited.items() if not done()]
        return outage + awaited + self._stalls() + self._read_failures(LASTING_MS)

    def _stalls(self) -> list[str]:
        last_ms = {agent: progress_ms() for agent, progress_ms in dict(self._progress_ms).items()}
        stalls = []
        for name, time_ms in (last_ms | {KAFKA: self._kafka_heard_ms}).items():
            if (idle_ms := self._since(max(time_ms, self.heartbeat(name).progress_ms))) > self._stalled_ms:
                stalls.append(f"{name} has made no progress for {idle_ms // 1000} s")
        return stalls

    def _read_failures(self, longer_than_ms: int) -> list[str]:
        """The agents that can't read. The cause names topics and brokers, so the probes, which are open, omit it."""
        failures_ms = {agent: self._since(each.failing_since_ms) for agent, each in list(self._inputs.items())}
        lasting_ms = {agent: ms for agent, ms in failures_ms.items() if ms > longer_than_ms}
        return [f"{agent} has been unable to read for {ms // 1000} s" for agent, ms in lasting_ms.items()]

    def _since(self, time_ms: int | None) -> int:
        return 0 if time_ms is None else self._clock() - time_ms
