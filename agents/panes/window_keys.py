"""Lists the groups that each window holds, at a cost in proportion to how many of them are taken."""

from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, groupby
from operator import itemgetter

from ..wire.definition import Definition
from ..wire.keys import WindowKey
from .store import ALL_NUMBERS, PaneStore


def held_keys(
    store: PaneStore, definition: Definition, start: WindowKey, stop: int, *, with_quiet: bool
) -> Iterator[WindowKey]:
    """Each window below `stop` with each of its groups, in order, from `start` on.

    `with_quiet` adds the groups that have gone quiet: those that only the window before holds.
    """
    if start.window >= stop:
        return iter(())
    if definition.windows.hopping:
        return _window_by_window(store, definition, start, stop, with_quiet)
    if start.group:  # `_tumbling` would list the window's earlier groups again
        after = WindowKey(start.window + 1)
        rest = _window_by_window(store, definition, start, after.window, with_quiet)
        return chain(rest, held_keys(store, definition, after, stop, with_quiet=with_quiet))
    return keys_from(start, _tumbling(store, definition.name, range(start.window - with_quiet, stop), with_quiet))


def keys_from(first: WindowKey, keys: Iterable[WindowKey]) -> Iterator[WindowKey]:
    return dropwhile(lambda key: key < first, keys)


def _tumbling(store: PaneStore, name: str, windows: range, with_quiet: bool) -> Iterator[WindowKey]:
    """A tumbling window is one pane, so one query serves any number of them."""
    next_window, before = windows.start, []
    for window, rows in groupby(store.pane_keys(name, windows), itemgetter(0)):
        groups = listed = list(map(itemgetter(1), rows))
        if window != next_window:
            yield from (WindowKey(next_window, group) for group in before)
        elif before and before != groups:
            listed = sorted({*before, *groups})
        yield from (WindowKey(window, group) for group in listed)
        next_window, before = window + 1, groups if with_quiet else []
    if next_window in windows:
        yield from (WindowKey(next_window, group) for group in before)


def _window_by_window(
    store: PaneStore, definition: Definition, start: WindowKey, stop: int, with_quiet: bool
) -> Iterator[WindowKey]:
    windows, window, first_group = definition.windows, start.window, start.group
    while window < stop:
        panes = range(windows.panes_of(window - with_quiet).start, windows.panes_of(window).stop)
        yield from (WindowKey(window, group) for group in store.groups(definition.name, panes, first_group))
        later_panes = range(windows.panes_of(window + 1 - with_quiet).start, ALL_NUMBERS.stop)
        if not (next_held := store.panes(definition.name, later_panes, limit=1)):
            return
        window, first_group = max(window + 1, windows.windows_of(next_held[0]).start), b""
