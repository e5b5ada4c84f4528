"""Windows as they stand in a pane store: their sketches, and snapshots of those."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, Protocol, TypeVar

import msgspec

from ...sketches.items import decode
from ...sketches.runs import top_runs
from ...sketches.windows import Windows, iso_time
from ..entry_lists import entry_lists
from ..messages import NO_GROUP, OVERFLOW_GROUP, Definition
from ..snapshots import VERSION, Encoded, Snapshot
from .ledger import RankingState
from .rows import Kind, events_of, sketch_of
from .store import PaneStore

_BATCH_BYTES = 4 * 2**20
_BATCH_VIEWS = 256

_encode = msgspec.json.Encoder().encode


Place = tuple[int, bytes]  # a window and a group


class _Sized(Protocol):
    size: int  # in bytes


Run = TypeVar("Run", bound=_Sized)


class View(msgspec.Struct, gc=False):
    """One group in one window."""

    window: int
    group: bytes
    sketches: list[bytes]
    events: int
    size: int
    incomplete: bool


def views(store: PaneStore, state: RankingState, places: Iterable[Place]) -> Iterator[View]:
    """The places must come in the order of their windows."""
    name, windows, places = state.definition.name, state.definition.windows, iter(places)
    while some := list(islice(places, _BATCH_VIEWS)):
        reach = range(windows.panes_of(some[0][0]).start, windows.panes_of(some[-1][0]).stop)
        missed = state.missed_some_of(reach)
        full = set(store.numbers(Kind.FULL, name, reach) if state.definition.group_names else ())
        if windows.size_ms == windows.step_ms:
            values = store.values(name, some)
            held = ({pane: value} if value else {} for (pane, _), value in zip(some, values, strict=True))
        else:
            held = (dict(store.scan(name, windows.panes_of(window), group)) for window, group in some)
        for (window, group), found in zip(some, held, strict=True):
            view = View(window, group, [], 0, 0, False)
            for value in found.values():
                view.sketches.append(sketch_of(value))
                view.events += events_of(value)
                view.size += len(value)
            if missed or full:
                panes = windows.panes_of(window)
                turned_away = group != OVERFLOW_GROUP and any(pane in full and pane not in found for pane in panes)
                view.incomplete = turned_away or state.missed_some_of(panes)
            yield view


def held_places(store: PaneStore, definition: Definition, wanted: range, lookback: int = 0) -> Iterator[Place]:
    """In order, each of these windows with the groups that it holds, or that so many windows before it do."""
    if not wanted:
        return
    windows, window = definition.windows, wanted.start
    panes = range(windows.panes_of(window - lookback).start, windows.panes_of(wanted.stop - 1).stop)
    stops: dict[bytes, int] = {}  # for each group, the first window that the panes so far don't bring it into
    for pane, rows in chain(groupby(store.places(definition.name, panes), itemgetter(0)), [(None, ())]):
        held = range(wanted.stop, 0) if pane is None else windows.windows_of(pane)
        while window < held.start and stops:
            for group in sorted(stops):
                yield window, group
            window += 1
            stops = {group: stop for group, stop in stops.items() if stop > window}
        window = max(window, held.start)
        for _, group in rows:
            stops[group] = held.stop + lookback


def batches(runs: Iterable[Run]) -> Iterator[list[Run]]:
    """As many runs of sketches as one kernel call should take."""
    batch, size = [], 0
    for run in runs:
        batch.append(run)
        size += run.size
        if size >= _BATCH_BYTES or len(batch) == _BATCH_VIEWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def snapshots_of(
    batch: list[View], definition: Definition, first_open: int, revision: int, now_ms: int
) -> list[Encoded]:
    published_at, name, windows = iso_time(now_ms), definition.name, definition.windows
    tops = top_runs([view.sketches for view in batch], definition.capacity, definition.k)
    snapshots, window, start, end = [], None, None, None
    for view, total, unlisted_max, items in zip(batch, tops.totals, tops.unlisted_max, entry_lists(tops), strict=True):
        if view.window != window:
            window, (start, end) = view.window, edges(windows, view.window)
        group, status = group_fields(definition, view.group), "closed" if view.window < first_open else "open"
        snapshot = Snapshot(
            version=VERSION,
            ranking=name,
            group=group,
            start=start,
            end=end,
            published_at=published_at,
            status=status,
            revision=revision,
            part=1,
            parts=1,
            total=total,
            unlisted_max=unlisted_max,
            incomplete=view.incomplete,
            items=items,  # pyright: ignore[reportArgumentType]
        )
        snapshots.append(Encoded(_encode(snapshot), group, start, status, total))
    return snapshots


def group_fields(definition: Definition, group: bytes) -> dict[str, Any]:
    if group in (NO_GROUP, OVERFLOW_GROUP):
        return {"$overflow": True} if group else {}
    values: Any = decode(group)
    return dict(zip(definition.group_names, values, strict=True))


def edges(windows: Windows, window: int) -> tuple[str | None, str | None]:
    return (None, None) if windows.endless else (iso_time(windows.start_ms(window)), iso_time(windows.end_ms(window)))
