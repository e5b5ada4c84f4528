"""Which windows of which groups a flush has to publish."""

import math
from collections import defaultdict
from collections.abc import Iterator

from ..panes.ledger import BEFORE_ALL, RankingState
from ..panes.store import ALL_NUMBERS, PaneStore
from ..panes.views import View, views
from .hot_panes import SKETCH_COST, HotPanes

_OPEN_IN_A_BACKLOG = 64  # snapshots of one ranking, in one flush of one partition


class Due:
    """One ranking's views for one flush. Take the amended, closing and open ones in this order."""

    def __init__(self, store: PaneStore, state: RankingState, hot: HotPanes) -> None:
        self._store, self._state, self._hot = store, state, hot
        self._windows = state.definition.windows
        self._changed_panes = defaultdict(list)  # by window
        for pane in hot.changed:
            for window in self._windows.windows_of(pane):
                self._changed_panes[window].append(pane)

    def amended(self) -> Iterator[View]:
        """Closed windows that late events changed, and the quiet window after a group that they brought in."""
        closed_below = self._state.closed_below
        brought_in = defaultdict(set)
        for pane, groups in self._hot.added.items():
            brought_in[self._windows.windows_of(pane).stop].update(groups)
        for window in sorted(self._changed_panes.keys() | brought_in.keys()):
            if window > closed_below[0]:
                return
            changed = self._changed_groups(window)
            groups = sorted(group for group in changed | brought_in[window] if (window, group) < closed_below)
            yield from (view for view in self._views(window, groups) if view.group in changed or not view.sketches)

    def closing(self, budget: int) -> Iterator[View]:
        """Windows that the watermark has passed, for the groups in them or in the window before.

        It stops when the budget is spent, so that the transaction ends in time. The next flush goes on from there.
        """
        state, first_open = self._state, self._state.first_open
        for view in self._walk(state.closed_below, first_open, lookback=1):
            if budget <= 0:
                state.closed_below = (view.window, view.group)
                return
            budget -= view.size + SKETCH_COST
            yield view
        state.closed_below = (first_open, b"")

    def open(self, budget: int, *, backlog: bool) -> Iterator[View]:
        """Changed open windows. A hopping window waits until events reach its last step.

        In a backlog most of them would change again at once. So where there are many, all take turns, unless an alert
        depends on them.
        """
        state = self._state
        if not self._changed_panes and not state.stale_from:
            return
        newest_pane, first_open = self._store.newest_pane(state.definition.name), state.first_open
        stop = max(first_open, self._windows.windows_of(newest_pane or 0).start) + 1
        changed = {
            window: self._changed_groups(window) for window in self._changed_panes if first_open <= window < stop
        }
        if backlog and sum(map(len, changed.values())) > _OPEN_IN_A_BACKLOG and not state.definition.alert:
            state.stale_again = state.stale_from is not None
            state.stale_from, changed = state.stale_from or (BEFORE_ALL, b""), {}
        for window in sorted(changed):
            yield from self._views(window, sorted(changed[window]))
        if state.stale_from:
            stale = self._walk(max(state.stale_from, (first_open, b"")), stop, lookback=0)
            stale = (view for view in stale if view.group not in changed.get(view.window, ()))
            yield from self._refreshed(stale, budget, _OPEN_IN_A_BACKLOG if backlog else math.inf)

    def _refreshed(self, stale: Iterator[View], budget: int, most: float) -> Iterator[View]:
        state = self._state
        for count, view in enumerate(stale):
            if budget <= 0 or count >= most:
                state.stale_from = (view.window, view.group)
                return
            budget -= view.size + SKETCH_COST
            yield view
        state.stale_from, state.stale_again = (BEFORE_ALL, b"") if state.stale_again else None, False

    def _walk(self, start: tuple[int, bytes], stop: int, lookback: int) -> Iterator[View]:
        """From a window and group on, each window below `stop`, for the groups in it or so many windows before."""
        windows, name, window = self._windows, self._state.definition.name, start[0]
        while window < stop:
            panes = range(windows.panes_of(window - lookback).start, windows.panes_of(window).stop)
            if groups := self._store.groups(name, panes):
                yield from self._views(window, sorted(group for group in groups if (window, group) >= start))
                window += 1
            else:
                later = self._store.panes(name, range(panes.stop, ALL_NUMBERS.stop), limit=1)
                window = windows.windows_of(later[0]).start if later else stop

    def _changed_groups(self, window: int) -> set[bytes]:
        return {group for pane in self._changed_panes.get(window, ()) for group in self._hot.changed[pane]}

    def _views(self, window: int, groups: list[bytes]) -> Iterator[View]:
        """Nothing for a window that has lost a pane to `history`: what is left would replace a true snapshot."""
        if groups and self._windows.panes_of(window).start >= self._state.floor_pane:
            yield from views(self._store, self._state, window, groups)
