"""Windows as they stand in a pane store: their sketches, and snapshots of those."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ...sketches.items import decode
from ...sketches.runs import rank_runs
from ...sketches.windows import Windows, iso_time
from ..messages import NO_GROUP, OVERFLOW_GROUP, Definition
from ..snapshots import VERSION, Snapshot
from .ledger import RankingState
from .rows import Key, Kind, events_of, sketch_of
from .store import PaneStore

_BATCH_BYTES = 4 * 2**20
_BATCH_VIEWS = 256


class View(NamedTuple):
    """One group in one window."""

    window: int
    group: bytes
    sketches: list[bytes]
    events: int
    incomplete: bool

    @property
    def size(self) -> int:
        return sum(map(len, self.sketches))


def views(store: PaneStore, state: RankingState, window: int, groups: Iterable[bytes]) -> Iterator[View]:
    name, panes = state.definition.name, state.definition.windows.panes_of(window)
    missed = state.missed_some_of(panes)
    full = set(store.numbers(Kind.FULL, name, panes)) if state.definition.group_names else set()
    for group in groups:
        if len(panes) == 1:
            stored = store.get(Key(Kind.PANE, name, panes.start, group))
            found = {panes.start: stored} if stored else {}
        else:
            found = dict(store.scan(name, panes, group))
        turned_away = group != OVERFLOW_GROUP and not full <= found.keys()
        values = found.values()
        yield View(window, group, list(map(sketch_of, values)), sum(map(events_of, values)), missed or turned_away)


def batches(all_views: Iterable[View]) -> Iterator[list[View]]:
    """As many views as one kernel call should take."""
    batch, size = [], 0
    for view in all_views:
        batch.append(view)
        size += view.size
        if size >= _BATCH_BYTES or len(batch) == _BATCH_VIEWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def snapshots_of(
    batch: list[View], definition: Definition, first_open: int, revision: int, now_ms: int
) -> list[Snapshot]:
    published_at = iso_time(now_ms)
    tops = rank_runs([view.sketches for view in batch], definition.capacity, definition.k)
    snapshots = []
    for view, top in zip(batch, tops, strict=True):
        start, end = edges(definition.windows, view.window)
        snapshots.append(
            Snapshot(
                version=VERSION,
                ranking=definition.name,
                group=group_fields(definition, view.group),
                start=start,
                end=end,
                published_at=published_at,
                status="closed" if view.window < first_open else "open",
                revision=revision,
                part=1,
                parts=1,
                total=top.total,
                unlisted_max=top.unlisted_max,
                incomplete=view.incomplete,
                items=top.entries,
            )
        )
    return snapshots


def group_fields(definition: Definition, group: bytes) -> dict[str, Any]:
    if group in (NO_GROUP, OVERFLOW_GROUP):
        return {"$overflow": True} if group else {}
    values: Any = decode(group)
    return dict(zip(definition.group_names, values, strict=True))


@lru_cache(maxsize=256)
def edges(windows: Windows, window: int) -> tuple[str | None, str | None]:
    return (None, None) if windows.endless else (iso_time(windows.start_ms(window)), iso_time(windows.end_ms(window)))
