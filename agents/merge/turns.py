"""Open snapshots take turns when there are many, so that their cost doesn't grow with the number of flushes."""

import heapq
from collections.abc import Iterable
from itertools import islice

import msgspec

from ..panes.rows import Pane
from ..wire.keys import WindowKey
from .arrivals import group_limit

_FEW_GROUPS = 100  # in all partitions together; each flush publishes all that have changed
_WINDOWS_OF_FEW = 3  # how many open windows each of those may have
_SHORTEST_ROUND_MS, _LONGEST_ROUND_MS = 500, 21_000
_LONGEST_WAIT_MS = 24_000
_MOST_WAITING = 50_000
_BUSIEST = 4  # snapshots that may go out of turn in one flush
_STANDS_OUT = 4  # times the average change


class _Waiting(msgspec.Struct, gc=False):
    since_ms: int
    events: int = 0


class Turns:
    """The queue of one ranking's open snapshots that are out of date, in one partition."""

    def __init__(self, partitions: int, now_ms: int) -> None:
        self._few = group_limit(_FEW_GROUPS, partitions, deviations=3)
        self._waiting: dict[WindowKey, _Waiting] = {}  # oldest first
        self._last_ms, self._turns = now_ms, 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def room(self) -> int:
        """How many more may wait. Any beyond that are due at once."""
        return _MOST_WAITING - len(self._waiting)

    def add(self, growth: Iterable[tuple[WindowKey, Pane]], now_ms: int) -> None:
        """Takes some windows and groups, each with what it has gained."""
        waiting = self._waiting
        for key, gained in growth:
            if held := waiting.get(key):
                held.events += gained.events
            else:
                waiting[key] = _Waiting(now_ms, gained.events)

    def discard(self, key: WindowKey) -> None:
        self._waiting.pop(key, None)

    def due(self, now_ms: int) -> list[WindowKey]:
        """Those whose turn has come, in order. They keep their places until they are discarded."""
        waiting, elapsed_ms, self._last_ms = self._waiting, abs(now_ms - self._last_ms), now_ms
        if len(waiting) <= _WINDOWS_OF_FEW * self._few and len({key.group for key in waiting}) <= self._few:
            return sorted(waiting)
        # A round gives each one turn. It lengthens steeply with the crowd, so that more groups cost no more.
        round_ms = min(_LONGEST_ROUND_MS, _SHORTEST_ROUND_MS * (len(waiting) / self._few) ** 3)
        turns, self._turns = divmod(self._turns + len(waiting) * min(1, elapsed_ms / round_ms), 1)
        due = set(islice(waiting, max(int(turns), -self.room)))
        for key, held in waiting.items():
            if abs(now_ms - held.since_ms) < _LONGEST_WAIT_MS:
                break
            due.add(key)
        return sorted(due.union(self._busiest()))

    def _busiest(self) -> list[WindowKey]:
        events = [held.events for held in self._waiting.values()]
        least = max(1, _STANDS_OUT * sum(events) / len(events))
        if max(events) < least:
            return []
        largest = heapq.nlargest(_BUSIEST, zip(events, self._waiting, strict=True))
        return [key for count, key in largest if count >= least]
