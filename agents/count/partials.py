"""From one ranking's rows to its partials: a sketch for each pane and group."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...sketches.native.column import Column, Floats, Ints
from ...sketches.space_saving.bulk import sketch_runs, sort_into_runs
from ..extract.rows import Rows
from ..wire.definition import Definition
from ..wire.keys import NO_GROUP, PaneKey, partitions_of
from ..wire.messages import Partial

FULL_BYTES = 16 * 2**20
_FIRST_TRY_BYTES = 2 * 2**20
_ROW_BYTES = 24
_ROWS_PER_COUNTER = 4  # with fewer, taking a sketch up again would cost more than its rows do
_SKETCHES_PER_PARTIAL = 4096


class _Sketched(NamedTuple):
    """Sketches, in the parallel lists that a partial has."""

    panes: list[int]
    groups: list[bytes]
    events: list[int]
    sketches: list[bytes]


class PartialBuilder:
    """Gathers rows and sketches them in bulk, so that one small table serves any number of panes and groups.

    Where many rows share each sketch they are sketched as they come, which frees their memory while it is in cache.
    """

    def __init__(self, definition: Definition, partitions: int) -> None:
        self._definition, self._partitions = definition, partitions
        self._start_empty()

    @property
    def size_bytes(self) -> int:
        return self._row_bytes + self._sketch_bytes

    @property
    def full(self) -> bool:
        return self.size_bytes >= FULL_BYTES

    def add(self, rows: Rows) -> None:
        if len(rows.items):
            self._rows.append(rows)
            self._row_bytes += _ROW_BYTES * len(rows.items) + len(rows.items.data)
            self._row_bytes += 0 if rows.groups is None else len(rows.groups.data)
            if self._row_bytes >= self._try_at_bytes:
                self._hold(self._sketch(_ROWS_PER_COUNTER * self._definition.capacity))

    def drain(self, now_ms: int) -> Iterator[tuple[int, Partial]]:
        """Each partial, after the number of its partition. The builder starts empty again."""
        panes, groups, events, sketches = columns = self._sketch() if self._rows else _Sketched([], [], [], [])
        for key, (count, sketch) in self._held.items():
            for column, value in zip(columns, (key.pane, key.group, count, sketch), strict=True):
                column.append(value)  # pyright: ignore[reportArgumentType]
        self._start_empty()
        partitions = partitions_of(self._definition.name, groups, self._partitions)
        order, runs = sort_into_runs(partitions, self._partitions)
        for first, stop in pairwise(runs.tolist()):
            for start in range(first, stop, _SKETCHES_PER_PARTIAL):
                rows = order[start : min(stop, start + _SKETCHES_PER_PARTIAL)].tolist()
                chosen: Any = ([*map(column.__getitem__, rows)] for column in (panes, groups, events, sketches))
                yield int(partitions[rows[0]]), Partial(self._definition, now_ms, *chosen)

    def _start_empty(self) -> None:
        self._rows: list[Rows] = []
        self._held: dict[PaneKey, tuple[int, bytes]] = {}  # the events and the sketch of rows that were freed
        self._row_bytes, self._sketch_bytes, self._try_at_bytes = 0, 0, _FIRST_TRY_BYTES

    def _hold(self, sketched: _Sketched) -> None:
        keys = map(PaneKey, sketched.panes, sketched.groups)
        self._held.update(zip(keys, zip(sketched.events, sketched.sketches, strict=True), strict=True))
        self._sketch_bytes += sum(map(len, sketched.sketches))

    def _sketch(self, least_rows_each: int = 0) -> _Sketched:
        """Turns the gathered rows into sketches, unless these would have fewer than so many rows on average.

        Each takes over what was held for its pane and group.
        """
        times_ms = np.concatenate([part.times_ms for part in self._rows])
        groups = [part.groups for part in self._rows if part.groups is not None]
        panes, groups = self._definition.windows.panes_at(times_ms), Column.joined(groups) if groups else None
        order, runs = _runs_of(panes, groups)
        if len(panes) < (wanted_rows := least_rows_each * (len(runs) - 1)):
            self._try_at_bytes = 2 * wanted_rows * self._row_bytes // len(panes)
            return _Sketched([], [], [], [])
        first_rows = runs[:-1] if order is None else order[runs[:-1]]
        numbers = panes[first_rows].tolist()
        names = [NO_GROUP] * len(first_rows) if groups is None else groups.take(first_rows).to_list()
        before = [self._held.pop(key, (0, b"")) for key in map(PaneKey, numbers, names)] if self._held else []
        events, earlier = np.diff(runs) + ([each[0] for each in before] or 0), [each[1] for each in before]
        self._sketch_bytes -= sum(map(len, earlier))
        sketches = sketch_runs(*self._take_rows(order), runs, self._definition.capacity, earlier)
        return _Sketched(numbers, names, events.tolist(), sketches.to_list())

    def _take_rows(self, order: Ints | None) -> tuple[Column, Floats | None]:
        """The items and weights of the gathered rows, in this order. The rows are freed."""
        items = Column.joined([part.items for part in self._rows])
        weights = [part.weights for part in self._rows if part.weights is not None]
        weights = np.concatenate(weights) if weights else None
        self._rows, self._row_bytes = [], 0
        return (items, weights) if order is None else (items.take(order), None if weights is None else weights[order])


def _runs_of(panes: Ints, groups: Column | None) -> tuple[Ints | None, Ints]:
    """The order that brings each pane and group together, or None if they are together already, and its runs."""
    oldest, newest = panes.min(), panes.max()
    if groups is None and oldest == newest:
        return None, np.array([0, len(panes)])
    codes, distinct = panes - oldest, int(newest - oldest) + 1
    if distinct > len(panes):
        codes, distinct = _renumbered(codes)
    if groups is not None:
        encoded = groups.to_arrow().dictionary_encode()
        codes, distinct = (
            codes * len(encoded.dictionary) + encoded.indices.to_numpy(),
            distinct * len(encoded.dictionary),
        )
    if distinct > len(panes):
        codes, distinct = _renumbered(codes)
    return sort_into_runs(codes, distinct)


def _renumbered(codes: Ints) -> tuple[Ints, int]:
    values, codes = np.unique(codes, return_inverse=True)
    return codes, len(values)
