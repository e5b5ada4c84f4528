"""Headroom is how much a group may grow before an alert could fire. Until then, merge need not look at its items."""

from collections.abc import Iterable

import msgspec

from ...sketches.space_saving.stored import total_of
from ..panes.rows import Pane
from ..wire.keys import WindowKey

_MOST_KNOWN = 200_000


class _Room(msgspec.Struct, gc=False):
    """An alert can fire only when both are used up."""

    weight: float
    events: float


class Headroom:
    """One ranking's open windows and groups in one partition. One whose headroom is unknown has none."""

    def __init__(self) -> None:
        self._known: dict[WindowKey, _Room] = {}
        self._due: dict[WindowKey, float] = {}  # with the weight that has come since it ran out

    def __len__(self) -> int:
        """How many are still to be judged."""
        return len(self._due)

    def use(self, growth: Iterable[tuple[WindowKey, Pane]]) -> None:
        """Takes some windows and groups, each with what it has gained."""
        known, due = self._known, self._due
        for key, gained in growth:
            weight = sum(map(total_of, gained.sketches))
            if room := known.get(key):
                room.weight -= weight
                room.events -= gained.events
                if room.weight > 0 or room.events > 0:
                    continue
            due[key] = due.get(key, 0) + weight

    def due(self) -> list[WindowKey]:
        """Those that have to be judged, the most grown first."""
        return sorted(self._due, key=self._due.__getitem__, reverse=True)

    def note(self, key: WindowKey, weight: float, events: float) -> None:
        """Takes the headroom of one that has been judged."""
        self._due.pop(key, None)
        if len(self._known) >= _MOST_KNOWN:
            self.forget()
        self._known[key] = _Room(weight, events)

    def discard(self, key: WindowKey) -> None:
        self._due.pop(key, None)
        self._known.pop(key, None)

    def forget(self) -> None:
        self._known.clear()
