"""Any range of panes as a few sketches, by way of cached spans: aligned hours, days and months, merged ahead."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...sketches.native.column import Column
from ...sketches.space_saving.bulk import merge_runs, rank_runs, sketch_runs
from ...sketches.windows import DAY_MS, HOUR_MS, MINUTE_MS, Windows
from ..panes.rows import Key, Kind, Pane
from ..panes.store import PaneStore
from ..wire.definition import Definition
from ..wire.keys import NO_GROUP, OVERFLOW_GROUP, PaneKey, partition_of
from .cache.covers import Cover
from .cache.results import ResultCache
from .time_slices import TimeSlices

OVERFLOW_ITEM = "$overflow"  # in a sketch of groups, where all other items are lists

_GROUP_CAPACITY = 10_000
_SPANS_MS = (MINUTE_MS, 10 * MINUTE_MS, HOUR_MS, DAY_MS, 32 * DAY_MS)
_FEW = 8  # sketches that are merged sooner than a span pays
_BATCH_BYTES = 2**20  # for one kernel call, which nothing can interrupt
_ROW_BYTES, _SKETCH_BYTES = 2000, 250  # what reading a row and merging a sketch cost at all, in bytes merged


def span_sizes(windows: Windows) -> list[int]:
    """In panes, descending to 1. Each is a multiple of the next."""
    sizes = [1]
    for span_ms in () if windows.endless else _SPANS_MS:
        factor, rest_ms = divmod(span_ms, sizes[0] * windows.pane_ms)
        if factor > 1 and (span_ms >= HOUR_MS or not rest_ms):
            sizes.insert(0, sizes[0] * factor)
    return sizes


@dataclass(frozen=True)
class Spans:
    """One query's view of one group, or with None of all. `by_group` gives sketches of groups in place of items.

    A `live` range reaches the newest pane, as a dashboard's does. Each flush drops its answer, so it lives on its
    spans: it protects them, and has short ones too. Any other may be part of a scan, whose spans must not look popular.
    """

    definition: Definition
    group: bytes | None
    slices: TimeSlices
    cache: ResultCache
    live: bool
    by_group: bool = False

    @property
    def capacity(self) -> int:
        return _GROUP_CAPACITY if self.by_group else self.definition.capacity

    def sketches(self, panes: range) -> list[bytes]:
        """A short list whose merge is the range. It is empty if the range is."""
        sizes = span_sizes(self.definition.windows)
        return self._condensed(self._pieces(panes, sizes if self.live else self._long(sizes), nested=False))

    def turned_away(self, panes: range) -> bool:
        """Whether a pane sent events to the overflow group that would otherwise be in the answer."""
        if self.group in (NO_GROUP, OVERFLOW_GROUP) or (self.group is None and not self.by_group):
            return False
        name = self.definition.name
        for store in self._stores():
            for pane in store.numbers(Kind.FULL, name, panes):
                self.slices.check()
                if self.group is None or not store.get(Key(Kind.PANE, name, pane, self.group)):
                    return True
        return False

    def begins_empty(self, panes: range) -> bool:
        """Whether the first of these panes holds nothing."""
        name, stores = self.definition.name, self._stores()
        if self.group is None:
            return not any(store.panes(name, panes[:1]) for store in stores)
        return not stores[0].get(Key(Kind.PANE, name, panes.start, self.group))

    def _stores(self) -> list[PaneStore]:
        self.slices.check()
        stores = self.slices.stores
        if self.group is None:
            return list(stores.values())
        return [stores[partition_of(self.definition.name, self.group, len(stores))]]

    def _pieces(self, panes: range, sizes: Sequence[int], *, nested: bool) -> Iterator[bytes]:
        """Whole spans of the first size, and smaller pieces at the ends. Time without panes is skipped."""
        if not sizes or self._holds_few(panes):
            yield from self._stored(panes)
            return
        size, name = sizes[0], self.definition.name
        if not nested:  # the newest pane keeps changing, so a span that it has only begun is not worth making
            newest = [pane for store in self._stores() if (pane := store.newest_pane(name)) is not None]
            panes = range(panes.start, min(panes.stop, max(newest, default=panes.stop) + 1))
        while held := [pane for store in self._stores() for pane in store.panes(name, panes, limit=1)]:
            span = range(start := min(held) // size * size, start + size)
            part = range(max(span.start, panes.start), min(span.stop, panes.stop))
            if part == span and not self._holds_few(span):
                yield self._span(span, () if nested else sizes[1:2])
            else:
                yield from self._pieces(part, sizes[1:], nested=nested)
            panes = range(span.stop, panes.stop)

    def _span(self, span: range, smaller: Sequence[int]) -> bytes:
        """Made of spans one size down at most: a year's hours would crowd its days out of the cache."""
        definition = self.definition

        def compute() -> tuple[bytes, int]:
            sketches = self._condensed(self._pieces(span, self._long(smaller), nested=True))
            sketch = merge_runs([sketches], self.capacity)[0] if sketches else b""
            return sketch, len(sketch) + len(self.group or b"")

        key = (definition.name, definition.fingerprint, self.capacity, self.group, self.by_group, span)
        found = self.cache.find("span", key, definition.name, [Cover(self.group, span)], promote=self.live)
        if found.claimed:
            self.cache.settle(found, compute)
        elif not found.hit:
            with self.slices.aside():
                found.result.exception()
        return found.result.result()

    def _long(self, sizes: Sequence[int]) -> list[int]:
        return [size for size in sizes if size * self.definition.windows.pane_ms > HOUR_MS // 2]

    def _holds_few(self, panes: range) -> bool:
        name, stores = self.definition.name, self._stores()
        if self.group is None:
            return sum(store.count_up_to(name, panes, _FEW + 1) for store in stores) <= _FEW
        return len(stores[0].panes(name, panes, _FEW + 1)) <= _FEW

    def _stored(self, panes: range) -> Iterator[bytes]:
        for store in self._stores():
            rest, first_group = panes, b""
            while batch := self._batch(store, rest, first_group):
                if self.by_group:
                    yield self._of_groups([key.group for key, _ in batch], [pane.sketches for _, pane in batch])
                else:
                    yield from (sketch for _, pane in batch for sketch in pane.sketches)
                last, _ = batch[-1]
                rest, first_group = range(last.pane + (self.group is not None), panes.stop), last.group + b"\0"

    def _batch(self, store: PaneStore, panes: range, first_group: bytes) -> list[tuple[PaneKey, Pane]]:
        self.slices.check()
        name, group = self.definition.name, self.group
        batch, size = [], 0
        for key, pane in store.rows(name, panes, first_group) if group is None else store.scan(name, panes, group):
            batch.append((key, pane))
            if (size := size + pane.size + _ROW_BYTES) >= _BATCH_BYTES:
                break
        return batch

    def _of_groups(self, groups: list[bytes], runs: list[list[bytes]]) -> bytes:
        totals = [ranked.total for ranked in rank_runs(runs, self.definition.capacity, 0)]
        items = Column.of([OVERFLOW_ITEM.encode() if group == OVERFLOW_GROUP else group for group in groups])
        return sketch_runs(items, np.array(totals, np.float64), np.array([0, len(groups)]), self.capacity).to_list()[0]

    def _condensed(self, sketches: Iterable[bytes]) -> list[bytes]:
        batch, size = [], 0
        for sketch in filter(None, sketches):
            if batch and size >= max(_BATCH_BYTES, 4 * len(batch[0])):
                self.slices.check()
                batch, size = merge_runs([batch], self.capacity), 0
            batch.append(sketch)
            size += len(sketch) + _SKETCH_BYTES
        return batch
