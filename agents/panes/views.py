"""Windows as they stand in a pane store: their sketches, and snapshots of those."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol, TypeVar

import msgspec

from ...sketches.items.codec import decode
from ...sketches.space_saving.bulk import rank_runs
from ...sketches.windows import Windows, iso_time
from ..wire.definition import Definition
from ..wire.keys import NO_GROUP, OVERFLOW_GROUP, PaneKey, WindowKey
from ..wire.snapshots import VERSION, Encoded, Snapshot
from .ledger import RankingState
from .prefixes import prefix_of
from .rows import Kind
from .store import PaneStore

_BATCH_BYTES = 4 * 2**20
_BATCH_VIEWS = 256

_encode = msgspec.json.Encoder().encode


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


Run = TypeVar("Run", bound=_Sized)


class View(msgspec.Struct, gc=False):
    """The sketches of one group in one window, read from its panes."""

    window: int
    group: bytes
    sketches: list[bytes]
    events: int = 0
    size: int = 0  # the bytes that were read for it
    incomplete: bool = False

    @property
    def key(self) -> WindowKey:
        return WindowKey(self.window, self.group)


def views(store: PaneStore, state: RankingState, keys: Iterable[WindowKey]) -> Iterator[View]:
    """Reads the view of each key."""
    name, windows, keys = state.definition.name, state.definition.windows, iter(keys)
    while some := list(islice(keys, max(1, _BATCH_VIEWS // len(windows.panes_of(0))))):
        spans = [windows.panes_of(key.window) for key in some]
        full = set(
            store.numbers(Kind.FULL, name, range(min(span.start for span in spans), max(span.stop for span in spans)))
        )
        prefixes = [prefix_of(store, state, key) for key in some]
        rests = [range(prefix.stop, span.stop) for (prefix, _), span in zip(prefixes, spans, strict=True)]
        wanted = [PaneKey(pane, key.group) for key, rest in zip(some, rests, strict=True) for pane in rest]
        panes = store.values(name, wanted)
        for key, span, (prefix, read_bytes), rest in zip(some, spans, prefixes, rests, strict=True):
            view, held = View(key.window, key.group, prefix.sketches, prefix.events, read_bytes), prefix.held
            for number, pane in zip(rest, panes, strict=False):
                if pane:
                    held.append(number)
                    view.sketches += pane.sketches
                    view.events += pane.events
                    view.size += pane.size
            turned_away = key.group != OVERFLOW_GROUP and not full.intersection(span).issubset(held)
            too_early = span.start not in held and state.precedes_first_event(span.start)
            view.incomplete = turned_away or too_early or state.missed_some_of(span)
            yield view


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
