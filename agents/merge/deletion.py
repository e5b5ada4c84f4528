"""Taking panes away: those that have left `history`, and all of a ranking that is reset. A flush takes only so many."""

from collections.abc import Generator, Iterator

from ..panes import prefixes
from ..panes.ledger import RankingState
from ..panes.rows import Kind
from ..panes.store import ALL_NUMBERS
from ..panes.views import edges_of, group_fields
from ..wire.records import Record
from .alerts import Alerts
from .output import Output

_ROWS_AT_ONCE = 4000


def expire(output: Output, state: RankingState, clock_ms: int) -> Iterator[Record]:
    """Deletes the panes last written over `history` ago, once their windows and the next one have closed."""
    store, name, windows = output.store, state.definition.name, state.definition.windows
    below = windows.panes_of(state.closed_below.window - 1).start
    changes = []
    for pane in store.panes_written_before(name, clock_ms - state.definition.history_ms, _ROWS_AT_ONCE, below):
        if len(changes) >= _ROWS_AT_ONCE:
            break
        state.floor_pane = max(state.floor_pane, pane + 1)
        changes += store.deletions(Kind.PANE, name, range(pane, pane + 1))
        changes += store.deletions(Kind.FULL, name, range(pane, pane + 1))
    if changes:
        never_again = range(ALL_NUMBERS.start, windows.windows_of(state.floor_pane - 1).stop)
        yield from output.write(changes + store.deletions(Kind.PARTS, name, never_again))


def erase(output: Output, state: RankingState) -> Generator[Record, None, bool]:
    """Deletes panes with their snapshots, and resolves alerts. Returns whether the ranking is gone."""
    store, definition, windows = output.store, state.definition, state.definition.windows
    most = _ROWS_AT_ONCE // len(windows.panes_of(0))
    panes = store.deletions(Kind.PANE, definition.name, ALL_NUMBERS, most)
    published = {
        (window, pane.key.group)
        for pane in panes
        for held in [windows.windows_of(pane.key.number)]
        for window in range(held.start, held.stop + (not windows.endless))
    }
    edges = edges_of(windows, {window for window, _ in published})
    for window, group in sorted(published):
        group_and_start = (group_fields(definition, group), edges[window][0])
        yield from output.snapshot_values(state, window, group, group_and_start, [None])
    yield from output.write(panes)
    if len(panes) == most:
        return False
    for firing in store.deletions(Kind.FIRING, definition.name, ALL_NUMBERS):
        yield from Alerts(output, state).resolve_all(firing.key.group)
    prefixes.drop_before(store, definition.name)
    for kind in (Kind.FULL, Kind.PARTS, Kind.DELTA):
        yield from output.write(store.deletions(kind, definition.name, ALL_NUMBERS))
    return True
