"""A table is a sketch in memory: arrays of counters, a hash index over them, and the filter.

Counters stay in order of arrival, so no result depends on the index's seed. A counter points at its item's bytes where
they were first seen, since most are soon evicted. A table that outlives its input must call `own_items` first.
"""

from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.experimental import structref

from ..native.column import Floats, Ints
from ..native.compiler import compiled, inlined
from ..native.memory import address_of, hash_bytes, lasting_address_of, move
from .keys import KEY, Key, key_of, put_key, same_item, slot_hash

_COUNTERS_IN_CACHE = 8191  # about as many as fit in the processor's cache


@structref.register
class _TableType(types.StructRef):
    pass


class Table(structref.StructRefProxy):
    """This is a table as Python holds it, only to hand it back to kernels."""


structref.define_boxing(_TableType, Table)
TABLE = _TableType(
    [
        ("capacity", types.int64),
        ("seed", types.int64),
        ("total", types.float64),
        ("size", types.int64),
        # The counters. There is always room for one more than `size`.
        ("keys", from_dtype(KEY)[::1]),
        ("counts", types.float64[::1]),
        ("errors", types.float64[::1]),
        ("cell_hashes", types.int64[::1]),
        ("slots", types.int32[::1]),  # the hash index, with linear probing: a counter's index, or -1
        ("cells", types.float64[::1]),  # the filter; empty until a cut, or a merge with a sketch that had one
        ("owned", types.int64),  # how many of the first counters point into `item_bytes`
        ("item_bytes", types.uint8[::1]),
        ("used_bytes", types.int64),
    ]
)


@inlined
def size_limit(capacity: int) -> int:
    """A table at rest has fewer counters than this."""
    return max(64, 2 * capacity)


@inlined
def working_limit(capacity: int) -> int:
    """During a batch a table may have this many counters, which makes cuts rarer."""
    return max(size_limit(capacity), min(8 * capacity, _COUNTERS_IN_CACHE))


@compiled
def power_of_two(at_least: int) -> int:
    power = 1
    while power < at_least:
        power *= 2
    return power


@inlined
def filter_size(capacity: int) -> int:
    return power_of_two(6 * capacity)


@compiled
def new_table(capacity: int, seed: int, room: int) -> Any:
    table: Any = structref.new(TABLE)  # pyright: ignore[reportCallIssue]
    table.capacity, table.seed, table.total, table.size, table.owned, table.used_bytes = capacity, seed, 0.0, 0, 0, 0
    table.cells = table.counts = table.errors = np.empty(0)
    table.keys, table.cell_hashes, table.item_bytes = np.empty(0, KEY), np.empty(0, np.int64), np.empty(0, np.uint8)
    reserve(table, min(room, working_limit(capacity)))
    return table


@compiled
def reserve(table: Any, more: int) -> None:
    """Makes room for more counters, and for the spare one that `_find` needs."""
    if table.size + more < len(table.counts):
        return
    size, room = table.size, power_of_two(table.size + more + 1)
    table.keys, table.cell_hashes = _grown(table.keys, size, room), _grown(table.cell_hashes, size, room)
    table.counts, table.errors = _grown(table.counts, size, room), _grown(table.errors, size, room)
    table.slots = np.empty(room * (8 if room <= _COUNTERS_IN_CACHE + 1 else 2), np.int32)
    refill_slots(table)


@compiled
def _grown(array: Any, used: int, room: int) -> Any:
    larger = np.empty(room, array.dtype)
    move(address_of(larger), address_of(array), used * array.itemsize)
    return larger


@compiled
def widen_filter(table: Any, size: int) -> None:
    """Grows the filter to `size`, a power of two. The old cells repeat, so every item keeps its bound."""
    old = table.cells
    if size > len(old):
        cells = table.cells = np.zeros(size)
        for cell in range(size if len(old) else 0):
            cells[cell] = old[cell & (len(old) - 1)]


@inlined
def cell_of(cells: Floats, cell_hash: int) -> float:
    return cells[np.uint64(cell_hash & (len(cells) - 1))] if len(cells) else 0.0


@inlined
def _find(slots: Any, keys: Any, size: int, key: Key, seed: int) -> tuple[Any, Any]:
    """Returns the index of an item's counter, which is `size` for a new item, and its slot.

    The key is first copied to the spare counter at `size`, and an empty slot counts as pointing there. So every search
    ends in a match, and the processor need not guess whether the item is new.
    """
    put_key(keys[np.uint64(size)], key)
    slot = slot_hash(key, seed)
    while True:
        slot &= np.uint64(len(slots) - 1)
        held = np.int64(slots[slot])
        index = np.uint64(held + (held >> 63 & size + 1))  # -1 becomes `size`
        if same_item(keys[index], key):
            return index, slot
        slot += np.uint64(1)


@compiled
def add_rows(table: Any, data: int, offsets: Ints, weights: Floats) -> Any:
    """Adds each row's weight to its item's counter, which may be a new one. Returns the index of each row's counter.

    The rows are a column's, and `data` is the address of its bytes. With no weights, each row weighs 1.
    """
    indexes = np.empty(len(offsets) - 1, np.uint64)
    reserve(table, len(indexes))
    slots, keys, counts, size, seed = table.slots, table.keys, table.counts, table.size, table.seed
    for row in range(len(indexes)):
        counts[np.uint64(size)] = 0.0
        index, slot = _find(slots, keys, size, key_of(data + offsets[row], offsets[row + 1] - offsets[row]), seed)
        indexes[row] = slots[slot] = index
        size += index == np.uint64(size)
        counts[index] += weights[row] if len(weights) else 1.0
    first_new, table.size = table.size, size
    _add_cells(table, first_new)
    return indexes


@compiled
def _add_cells(table: Any, first_new: int) -> None:
    """Adds each new counter's cell to its count, as its error: the item may have had that much before."""
    keys, cells, counts, errors, cell_hashes = table.keys, table.cells, table.counts, table.errors, table.cell_hashes
    for index in range(np.uint64(first_new), np.uint64(table.size)):
        cell_hashes[index] = cell_hash = hash_bytes(keys[index].address, keys[index].length)
        errors[index] = cell = cell_of(cells, cell_hash)
        counts[index] += cell


@compiled
def refill_slots(table: Any) -> None:
    slots, keys, seed = table.slots, table.keys, table.seed
    mask = np.uint64(len(slots) - 1)
    for slot in range(len(slots)):
        slots[slot] = -1
    for index in range(table.size):
        slot = slot_hash(keys[index], seed) & mask
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = index


@compiled
def items_size(table: Any, first: int) -> int:
    """Returns how many bytes the items take, from the counter `first` on."""
    size = 0
    for key in table.keys[first : table.size]:
        size += key.length
    return size


@compiled
def own_items(table: Any) -> None:
    """Copies the items that still lie in the input to `item_bytes`. If that is full, it is rebuilt from live items."""
    item_bytes, first, used = table.item_bytes, table.owned, table.used_bytes
    if used + items_size(table, first) > len(item_bytes):
        item_bytes, first, used = np.empty(2 * items_size(table, 0), np.uint8), 0, 0
    for key in table.keys[first : table.size]:
        target = lasting_address_of(item_bytes) + used
        move(target, key.address, key.length)
        key.address = target
        used += key.length
    table.item_bytes, table.owned, table.used_bytes = item_bytes, table.size, used


@compiled
def bounds(table: Any, address: int, length: int) -> tuple[float, float]:
    index, _ = _find(table.slots, table.keys, table.size, key_of(address, length), table.seed)
    if index == np.uint64(table.size):
        return 0.0, cell_of(table.cells, hash_bytes(address, length))
    return table.counts[index] - table.errors[index], table.counts[index]
