"""Which groups each window holds, found at a cost in proportion to how many are taken."""

from collections.abc import Iterable, Iterator
from itertools import dropwhile, groupby
from operator import itemgetter

from ..wire.definition import Definition
from .store import ALL_NUMBERS, PaneStore

Place = tuple[int, bytes]  # a window and a group


def held_places(
    store: PaneStore, definition: Definition, start: Place, stop: int, *, with_quiet: bool
) -> Iterator[Place]:
    """In order, from `start` on, each window below `stop` with its groups. `with_quiet` adds the prior window's."""
    if start[0] >= stop:
        return iter(())
    if definition.windows.hopping:
        return _hopping(store, definition, start, stop, with_quiet)
    return places_from(start, _tumbling(store, definition.name, range(start[0] - with_quiet, stop), with_quiet))


def places_from(first: Place, places: Iterable[Place]) -> Iterator[Place]:
    return dropwhile(lambda place: place < first, places)


def _tumbling(store: PaneStore, name: str, windows: range, with_quiet: bool) -> Iterator[Place]:
    """A window is a pane here, so one query serves any number of them."""
    next_window, before = windows.start, []
    for window, rows in groupby(store.places(name, windows), itemgetter(0)):
        groups = listed = list(map(itemgetter(1), rows))
        if window != next_window:
            yield from ((next_window, group) for group in before)
        elif before and before != groups:
            listed = sorted({*before, *groups})
        for group in listed:
            yield window, group
        next_window, before = window + 1, groups if with_quiet else []
    if next_window in windows:
        yield from ((next_window, group) for group in before)


def _hopping(store: PaneStore, definition: Definition, start: Place, stop: int, with_quiet: bool) -> Iterator[Place]:
    windows, (window, first_group) = definition.windows, start
    while window < stop:
        panes = range(windows.panes_of(window - with_quiet).start, windows.panes_of(window).stop)
        yield from ((window, group) for group in store.groups(definition.name, panes, first_group))
        later = store.panes(
            definition.name, range(windows.panes_of(window + 1 - with_quiet).start, ALL_NUMBERS.stop), 1
        )
        window, first_group = max(window + 1, windows.windows_of(later[0]).start) if later else stop, b""
