"""Which windows of which groups a flush has to publish."""

from collections import defaultdict
from collections.abc import Iterator

from ..panes.ledger import RankingState
from ..panes.store import ALL_NUMBERS, PaneStore
from ..panes.views import View, views
from .hot_panes import SKETCH_COST, HotPanes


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
        state, name, first_open = self._state, self._state.definition.name, self._state.first_open
        while (window := self._next_to_close(first_open)) < first_open:
            panes = range(self._windows.panes_of(window - 1).start, self._windows.panes_of(window).stop)
            groups = sorted(group for group in self._store.groups(name, panes) if (window, group) >= state.closed_below)
            for view in self._views(window, groups):
                if budget <= 0:
                    state.closed_below = (window, view.group)
                    return
                budget -= view.size + SKETCH_COST
                yield view
            state.closed_below = (window + 1, b"")
        state.closed_below = (first_open, b"")

    def open(self) -> Iterator[View]:
        """Changed open windows. A hopping window waits until events reach its last step."""
        if not self._changed_panes:
            return
        first_open, newest_pane = self._state.first_open, self._store.newest_pane(self._state.definition.name)
        last = max(first_open, self._windows.windows_of(newest_pane or 0).start)
        for window in sorted(self._changed_panes):
            if first_open <= window <= last:
                yield from self._views(window, sorted(self._changed_groups(window)))

    def _next_to_close(self, first_open: int) -> int:
        window = self._state.closed_below[0]
        if window >= first_open:
            return window
        later = range(self._windows.panes_of(window - 1).start, ALL_NUMBERS.stop)
        panes = self._store.panes(self._state.definition.name, later, limit=1)
        return max(window, self._windows.windows_of(panes[0]).start) if panes else first_open

    def _changed_groups(self, window: int) -> set[bytes]:
        return {group for pane in self._changed_panes.get(window, ()) for group in self._hot.changed[pane]}

    def _views(self, window: int, groups: list[bytes]) -> Iterator[View]:
        """Nothing for a window that has lost a pane to `history`: what is left would replace a true snapshot."""
        if groups and self._windows.panes_of(window).start >= self._state.floor_pane:
            yield from views(self._store, self._state, window, groups)
