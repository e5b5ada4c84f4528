"""Counting rows into a table. For compiled code only.

The rows are a column's, given as the address of its data and its offsets. With None for that address, they are
integers, which Numba builds a loop of their own for. With no weights, each row weighs 1.
"""

from typing import Any

import numpy as np

from ..items.format import integer_ends
from ..native.column import Floats, Ints
from ..native.compiler import compiled, inlined
from .eviction import cut
from .keys import Key, key_of
from .known import SLOTS, gather, new_known, note_known, settle
from .table import find, reserve, start_counters, working_limit

_STRETCH = 512  # rows
_ROWS_PER_NOTE = 64  # for each counter, before new ones get the shortcut too


@compiled
def insert(table: Any, data: int, offsets: Ints, weights: Floats, row: int, stop: int) -> None:
    """Counts a column's rows up to `stop`."""
    while row < stop:
        count = _room(table, stop - row)
        _add(table, data, offsets, weights, range(np.uint64(row), np.uint64(row + count)))
        row += count
        if _fills(table, weights, row - count, count):
            cut(table)


@compiled
def insert_integers(table: Any, integers: Ints, weights: Floats) -> None:
    """Gives what `insert` would. In a large batch the known ones take a shortcut, as long as a third are known."""
    is_large = len(integers) >= SLOTS
    known, left = new_known(SLOTS if is_large else 1), np.empty(_STRETCH + 1, np.uint64)
    row = noted = due = 0
    while row < len(integers):
        count = others = _room(table, len(integers) - row)
        if is_large and row >= due:
            settle(table, known, noted)
            noted, due = note_known(table, known), row + _ROWS_PER_NOTE * table.size
        if noted:
            others = gather(known, integers, weights, row, count, left)
            _add(table, None, integers, weights, left[:others])
        else:
            _add(table, None, integers, weights, range(np.uint64(row), np.uint64(row + count)))
        row += count
        is_full = _fills(table, weights, row - count, count)
        if is_full or 3 * others > 2 * count or row == len(integers):
            settle(table, known, noted)
            noted = 0
        if is_full:
            cut(table)
            due = row


@compiled
def _room(table: Any, rows: int) -> int:
    """How many of these rows the table can take at once, if all are new."""
    reserve(table, 1)
    return min(rows, _STRETCH, min(working_limit(table.capacity), len(table.counts) - 1) - table.size)


@compiled
def _fills(table: Any, weights: Floats, row: int, count: int) -> bool:
    """Adds a stretch to the total. Returns whether the table is now due for a cut."""
    table.total += weights[row : row + count].sum() if len(weights) else count
    return table.size >= working_limit(table.capacity) - working_limit(table.capacity) // 16


@inlined
def _key_at(data: int | None, rows: Any, row: Any) -> Key:
    if data is None:
        first, last = integer_ends(rows[row])
        return Key(first, last, 9, 0, 0, 0)
    return key_of(data + rows[row], rows[row + np.uint64(1)] - rows[row])


@compiled
def _add(table: Any, data: int | None, rows: Ints, weights: Floats, which: Any) -> None:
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
