"""Prefixes spare an open hopping window from merging all of its panes at every snapshot.

A prefix is the merge of one group's finished panes in one window. It lies in merge's pane store, but not in Kafka.
"""

from collections.abc import Iterable

import msgspec

from ...sketches.space_saving.bulk import merge_runs
from ..wire.keys import PaneKey, WindowKey
from ..wire.packing import pack, unpack
from .ledger import RankingState
from .rows import Change, Key, Kind
from .store import ALL_NUMBERS, PaneStore

_FEWEST_PANES = 4  # fewer are merged again sooner than a prefix of them is stored


class Prefix(msgspec.Struct, gc=False):
    stop: int  # the first pane that it doesn't cover
    held: list[int] = []  # those of the covered panes that hold the group
    sketches: list[bytes] = []
    events: int = 0


def prefix_of(store: PaneStore, state: RankingState, key: WindowKey) -> tuple[Prefix, int]:
    """The prefix of a window and group, and the bytes that were read for it. It may cover no panes."""
    definition, panes = state.definition, state.definition.windows.panes_of(key.window)
    if len(panes) <= _FEWEST_PANES:
        return Prefix(panes.start), 0
    stored = store.get(row := _row_of(state, key))
    prefix, read_bytes = unpack(stored, Prefix) if stored else Prefix(panes.start), len(stored or b"")
    finished = range(prefix.stop, min(panes.stop, state.first_open_pane))
    if len(finished) >= _FEWEST_PANES and key.window >= state.first_open:
        for pane_key, pane in store.scan(definition.name, finished, key.group):
            prefix.held.append(pane_key.pane)
            prefix.sketches += pane.sketches
            prefix.events += pane.events
            read_bytes += pane.size
        prefix.stop = finished.stop
        prefix.sketches = merge_runs([prefix.sketches], definition.capacity) if prefix.held else []
        store.apply([Change(row, pack(prefix))])
    return prefix, read_bytes


def drop_outdated(store: PaneStore, state: RankingState, changed: Iterable[PaneKey]) -> None:
    """Deletes the prefixes that cover any of these panes."""
    windows = state.definition.windows
    if not windows.hopping or state.watermark_ms is None:
        return
    passed = windows.pane_at(state.watermark_ms)  # whatever `grace` was when a prefix was made, it ends before this
    if late := [key for key in changed if key.pane < passed]:
        with_prefixes = set(store.numbers(Kind.PREFIX, state.definition.name, ALL_NUMBERS))
        for key in late:
            for window in with_prefixes.intersection(windows.windows_of(key.pane)):
                stored = store.get(row := _row_of(state, WindowKey(window, key.group)))
                if stored and key.pane < unpack(stored, Prefix).stop:
                    store.apply([Change(row, None)])


def drop_before(store: PaneStore, ranking: str, window: int = ALL_NUMBERS.stop) -> None:
    """Deletes the prefixes of the windows before this one, or of all."""
    store.apply(store.deletions(Kind.PREFIX, ranking, range(ALL_NUMBERS.start, window)))


def drop_all(store: PaneStore) -> None:
    for ranking in store.rankings_with(Kind.PREFIX):
        drop_before(store, ranking)


def _row_of(state: RankingState, key: WindowKey) -> Key:
    return Key(Kind.PREFIX, state.definition.name, key.window, key.group)
