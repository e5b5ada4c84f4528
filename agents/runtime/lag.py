"""How far an agent is behind its input, in records and in seconds.

The ends of the logs are asked for apart from fetching, so the lag also grows for an agent that can't read or is stuck.
"""

import threading
from collections.abc import Callable, Mapping

from ..metrics.catalogue import Metrics
from ..wire.blocks import Partition

_MOST_SAMPLES = 128


class Lag:
    """The agent tells it what is done, and another thread tells it where the logs end."""

    def __init__(self, agent: str, clock: Callable[[], int], metrics: Metrics) -> None:
        self._agent, self._clock, self._metrics = agent, clock, metrics
        self._lock = threading.Lock()
        self._done: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}
        self._samples: list[tuple[int, Mapping[Partition, int]]] = []  # each time with the ends then, oldest first
        self._caught_up_ms = clock()
        metrics.lag_seconds.labels(agent).set_function(lambda: self.behind_ms / 1000)

    @property
    def partitions(self) -> list[Partition]:
        with self._lock:
            return list(self._done)

    @property
    def behind_ms(self) -> int:
        """The time since the latest moment whose input is all done. An agent that owns nothing is never behind."""
        return max(0, self._clock() - self._caught_up_ms) if self._done else 0

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        """Starts over with these partitions, which are done up to these offsets."""
        with self._lock:
            for partition in self._done:
                self._metrics.lag.remove(self._agent, *partition)
            if not self._done:
                self._caught_up_ms = self._clock()
            self._done, self._ends, self._samples = dict(offsets), {}, []
            self._show(offsets)

    def note_done(self, offsets: Mapping[Partition, int]) -> None:
        with self._lock:
            self._done.update(offsets)
            self._drop_reached_samples()
            self._show(offsets)

    def note_end(self, partition: Partition, end_offset: int) -> None:
        """Takes the end that came with a block. It shows with the next commit."""
        self._ends[partition] = max(end_offset, self._ends.get(partition, 0))

    def note_sample(self, ends: Mapping[Partition, int], asked_ms: int) -> None:
        """Takes the ends of the logs at one moment. If one of ours is not among them, the moment proves nothing."""
        with self._lock:
            ours = {partition: ends[partition] for partition in self._done if partition in ends}
            for partition, end_offset in ours.items():
                self.note_end(partition, end_offset)
            self._show(ours)
            if len(ours) == len(self._done):
                self._samples = self._samples[::2] if len(self._samples) >= _MOST_SAMPLES else self._samples
                self._samples.append((asked_ms, ours))
                self._drop_reached_samples()

    def close(self) -> None:
        self.assign({})
        self._metrics.lag_seconds.remove(self._agent)

    def _drop_reached_samples(self) -> None:
        while self._samples and all(self._done[key] >= end for key, end in self._samples[0][1].items()):
            self._caught_up_ms, _ = self._samples.pop(0)

    def _show(self, partitions: Mapping[Partition, int]) -> None:
        for partition in partitions:
            records = self._ends.get(partition, 0) - self._done[partition]
            self._metrics.lag.labels(self._agent, *partition).set(max(0, records))
