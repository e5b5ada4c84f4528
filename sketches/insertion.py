"""Counting rows into a table. For compiled code only.

The rows are a column's, given as the address of its data and its offsets. With None for that address, they are
integers, which Numba builds a loop of their own for. With no weights, each row weighs 1.
"""

from typing import Any

import numpy as np

from .column import Floats, Ints
from .compiler import compiled, inlined
from .eviction import cut
from .item_format import integer_ends
from .keys import Key, key_of, scatter
from .table import find, reserve, start_counters, working_limit

_STRETCH = 512  # rows


@compiled
def insert(table: Any, data: int | None, rows: Ints, weights: Floats, row: int, stop: int) -> None:
    """Counts the rows up to `stop`. Where few integers are new, a quicker loop first takes the known ones."""
    limit, left = working_limit(table.capacity), np.empty(_STRETCH + 1, np.uint64)
    few_are_new = False
    while row < stop:
        reserve(table, 1)
        size = table.size
        count = min(stop - row, _STRETCH, min(limit, len(table.counts) - 1) - size)  # so that all could be new
        if data is None and few_are_new:
            _add_any(table, data, rows, weights, left[: _add_known(table, rows, weights, row, count, left)])
        else:
            _add_any(table, data, rows, weights, range(np.uint64(row), np.uint64(row + count)))
        table.total += weights[row : row + count].sum() if len(weights) else count
        row, few_are_new = row + count, 3 * (table.size - size) < count
        if table.size >= limit - limit // 16:
            cut(table)


@inlined
def _key_at(data: int | None, rows: Any, row: Any) -> Key:
    if data is None:
        first, last = integer_ends(rows[row])
        return Key(first, last, 9, 0, 0, 0)
    return key_of(data + rows[row], rows[row + np.uint64(1)] - rows[row])


@compiled
def _add_known(table: Any, integers: Ints, weights: Floats, first_row: int, count: int, left: Any) -> int:
    """Counts the integers whose counter is in the first slot tried. Returns how many other rows it put in `left`.

    It has no branch to guess, and no store that a later load must wait for: a miss adds to an unused counter.
    """
    slots, keys, counts, seed = table.slots, table.keys, table.counts, table.seed
    first, unused, slot_mask = np.uint64(first_row), np.uint64(table.size), np.uint64(len(slots) - 1)
    for at in range(np.uint64(count)):
        key = _key_at(None, integers, first + at)
        held = np.int64(slots[scatter(key, seed) & slot_mask])
        index = np.uint64(held & ~(held >> 63))
        differs = (keys[index].first ^ key.first) | (keys[index].last ^ key.last) != 0  # the tag tells the length
        left[at] = unused + at if differs else index
    others = np.uint64(0)
    for at in range(np.uint64(count)):
        index = left[at]
        counts[index] += weights[first + at] if len(weights) else 1.0
        left[others] = first + at
        others += np.uint64(index >= unused)
    return np.int64(others)  # pyright: ignore[reportReturnType]


@compiled
def _add_any(table: Any, data: int | None, rows: Ints, weights: Floats, which: Any) -> None:
    slots, keys, counts, seed = table.slots, table.keys, table.counts, table.seed
    first_new = size = table.size
    for row in which:
        counts[np.uint64(size)] = 0.0
        index, slot = find(slots, keys, size, _key_at(data, rows, row), seed)
        slots[slot] = index
        size += index == np.uint64(size)
        counts[index] += weights[row] if len(weights) else 1.0
    table.size = size
    start_counters(table, first_new)
