"""The sketches that one flush takes for one ranking, sorted by pane and group, less those that find no room."""

import math
from functools import cached_property

from ...sketches.space_saving.bulk import merge_runs
from ..panes.ledger import BEFORE_ALL, RankingState
from ..panes.rows import Change, Key, Kind, Pane
from ..panes.store import PaneStore
from ..wire.keys import OVERFLOW_GROUP, PaneKey, WindowKey
from ..wire.messages import Partial
from .budget import READ_COST, ROW_COST, SKETCH_COST

_COUNTER_BYTES = 48  # about what a counter takes in a full sketch, with its share of the filter


def group_limit(groups: int, partitions: int, deviations: int = 6) -> int:
    """One partition's share of so many groups, with a margin for uneven hashing so that all of them do fit."""
    share = groups / partitions
    return min(groups, math.ceil(share + deviations * math.sqrt(share) + 8))


class Arrivals:
    """Gathers partials. It admits new groups as far as `max_groups` allows, and tells what each partial will cost."""

    def __init__(self, store: PaneStore, state: RankingState, partitions: int) -> None:
        self._store, self._state, self._name = store, state, state.definition.name
        self._limit = group_limit(state.definition.max_groups, partitions)
        self._overflow: dict[int, Pane] = {}
        self._room: dict[int, int] = {}  # by pane, for how many more groups
        self._filled: set[int] = set()
        self._amended: set[WindowKey] = set()
        self.panes: dict[PaneKey, Pane] = {}
        self.late: list[PaneKey] = []  # those of `panes` that are in a window whose closing has begun
        self.late_events = self.expired_events = self.overflow_events = 0

    def affordable(self, partial: Partial, start: int, cost: float) -> int:
        """How many sketches from `start` on surely cost no more than this, or else 1."""
        panes, late_below = len(self._state.definition.windows.panes_of(0)), self._first_pane_not_closing
        pane_cost = _COUNTER_BYTES * self._state.definition.capacity
        most = 1 + int(cost // (ROW_COST + pane_cost + READ_COST * panes))
        if partial.panes and partial.panes[start] < late_below:  # then all of its windows are published again
            return 1 + int(cost // ((ROW_COST + pane_cost * panes) * panes))
        return next((at for at, pane in enumerate(partial.panes[start : start + most]) if pane < late_below), most)

    def add(self, partial: Partial) -> int:
        """Returns what writing and publishing it will cost, beyond its own size."""
        state, panes = self._state, self.panes
        late_below = state.definition.windows.panes_of(state.closed_below.window - 1).stop
        late_below = BEFORE_ALL if partial.forwarded else late_below
        keys, floor = list(map(PaneKey, partial.panes, partial.groups)), state.floor_pane
        cost = SKETCH_COST * len(keys) + self._begin([key for key in keys if key.pane >= floor and key not in panes])
        for key, events, sketch in zip(keys, partial.events, partial.sketches, strict=True):
            if key.pane < floor:
                self.expired_events += events
                continue
            pane = panes.get(key) or self._overflow[key.pane]
            pane.sketches.append(sketch)
            pane.events += events
            pane.size += len(sketch)
            if key.pane < late_below:
                self.late_events += events
        return cost

    def full_marks(self) -> list[Change]:
        """The rows that say which panes have just turned their first group away."""
        return [Change(Key(Kind.FULL, self._name, pane), b"\x01") for pane in self._filled]

    def overflow(self, clock_ms: int, resets: int = 0) -> Partial | None:
        """The groups that found no room, as one. It belongs to whichever partition holds the overflow group."""
        if not self._overflow:
            return None
        definition, panes = self._state.definition, self._overflow.values()
        events = [pane.events for pane in panes]
        self.overflow_events = sum(events)
        sketches = merge_runs([pane.sketches for pane in panes], definition.capacity)
        groups = [OVERFLOW_GROUP] * len(events)
        return Partial(definition, clock_ms, list(self._overflow), groups, events, sketches, True, resets)

    def _begin(self, keys: list[PaneKey]) -> int:
        """Makes room for panes that this flush has not met yet. Returns the cost of those that are new or late."""
        pending, cost, late_below = self._store.tail(self._name).pending, 0, self._first_pane_not_closing
        tails = list(map(pending.get, keys))
        cold = [key for key, tail in zip(keys, tails, strict=True) if not tail and key.pane <= self._newest_pane]
        heads, windows = self._store.heads(self._name, cold), self._state.definition.windows
        if windows.hopping:  # an older pane changes several open windows
            most = len(windows.panes_of(0))
            cost += READ_COST * sum(min(most, max(0, self._newest_pane - key.pane)) for key in keys)
        for key, tail in zip(keys, tails, strict=True):
            if tail:
                row_size = tail.row_size
            elif head := heads.get(key):
                row_size = head.size
            elif self._admit(key):
                row_size, cost = 0, cost + ROW_COST
            else:
                self._overflow.setdefault(key.pane, Pane([]))
                continue
            self.panes[key] = Pane([], 0, 0, row_size)
            if key.pane < late_below:
                self.late.append(key)
                cost += self._cost_of_amending(key, row_size)
        return cost

    def _cost_of_amending(self, late: PaneKey, row_size: int) -> int:
        """Each closed window that holds a late pane is published again, unless another has amended it already."""
        windows, before = self._state.definition.windows, len(self._amended)
        held = windows.windows_of(late.pane)
        closed = range(held.start, min(held.stop, self._state.closed_below.window + 1))
        self._amended.update(WindowKey(window, late.group) for window in closed)
        return (len(self._amended) - before) * (ROW_COST + (READ_COST + row_size) * len(windows.panes_of(0)))

    @cached_property
    def _first_pane_not_closing(self) -> int:
        closed_below = self._state.closed_below
        return self._state.definition.windows.panes_of(closed_below.window - (not closed_below.group)).stop

    @cached_property
    def _newest_pane(self) -> int:
        newest = self._store.newest_pane(self._name)
        return BEFORE_ALL if newest is None else newest

    def _admit(self, key: PaneKey) -> bool:
        """A pane that has turned a group away takes no new one again, so each group that it holds is whole."""
        if not self._state.definition.group_names or key.group == OVERFLOW_GROUP:
            return True
        if (pane := key.pane) not in self._room:
            full = self._store.get(Key(Kind.FULL, self._name, pane))
            held = 0 if full else self._store.count(Kind.PANE, self._name, range(pane, pane + 1))
            self._room[pane] = -1 if full else max(0, self._limit - held)
        self._room[pane] -= 1
        if self._room[pane] == -1:
            self._filled.add(pane)
        return self._room[pane] >= 0
