"""Windows as they stand in a pane store: their sketches, and snapshots of those."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol, TypeVar

import msgspec

from ...sketches.items.codec import decode
from ...sketches.space_saving.bulk import top_runs
from ...sketches.windows import Windows, iso_time
from ..wire.definition import Definition
from ..wire.entry_lists import entry_lists
from ..wire.messages import NO_GROUP, OVERFLOW_GROUP
from ..wire.snapshots import VERSION, Encoded, Snapshot
from .ledger import RankingState
from .rows import Kind, events_of, sketch_of
from .store import PaneStore
from .window_keys import Place

_BATCH_BYTES = 4 * 2**20
_BATCH_VIEWS = 256

_encode = msgspec.json.Encoder().encode


class _Sized(Protocol):
    size: int  # in bytes


Run = TypeVar("Run", bound=_Sized)


class View(msgspec.Struct, gc=False):
    """One group in one window."""

    window: int
    group: bytes
    sketches: list[bytes]
    events: int = 0
    size: int = 0
    incomplete: bool = False


def views(store: PaneStore, state: RankingState, places: Iterable[Place]) -> Iterator[View]:
    """The places must come in the order of their windows."""
    name, windows, places = state.definition.name, state.definition.windows, iter(places)
    while some := list(islice(places, _BATCH_VIEWS)):
        reach = range(windows.panes_of(some[0][0]).start, windows.panes_of(some[-1][0]).stop)
        full = set(store.numbers(Kind.FULL, name, reach) if state.definition.group_names else ())
        if (
            not windows.hopping
            and not full
            and not (state.missed_some_of(reach) or state.precedes_first_event(reach.start))
        ):
            for (window, group), value in zip(some, store.values(name, some), strict=True):
                if value:
                    yield View(window, group, [sketch_of(value)], events_of(value), len(value))
                else:
                    yield View(window, group, [])
        else:
            yield from (_view(store, state, window, group, full) for window, group in some)


def _view(store: PaneStore, state: RankingState, window: int, group: bytes, full: set[int]) -> View:
    panes = state.definition.windows.panes_of(window)
    found = dict(store.scan(state.definition.name, panes, group))
    turned_away = group != OVERFLOW_GROUP and not full.intersection(panes) <= found.keys()
    too_early = state.precedes_first_event(panes.start) and panes.start not in found
    values, incomplete = found.values(), turned_away or too_early or state.missed_some_of(panes)
    return View(
        window, group, [*map(sketch_of, values)], sum(map(events_of, values)), sum(map(len, values)), incomplete
    )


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
    published_at, name = iso_time(now_ms), definition.name
    tops = top_runs([view.sketches for view in batch], definition.capacity, definition.k)
    snapshots, edges = [], edges_of(definition.windows, {view.window for view in batch})
    for view, total, unlisted_max, items in zip(batch, tops.totals, tops.unlisted_max, entry_lists(tops), strict=True):
        start, end = edges[view.window]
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


def edges_of(windows: Windows, numbers: Collection[int]) -> dict[int, tuple[str | None, str | None]]:
    """The start and end of each window, as text."""
    if windows.endless:
        return dict.fromkeys(numbers, (None, None))
    spans = list(map(windows.panes_of, numbers))
    panes = {span.start for span in spans} | {span.stop for span in spans}
    texts = {pane: iso_time(windows.pane_start_ms(pane)) for pane in panes}
    return {number: (texts[span.start], texts[span.stop]) for number, span in zip(numbers, spans, strict=True)}
