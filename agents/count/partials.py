"""From one ranking's rows to its partials: a sketch for each pane and group."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...sketches.column import Column, Ints
from ...sketches.runs import sketch_runs, sort_into_runs
from ..events.columns import Rows
from ..messages import NO_GROUP, Definition, Partial, partition_of

_FULL_BYTES = 16 * 2**20
_ROW_BYTES = 24
# Merge takes a partial whole, with the stored panes that it changes: this keeps that step small.
_SKETCHES_PER_PARTIAL = 512


class PartialBuilder:
    """Gathers rows and sketches them in bulk, so that one small table serves any number of panes and groups."""

    def __init__(self, definition: Definition, partitions: int) -> None:
        self._definition, self._partitions = definition, partitions
        self._rows: list[Rows] = []
        self._bytes = 0

    @property
    def full(self) -> bool:
        return self._bytes >= _FULL_BYTES

    def add(self, rows: Rows) -> None:
        if len(rows.items):
            self._rows.append(rows)
            self._bytes += _ROW_BYTES * len(rows.items) + len(rows.items.data)
            self._bytes += 0 if rows.groups is None else len(rows.groups.data)

    def drain(self, now_ms: int) -> Iterator[tuple[int, Partial]]:
        """Each partial, after the number of its partition. The builder starts empty again."""
        if not self._rows:
            return
        rows, self._rows, self._bytes = self._rows, [], 0
        panes, groups, events, sketches = self._sketch(rows)
        by_partition = defaultdict(list)
        for index, group in enumerate(groups):
            by_partition[partition_of(self._definition.name, group, self._partitions)].append(index)
        most = max(1, _SKETCHES_PER_PARTIAL // len(self._definition.windows.panes_of(0)))
        for partition, indexes in by_partition.items():
            for start in range(0, len(indexes), most):
                some = indexes[start : start + most]
                lists = ([values[index] for index in some] for values in (panes, groups, events, sketches))
                yield partition, Partial(self._definition, now_ms, *lists)  # pyright: ignore[reportArgumentType]

    def _sketch(self, rows: list[Rows]) -> tuple[list[int], list[bytes], list[int], list[bytes]]:
        items = Column.joined([part.items for part in rows])
        weights = None if rows[0].weights is None else np.concatenate([part.weights for part in rows])  # pyright: ignore
        panes = self._definition.windows.panes_at(np.concatenate([part.times_ms for part in rows]))
        groups = None if rows[0].groups is None else Column.joined([part.groups for part in rows])  # pyright: ignore
        order, runs = _runs_of(panes, groups)
        firsts = runs[:-1] if order is None else order[runs[:-1]]
        if order is not None:
            items, weights = items.take(order), None if weights is None else weights[order]
        return (
            panes[firsts].tolist(),
            [NO_GROUP] * len(firsts) if groups is None else groups.take(firsts).to_list(),
            np.diff(runs).tolist(),
            sketch_runs(items, weights, runs, self._definition.capacity).to_list(),
        )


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
