"""Which windows of which groups a flush has to publish."""

import math
from collections.abc import Iterable, Iterator

from ..panes.ledger import BEFORE_ALL, RankingState
from ..panes.store import PaneStore
from ..panes.views import View, views
from ..panes.window_keys import held_keys, keys_from
from ..wire.keys import WindowKey
from .hot_panes import SKETCH_COST, HotPanes

_OPEN_IN_A_BACKLOG = 64  # snapshots of one ranking, in one flush of one partition


class Due:
    """One ranking's views for one flush. Take the amended, closing and open ones in this order."""

    def __init__(self, store: PaneStore, state: RankingState, hot: HotPanes) -> None:
        self._store, self._state, self._hot = store, state, hot
        self._windows = state.definition.windows
        self.view_cost = SKETCH_COST + SKETCH_COST // 4 * (len(self._windows.panes_of(0)) - 1)  # beside its size

    def amended(self) -> Iterator[View]:
        """Closed windows that late events changed, and the quiet window after a group that they brought in."""
        closed_below, windows = self._state.closed_below, self._windows
        changed = {key for key in self._changed(range(BEFORE_ALL, closed_below.window + 1)) if key < closed_below}
        late_below = windows.panes_of(closed_below.window).start
        quiet = {
            WindowKey(windows.windows_of(pane).stop, group) for pane, group in self._hot.added if pane < late_below
        }
        keys = sorted(changed | {key for key in quiet if key < closed_below})
        yield from (view for view in self._views(keys) if view.key in changed or not view.sketches)

    def closing(self, budget: int) -> Iterator[View]:
        """Windows that the watermark has passed, for the groups in them or in the window before.

        It stops when the budget is spent, so that the transaction ends in time. The next flush goes on from there.
        """
        state, first_open = self._state, self._state.first_open
        keys = held_keys(self._store, state.definition, state.closed_below, first_open, with_quiet=True)
        for view in self._views(keys):
            if budget <= 0:
                state.closed_below = view.key
                return
            budget -= view.size + self.view_cost
            yield view
        state.closed_below = WindowKey(first_open)

    def open(self, budget: int, *, backlog: bool) -> Iterator[View]:
        """Changed open windows. A hopping window waits until events reach its last step.

        In a backlog most of them would change again at once. So where there are many, all take turns, unless an alert
        depends on them.
        """
        state = self._state
        if not self._hot.changed and not state.stale_from:
            return
        newest_pane, first_open = self._store.newest_pane(state.definition.name), state.first_open
        stop = max(first_open, self._windows.windows_of(newest_pane or 0).start) + 1
        changed: set[WindowKey] = set()
        for key in self._changed(range(first_open, stop)):
            changed.add(key)
            if backlog and len(changed) > _OPEN_IN_A_BACKLOG and not state.definition.alert:
                state.refresh_open_snapshots()
                changed = set()
                break
        yield from self._views(sorted(changed))
        if state.stale_from:
            start = max(state.stale_from, WindowKey(first_open))
            stale = held_keys(self._store, state.definition, start, stop, with_quiet=False)
            stale = self._views(key for key in stale if key not in changed)
            yield from self._refreshed(stale, budget, _OPEN_IN_A_BACKLOG if backlog else math.inf)

    def _refreshed(self, stale: Iterator[View], budget: int, most: float) -> Iterator[View]:
        state = self._state
        for count, view in enumerate(stale):
            if budget <= 0 or count >= most:
                state.stale_from = view.key
                return
            budget -= view.size + self.view_cost
            yield view
        state.stale_from, state.stale_again = WindowKey(BEFORE_ALL) if state.stale_again else None, False

    def _changed(self, wanted: range) -> Iterator[WindowKey]:
        """In these windows, some more than once."""
        panes = range(self._windows.panes_of(wanted.start).start, self._windows.panes_of(wanted.stop - 1).stop)
        for pane, group in self._hot.changed:
            if pane in panes:
                yield from (WindowKey(window, group) for window in self._windows.windows_of(pane) if window in wanted)

    def _views(self, keys: Iterable[WindowKey]) -> Iterator[View]:
        """Nothing for a window that has lost a pane to `history`: what is left would replace a true snapshot."""
        first_whole = WindowKey(self._windows.windows_of(self._state.floor_pane - 1).stop)
        return views(self._store, self._state, keys_from(first_whole, keys))
