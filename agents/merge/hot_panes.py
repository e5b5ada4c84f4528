"""The panes of one ranking that are changing: read from the store, merged with partials, and written back."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property

import msgspec

from ...sketches.space_saving.bulk import merge_runs
from ..panes.ledger import BEFORE_ALL, RankingState
from ..panes.rows import Change, Key, Kind, events_of, pane_value, sketch_of
from ..panes.store import PaneStore
from ..panes.views import batches
from ..wire.keys import OVERFLOW_GROUP, PaneKey, WindowKey
from ..wire.messages import Partial

SKETCH_COST = 2000  # handling a sketch at all takes about as long as merging this many bytes


class _Hot(msgspec.Struct, gc=False):
    key: PaneKey
    sketches: list[bytes]
    events: int = 0
    size: int = 0
    old_size: int = 0


def group_limit(max_groups: int, partitions: int) -> int:
    """One partition's share of the groups, with a margin for uneven hashing so that `max_groups` do fit."""
    share = max_groups / partitions
    return min(max_groups, math.ceil(share + 6 * math.sqrt(share) + 8))


class HotPanes:
    def __init__(self, store: PaneStore, state: RankingState, partitions: int) -> None:
        self._store, self._state, self._name = store, state, state.definition.name
        self._limit = group_limit(state.definition.max_groups, partitions)
        self._hot: dict[PaneKey, _Hot] = {}
        self._overflow: dict[int, _Hot] = {}
        self._room: dict[int, int] = {}
        self._filled: set[int] = set()
        self._to_publish: set[WindowKey] = set()
        self._clock_ms = 0
        self.added: list[PaneKey] = []  # each pane with a group that is new to it
        self.late_events = self.expired_events = self.overflow_events = 0

    @property
    def changed(self) -> Collection[PaneKey]:
        """Each pane and group."""
        return self._hot.keys()

    def add(self, partial: Partial) -> int:
        """Returns what merging and publishing it will cost, in bytes, beyond its own size."""
        windows, floor, cost = self._state.definition.windows, self._state.floor_pane, 0
        self._clock_ms = max(self._clock_ms, partial.clock_ms)
        late_below = BEFORE_ALL if partial.forwarded else windows.panes_of(self._state.closed_below.window - 1).stop
        keys, newest = list(map(PaneKey, partial.panes, partial.groups)), self._newest_pane
        cold = [key for key in keys if floor <= key.pane <= newest and key not in self._hot]
        stored = dict(zip(cold, self._store.values(self._name, cold), strict=True))
        for key, events, sketch in zip(keys, partial.events, partial.sketches, strict=True):
            if key.pane < floor:
                self.expired_events += events
                continue
            cost += SKETCH_COST // 8
            if not (hot := self._hot.get(key)):
                hot = self._begin(key, stored.get(key))
                merges = self._merges_to_publish(*key) if windows.hopping else 1
                cost += (max(hot.old_size, len(sketch)) + SKETCH_COST) * merges
            hot.events += events
            hot.sketches.append(sketch)
            hot.size += len(sketch)
            if key.pane < late_below:
                self.late_events += events
        return cost

    def changes(self) -> Iterator[list[Change]]:
        """In batches, each of which frees the sketches that it was made of. So call it once."""
        for batch in batches(self._hot.values()):
            merged = merge_runs([hot.sketches for hot in batch], self._state.definition.capacity)
            changes = []
            for hot, sketch in zip(batch, merged, strict=True):
                value = pane_value(self._clock_ms, hot.events, sketch)
                changes.append(Change(Key(Kind.PANE, self._name, *hot.key), value, hot.old_size))
                hot.sketches.clear()
            yield changes
        if self._filled:
            yield [Change(Key(Kind.FULL, self._name, pane), b"\x01") for pane in self._filled]

    def overflow(self, resets: int = 0) -> Partial | None:
        """The groups that found no room, as one. It belongs to whichever partition holds the overflow group."""
        if not self._overflow:
            return None
        definition, hots = self._state.definition, self._overflow.values()
        events = [hot.events for hot in hots]
        self.overflow_events = sum(events)
        sketches = merge_runs([hot.sketches for hot in hots], definition.capacity)
        return Partial(
            definition,
            self._clock_ms,
            list(self._overflow),
            [OVERFLOW_GROUP] * len(events),
            events,
            sketches,
            forwarded=True,
            resets=resets,
        )

    def _merges_to_publish(self, pane: int, group: bytes) -> int:
        """A late event in hopping windows has all the panes of all its windows merged again."""
        windows = self._state.definition.windows
        held = windows.windows_of(pane)
        last = max(windows.windows_of(max(pane, self._newest_pane)).start, self._state.closed_below.window)
        begun = range(held.start, min(held.stop, last + 1))
        before = len(self._to_publish)
        self._to_publish.update(WindowKey(window, group) for window in begun)
        return 1 + (len(self._to_publish) - before) * len(windows.panes_of(0))

    @cached_property
    def _newest_pane(self) -> int:
        newest = self._store.newest_pane(self._name)
        return BEFORE_ALL if newest is None else newest

    def _begin(self, key: PaneKey, stored: bytes | None) -> _Hot:
        if stored:
            hot = _Hot(key, [sketch_of(stored)], events_of(stored), len(stored), len(stored))
        elif self._admit(*key):
            hot = _Hot(key, [])
            self.added.append(key)
        else:
            return self._overflow.setdefault(key.pane, _Hot(PaneKey(key.pane, OVERFLOW_GROUP), []))
        self._hot[key] = hot
        return hot

    def _admit(self, pane: int, group: bytes) -> bool:
        """A pane that has turned a group away takes no new one again, so each group it holds is whole."""
        if not self._state.definition.group_names or group == OVERFLOW_GROUP:
            return True
        if pane not in self._room:
            full = self._store.get(Key(Kind.FULL, self._name, pane))
            held = 0 if full else self._store.count(Kind.PANE, self._name, range(pane, pane + 1))
            self._room[pane] = -1 if full else max(0, self._limit - held)
        self._room[pane] -= 1
        if self._room[pane] == -1:
            self._filled.add(pane)
        return self._room[pane] >= 0
