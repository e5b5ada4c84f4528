"""Keeps track of which open windows have changed, for their snapshots and their alerts."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

from ...sketches.space_saving.bulk import top_runs
from ..panes.ledger import BEFORE_ALL, RankingState
from ..panes.store import PaneStore
from ..panes.window_keys import held_keys
from ..wire.keys import PaneKey, WindowKey
from .arrivals import Arrivals
from .headroom import Headroom
from .turns import Turns


class OpenWindows:
    """One ranking's open windows in one partition, across flushes.

    A window is shown only once it has begun: the clock and some event have both reached its last step.
    """

    def __init__(self, store: PaneStore, state: RankingState, partitions: int, clock_ms: int, now_ms: int) -> None:
        self.state, self._store, self._name = state, store, state.definition.name
        self.turns, self.headroom = Turns(partitions, now_ms), Headroom()
        self._windows, self._alert = state.definition.windows, state.definition.alert
        self._clock_pane = self._windows.pane_at(clock_ms)
        self._refresh_from = WindowKey(BEFORE_ALL) if state.is_stale else None

    @property
    def is_stale(self) -> bool:
        return bool(self.turns or self.headroom or self._refresh_from)

    def note(self, arrivals: Arrivals, clock_ms: int, now_ms: int) -> None:
        """Takes what a flush has brought. Call it before that reaches the store."""
        if self._alert != self.state.definition.alert:
            self._alert, self.headroom, self.state.needs_refresh = self.state.definition.alert, Headroom(), True
        if self.state.needs_refresh:
            self._refresh_from, self.state.needs_refresh = WindowKey(BEFORE_ALL), False
        reached = self._advance_clock(clock_ms)
        if not (arrivals.panes or reached or self._refresh_from):
            return
        begun = self._begun_windows(arrivals.panes)
        events = [(key, pane.events) for key, pane in arrivals.panes.items()] + [(key, 0) for key in reached]
        self.turns.add(self._by_window(events, begun), now_ms)
        if self._alert:
            self.headroom.use(self._growth(arrivals, begun))
        if self._refresh_from:
            self._refresh(self._refresh_from, begun, now_ms)

    def discard(self, key: WindowKey) -> None:
        """Forgets a window and group that has closed."""
        self.turns.discard(key)
        self.headroom.discard(key)

    def still_open(self, keys: list[WindowKey]) -> list[WindowKey]:
        """Those of some keys that the watermark has not passed. The others get a closed snapshot anyway."""
        first_open = self.state.first_open
        for key in keys:
            if key.window < first_open:
                self.discard(key)
        return [key for key in keys if key.window >= first_open]

    def _advance_clock(self, clock_ms: int) -> list[PaneKey]:
        """Returns the panes whose events came ahead of their time, which the clock has now reached."""
        panes = range(self._clock_pane + 1, self._windows.pane_at(clock_ms) + 1)
        if not panes:
            return []
        self._clock_pane = panes[-1]
        return [PaneKey(*row) for row in self._store.pane_keys(self._name, panes)]

    def _begun_windows(self, arrived: Iterable[PaneKey]) -> range:
        stored = self._store.newest_pane(self._name, range(BEFORE_ALL, self._clock_pane + 1))
        panes = {key.pane for key in arrived} | {BEFORE_ALL if stored is None else stored}
        newest = max((pane for pane in panes if pane <= self._clock_pane), default=BEFORE_ALL)
        first_open = self.state.first_open
        return range(first_open, max(first_open, self._windows.windows_of(newest).start) + 1)

    def _by_window(self, events: list[tuple[PaneKey, int]], begun: range) -> dict[WindowKey, int]:
        windows_of = cache(lambda pane: _overlap(self._windows.windows_of(pane), begun))
        by_window: dict[WindowKey, int] = {}
        for key, count in events:
            for window in windows_of(key.pane):
                window_key = WindowKey(window, key.group)
                by_window[window_key] = by_window.get(window_key, 0) + count
        return by_window

    def _growth(self, arrivals: Arrivals, begun: range) -> Iterator[tuple[WindowKey, int, float]]:
        """Events ahead of the clock are judged too, in their first window, so that no timestamp hides a flood."""

        @cache
        def judged_windows(pane: int) -> range:
            held = self._windows.windows_of(pane)
            return _overlap(held, range(begun.start, max(begun.stop, held.start + 1)))

        runs = [pane.sketches for pane in arrivals.panes.values()]
        weights = top_runs(runs, self.state.definition.capacity, 0).totals
        for (key, pane), weight in zip(arrivals.panes.items(), weights, strict=True):
            for window in judged_windows(key.pane):
                yield WindowKey(window, key.group), pane.events, weight

    def _refresh(self, start: WindowKey, begun: range, now_ms: int) -> None:
        """Queues the open snapshots from here on, whether or not they have changed, as far as the queue has room."""
        room = max(0, self.turns.room)
        held = held_keys(
            self._store, self.state.definition, max(start, WindowKey(begun.start)), begun.stop, with_quiet=False
        )
        keys = list(islice(held, room + 1))
        self._refresh_from = keys.pop() if len(keys) > room else None
        self.turns.add(dict.fromkeys(keys, 0), now_ms)
        if self._alert:
            self.headroom.use((key, 0, 0) for key in keys)


def _overlap(left: range, right: range) -> range:
    return range(max(left.start, right.start), min(left.stop, right.stop))
