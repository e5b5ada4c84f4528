"""Windows as they stand in a pane store: their sketches, and snapshots of those."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol, TypeVar

import msgspec

from ...sketches.items.codec import decode
from ...sketches.space_saving.bulk import rank_runs
from ...sketches.windows import Windows, iso_time
from ..wire.definition import Definition
from ..wire.keys import NO_GROUP, OVERFLOW_GROUP, WindowKey
from ..wire.snapshots import VERSION, Encoded, Snapshot
from .ledger import RankingState
from .rows import Kind, events_of, sketch_of
from .store import PaneStore

_BATCH_BYTES = 4 * 2**20
_BATCH_VIEWS = 256

_encode = msgspec.json.Encoder().encode


class _Sized(Protocol):
    size: int  # in bytes


Run = TypeVar("Run", bound=_Sized)


class View(msgspec.Struct, gc=False):
    """The sketches of one group in one window, read from its panes."""

    window: int
    group: bytes
    sketches: list[bytes]
    events: int = 0
    size: int = 0
    incomplete: bool = False

    @property
    def key(self) -> WindowKey:
        return WindowKey(self.window, self.group)


def views(store: PaneStore, state: RankingState, keys: Iterable[WindowKey]) -> Iterator[View]:
    """Reads the view of each key. The keys must come in the order of their windows."""
    name, windows, keys = state.definition.name, state.definition.windows, iter(keys)
    while some := list(islice(keys, _BATCH_VIEWS)):
        spans = [windows.panes_of(key.window) for key in some]
        full = set(store.numbers(Kind.FULL, name, range(spans[0].start, spans[-1].stop)))
        values = store.values(name, [(pane, key.group) for key, span in zip(some, spans, strict=True) for pane in span])
        for (window, group), span in zip(some, spans, strict=True):
            found = {pane: value for pane, value in zip(span, values, strict=False) if value}
            turned_away = group != OVERFLOW_GROUP and not full.intersection(span) <= found.keys()
            too_early = span.start not in found and state.precedes_first_event(span.start)
            incomplete, panes = turned_away or too_early or state.missed_some_of(span), found.values()
            sketches = list(map(sketch_of, panes))
            yield View(window, group, sketches, sum(map(events_of, panes)), sum(map(len, panes)), incomplete)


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
    tops = rank_runs([view.sketches for view in batch], definition.capacity, definition.k)
    snapshots, edges = [], edges_of(definition.windows, {view.window for view in batch})
    for view, top in zip(batch, tops, strict=True):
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
            total=top.total,
            unlisted_max=top.unlisted_max,
            incomplete=view.incomplete,
            items=top.entries,
        )
        snapshots.append(Encoded(_encode(snapshot), group, start, status, top.total))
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
