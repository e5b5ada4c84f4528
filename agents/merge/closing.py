"""The closed windows that a flush publishes: those that the watermark has passed, and those that late events amend."""

from collections.abc import Iterable, Iterator

from ..panes.ledger import RankingState
from ..panes.store import PaneStore
from ..panes.views import View, views
from ..panes.window_keys import held_keys, keys_from
from ..wire.keys import WindowKey
from .arrivals import Arrivals
from .budget import Budget


def amended_views(store: PaneStore, state: RankingState, arrivals: Arrivals) -> Iterator[View]:
    """Closed windows that late events changed, and the quiet window after a group that they brought in."""
    if not arrivals.late:
        return iter(())
    windows, changed, quiet = state.definition.windows, set(), set()
    for key in arrivals.late:
        held = windows.windows_of(key.pane)
        changed.update(WindowKey(window, key.group) for window in held)
        if not arrivals.panes[key].row_size:
            quiet.add(WindowKey(held.stop, key.group))
    keys = sorted(key for key in changed | quiet if key < state.closed_below)
    return (view for view in _whole_views(store, state, keys) if view.key in changed or not view.sketches)


def closing_views(store: PaneStore, state: RankingState, budget: Budget) -> Iterator[View]:
    """Windows that the watermark has passed, for the groups in them or in the window before.

    It stops when the budget is spent, so that the transaction ends in time. The next flush goes on from there.
    """
    if state.closed_below.window >= (first_open := state.first_open):
        return
    keys = held_keys(store, state.definition, state.closed_below, first_open, with_quiet=True)
    is_spent = False
    for view in budget.charged(_whole_views(store, state, keys)):
        if is_spent:
            state.closed_below = view.key
            return
        is_spent = not budget.left
        yield view
    state.closed_below = WindowKey(first_open)


def _whole_views(store: PaneStore, state: RankingState, keys: Iterable[WindowKey]) -> Iterator[View]:
    """Leaves out a window that has lost a pane to `history`: what is left of it would replace a true snapshot."""
    first_whole = WindowKey(state.definition.windows.windows_of(state.floor_pane - 1).stop)
    return views(store, state, keys_from(first_whole, keys))
