"""How far an agent is behind its input, in records and in seconds.

While an agent keeps up, its blocks tell where the logs end. Otherwise the ends are asked for apart from fetching, so
the lag also grows for an agent that can't read or is stuck.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from ..metrics.catalogue import Metrics
from ..wire.blocks import Block, Partition

_MOST_SAMPLES = 128
_KEEPING_UP_MS = 2000
_FRESH_BLOCKS_MS = 4000  # the blocks of an agent that is further behind may have been fetched long ago


class Lag:
    """The agent tells it what is done, and another thread tells it where the logs end."""

    def __init__(self, agent: str, clock: Callable[[], int], metrics: Metrics) -> None:
        self._agent, self._clock, self._metrics = agent, clock, metrics
        self._lock = threading.Lock()
        self._done: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}
        self._heard_ms: dict[Partition, int] = {}  # when a block last told the end
        self._records: dict[Partition, int] = {}  # what the gauges show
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

    @property
    def needs_samples(self) -> bool:
        return self.behind_ms > _KEEPING_UP_MS

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        """Starts over with these partitions, which are done up to these offsets."""
        with self._lock:
            for partition in self._done:
                self._metrics.lag.remove(self._agent, *partition)
            if not self._done:
                self._caught_up_ms = self._clock()
            self._done, self._ends, self._samples = dict(offsets), {}, []
            self._heard_ms, self._records = dict.fromkeys(offsets, 0), dict.fromkeys(offsets, 0)
            for partition in offsets:
                gauge = self._metrics.lag.labels(self._agent, *partition)
                gauge.set_function(partial(self._records.__getitem__, partition))

    def note_done(self, offsets: Mapping[Partition, int]) -> None:
        with self._lock:
            self._done.update(offsets)
            self._drop_reached_samples()
            self._show(offsets)
            if self._done and self.behind_ms <= _FRESH_BLOCKS_MS and not any(self._records.values()):
                self._caught_up_ms = max(self._caught_up_ms, min(self._heard_ms.values()))

    def note_read(self, blocks: Iterable[Block]) -> None:
        """Takes the ends that came with these blocks. They show with the next commit."""
        now_ms = self._clock()
        with self._lock:
            for block in blocks:
                self._ends[block.partition] = max(block.end_offset, self._ends.get(block.partition, 0))
                self._heard_ms[block.partition] = now_ms

    def note_sample(self, ends: Mapping[Partition, int], asked_ms: int) -> None:
        """Takes the ends of the logs at one moment. If one of ours is not among them, the moment proves nothing."""
        with self._lock:
            ours = {partition: ends[partition] for partition in self._done if partition in ends}
            self._ends |= {partition: max(end, self._ends.get(partition, 0)) for partition, end in ours.items()}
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
            self._caught_up_ms = max(self._caught_up_ms, self._samples.pop(0)[0])

    def _show(self, partitions: Mapping[Partition, int]) -> None:
        for partition in partitions:
            self._records[partition] = max(0, self._ends.get(partition, 0) - self._done[partition])
