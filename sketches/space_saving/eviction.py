"""Eviction keeps a table within its capacity."""

from typing import Any

import numpy as np

from ..native.column import Floats
from ..native.compiler import compiled
from .quickselect import threshold
from .table import filter_size, refill_slots, size_limit, widen_filter


@compiled
def bring_to_rest(table: Any) -> None:
    if table.size >= size_limit(table.capacity):
        cut(table)


@compiled
def cut(table: Any) -> None:
    """Evicts all but `capacity` counters.

    Half of those kept have the largest counts, which lets newcomers in and keeps errors within 2 * total / capacity.
    The others have the largest lower bounds, so that those newcomers don't push steady items out.
    """
    size, counts, errors = table.size, table.counts, table.errors
    if size <= table.capacity:
        return
    by_count = (table.capacity + 1) // 2
    kept, lowers = np.zeros(size, np.bool_), np.empty(size)
    _keep_largest(counts[:size], by_count, kept, table.seed)
    for index in range(size):
        lowers[index] = -1.0 if kept[index] else counts[index] - errors[index]
    _keep_largest(lowers, table.capacity - by_count, kept, table.seed)
    _evict(table, kept)


@compiled
def _keep_largest(values: Floats, wanted: int, kept: Any, seed: int) -> None:
    """Marks the `wanted` largest values as kept. Among equals, the older counter stays."""
    least, ties = threshold(values, wanted, seed)
    stop = 0  # the ties before this index stay
    while ties:
        ties -= values[np.uint64(stop)] == least
        stop += 1
    for index in range(len(values)):
        kept[index] |= (values[index] > least) | ((values[index] == least) & (index < stop))


@compiled
def _evict(table: Any, kept: Any) -> None:
    """Raises each evicted counter's cell to its count, and moves the kept counters to the front."""
    widen_filter(table, filter_size(table.capacity))
    counts, cell_hashes, cells = table.counts, table.cell_hashes, table.cells
    survivors, size = np.empty(table.capacity + 1, np.int64), 0
    for index in range(len(kept)):  # without branches, which the processor could not predict
        cell = np.uint64(cell_hashes[index] & (len(cells) - 1))
        count, most = counts[index] * (not kept[index]), cells[cell]
        cells[cell] = count if count > most else most
        survivors[np.uint64(size)] = index
        size += kept[index]
    keys, errors = table.keys, table.errors
    for at in range(size):
        index = np.uint64(survivors[at])
        keys[at] = keys[index]
        counts[at], errors[at], cell_hashes[at] = counts[index], errors[index], cell_hashes[index]
    table.size, table.owned = size, np.count_nonzero(kept[: table.owned])
    refill_slots(table)
