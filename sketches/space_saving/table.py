"""Filtered Space-Saving (Homem and Carvalho, 2010), with batch eviction. For compiled code only.

A counter promises `count - error <= truth <= count`. The filter's cell for an item bounds it while it has no
counter. Counters stay in order of arrival, so no result depends on the seed that places them.

A counter points at its item's bytes wherever they were first seen, since most are soon evicted. A table that outlives
its input must `own_items` first.
"""

from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.experimental import structref

from ..native.column import Floats
from ..native.compiler import compiled, inlined
from ..native.memory import address_of, hash_bytes, hash_with_ends, lasting_address_of, move, store64
from .keys import KEY, Key, key_of, put_key, same_item, scatter

MAX_CAPACITY = 2**24 - 1
MAX_WEIGHT = 2.0**53

_COUNTERS_IN_CACHE = 8191


@structref.register
class _TableType(types.StructRef):
    pass


class Table(structref.StructRefProxy):
    """Python holds a table only to hand it back to kernels."""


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
        ("slots", types.int32[::1]),  # open addressing; a counter's index, or -1
        ("cells", types.float64[::1]),  # no larger than those merged in, until something is evicted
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
    """While it takes a batch it may have more, as far as the processor's cache allows: each cut then serves more."""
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
    if table.size + more < len(table.counts):
        return
    size, room = table.size, power_of_two(table.size + more + 1)
    table.keys, table.cell_hashes = _grown(table.keys, size, room), _grown(table.cell_hashes, size, room)
    table.counts, table.errors = _grown(table.counts, size, room), _grown(table.errors, size, room)
    table.slots = np.empty(room * (8 if room <= _COUNTERS_IN_CACHE + 1 else 2), np.int32)
    place_all(table)


@compiled
def _grown(array: Any, used: int, room: int) -> Any:
    larger = np.empty(room, array.dtype)
    move(address_of(larger), address_of(array), used * array.itemsize)
    return larger


@compiled
def widen_filter(table: Any, size: int) -> None:
    """To a power of two. Its cells repeat, so every item keeps its bound."""
    old = table.cells
    if size > len(old):
        cells = table.cells = np.zeros(size)
        for cell in range(size if len(old) else 0):
            cells[cell] = old[cell & (len(old) - 1)]


@inlined
def cell_of(cells: Floats, cell_hash: int) -> float:
    return cells[np.uint64(cell_hash & (len(cells) - 1))] if len(cells) else 0.0


@inlined
def find(slots: Any, keys: Any, size: int, key: Key, seed: int) -> tuple[Any, Any]:
    """The index of an item's counter, which is `size` for a new one, and the slot for that index.

    The item is first put in the spare counter, for which an empty slot then stands. So known and new items take the
    same path, and the processor has no branch to guess.
    """
    put_key(keys[np.uint64(size)], key)
    slot = scatter(key, seed)
    while True:
        slot &= np.uint64(len(slots) - 1)
        held = np.int64(slots[slot])
        index = np.uint64(held + (held >> 63 & size + 1))
        if same_item(keys[index], key):
            return index, slot
        slot += np.uint64(1)


@compiled
def start_counters(table: Any, first_new: int) -> None:
    """Finishes the new counters: a new item may have been seen as often as its cell says."""
    keys, cells, counts, errors, cell_hashes = table.keys, table.cells, table.counts, table.errors, table.cell_hashes
    for index in range(np.uint64(first_new), np.uint64(table.size)):
        key = keys[index]
        cell_hashes[index] = cell_hash = hash_with_ends(key.first, key.last, key.length, key.address, 0)
        errors[index] = cell = cell_of(cells, cell_hash)
        counts[index] += cell


@compiled
def place_all(table: Any) -> None:
    slots, keys, seed = table.slots, table.keys, table.seed
    mask = np.uint64(len(slots) - 1)
    for slot in range(len(slots)):
        slots[slot] = -1
    for index in range(table.size):
        slot = scatter(keys[index], seed) & mask
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = index


@compiled
def items_size(table: Any, first: int) -> int:
    """The bytes of the items from this counter on."""
    size = 0
    for key in table.keys[first : table.size]:
        size += key.length
    return size


@compiled
def own_items(table: Any) -> None:
    """Copies the items that still lie in the input. When the room runs out, those of evicted counters go."""
    item_bytes, first, used = table.item_bytes, table.owned, table.used_bytes
    if used + items_size(table, first) > len(item_bytes):
        item_bytes, first, used = np.empty(2 * items_size(table, 0), np.uint8), 0, 0
    for key in table.keys[first : table.size]:
        target = lasting_address_of(item_bytes) + used
        if key.address:
            move(target, key.address, key.length)
        else:
            store64(target, key.first)
            store64(target + key.length - 8, key.last)
        key.address = target
        used += key.length
    table.item_bytes, table.owned, table.used_bytes = item_bytes, table.size, used


@compiled
def bounds(table: Any, address: int, length: int) -> tuple[float, float]:
    index, _ = find(table.slots, table.keys, table.size, key_of(address, length), table.seed)
    if index == np.uint64(table.size):
        return 0.0, cell_of(table.cells, hash_bytes(address, length, 0))
    return table.counts[index] - table.errors[index], table.counts[index]
