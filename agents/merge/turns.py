"""Open snapshots take turns when there are many, so that their cost doesn't grow with the number of flushes."""

import heapq
from collections.abc import Iterable
from itertools import islice, takewhile

import msgspec

from ..panes.rows import Pane
from ..wire.keys import WindowKey
from .arrivals import group_limit

_FEW_GROUPS = 100  # in all partitions together; each flush publishes all that have changed
_WINDOWS_OF_FEW = 3  # how many open windows each of those may have
_SHORTEST_ROUND_MS, _LONGEST_ROUND_MS = 500, 21_000
_LONGEST_WAIT_MS = 24_000
_MOST_WAITING = 100_000
_BUSIEST = 4  # snapshots that may go out of turn in one flush
_STANDS_OUT = 4  # times the average change


class _Stale(msgspec.Struct, gc=False):
    since_ms: int
    events: int = 0


class Turns:
    """The queue of one ranking's open snapshots that are out of date, in one partition."""

    def __init__(self, partitions: int, now_ms: int) -> None:
        self._few = group_limit(_FEW_GROUPS, partitions, deviations=3)
        self._stale: dict[WindowKey, _Stale] = {}  # oldest first
        self._last_ms, self._turns = now_ms, 0.0

    def __len__(self) -> int:
        return len(self._stale)

    @property
    def room(self) -> int:
        """How many more may wait."""
        return _MOST_WAITING - len(self._stale)

    def add(self, growth: Iterable[tuple[WindowKey, Pane]], now_ms: int) -> bool:
        """Takes some windows and groups, each with what it has gained. Returns whether there was room for all."""
        stale, had_room = self._stale, True
        for key, gained in growth:
            if held := stale.get(key):
                held.events += gained.events
            elif len(stale) < _MOST_WAITING:
                stale[key] = _Stale(now_ms, gained.events)
            else:
                had_room = False
        return had_room

    def discard(self, key: WindowKey) -> None:
        self._stale.pop(key, None)

    def due(self, now_ms: int) -> list[WindowKey]:
        """Those whose turn has come, oldest first. They keep their places until they are discarded."""
        stale, elapsed_ms, self._last_ms = self._stale, abs(now_ms - self._last_ms), now_ms
        if len(stale) <= _WINDOWS_OF_FEW * self._few and len({key.group for key in stale}) <= self._few:
            return list(stale)
        # A round gives each one turn. It lengthens steeply with the crowd, so that more groups cost no more.
        round_ms = min(_LONGEST_ROUND_MS, _SHORTEST_ROUND_MS * (len(stale) / self._few) ** 3)
        turns, self._turns = divmod(self._turns + len(stale) * min(1, elapsed_ms / round_ms), 1)
        overdue = takewhile(lambda held: abs(now_ms - held.since_ms) >= _LONGEST_WAIT_MS, stale.values())
        oldest = islice(stale, max(int(turns), sum(1 for _ in overdue)))
        return list(dict.fromkeys([*oldest, *self._busiest()]))

    def _busiest(self) -> list[WindowKey]:
        events = [held.events for held in self._stale.values()]
        least = max(1, _STANDS_OUT * sum(events) / len(events))
        if max(events) < least:
            return []
        largest = heapq.nlargest(_BUSIEST, zip(events, self._stale, strict=True))
        return [key for count, key in largest if count >= least]
