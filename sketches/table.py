"""Filtered Space-Saving (Homem and Carvalho, 2010), with batch eviction. For compiled code only.

A counter promises `count - error <= truth <= count`. The filter's cell for an item bounds it while it has no
counter. Counters stay in order of arrival, so no result depends on the seed that places them.
"""

from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.experimental import structref

from .column import Floats, Ints
from .compiler import compiled, inlined
from .memory import address_of, hash_bytes, move, same_bytes, with_room
from .selection import threshold

MAX_CAPACITY = 2**24 - 1
MAX_WEIGHT = 2.0**53

_COUNTER = np.dtype(
    [("place", "i8"), ("start", "i8"), ("length", "i8"), ("count", "f8"), ("error", "f8"), ("cell_hash", "i8")]
)
_SLOTS_PER_COUNTER = 4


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
        ("counters", from_dtype(_COUNTER)[::1]),
        ("slots", types.int32[::1]),  # open addressing; a counter's index, or -1
        ("item_bytes", types.uint8[::1]),
        ("used_bytes", types.int64),
        ("cells", types.float64[::1]),  # empty until something is evicted
    ]
)


@inlined
def size_limit(capacity: int) -> int:
    return max(64, 2 * capacity)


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
def new_table(capacity: int, seed: int) -> Any:
    table: Any = structref.new(TABLE)  # pyright: ignore[reportCallIssue]
    table.capacity, table.seed, table.total, table.size, table.used_bytes = capacity, seed, 0.0, 0, 0
    table.counters = np.empty(4, _COUNTER)
    table.slots = np.full(4 * _SLOTS_PER_COUNTER, -1, np.int32)
    table.item_bytes = np.empty(128, np.uint8)
    table.cells = np.empty(0)
    return table


@compiled
def reserve(table: Any, counters: int, item_bytes: int) -> None:
    """Makes room for so many more counters and bytes."""
    table.item_bytes = with_room(table.item_bytes, table.used_bytes, item_bytes)
    if table.size + counters > len(table.counters):
        larger = np.empty(power_of_two(table.size + counters), _COUNTER)
        move(address_of(larger), address_of(table.counters), table.size * larger.itemsize)
        table.counters = larger
        table.slots = np.empty(len(larger) * _SLOTS_PER_COUNTER, np.int32)
        _place_all(table)


@compiled
def need_filter(table: Any) -> None:
    if len(table.cells) == 0:
        table.cells = np.zeros(filter_size(table.capacity))


@inlined
def cell_hash_of(address: int, length: int) -> int:
    return hash_bytes(address, length, 0)


@inlined
def cell_of(cells: Floats, cell_hash: int) -> float:
    return cells[np.uint64(cell_hash & (len(cells) - 1))] if len(cells) else 0.0


@inlined
def find(slots: Any, counters: Any, stored: int, place: int, address: int, length: int) -> tuple[int, Any]:
    """The index of an item's counter, or -1, and the slot that holds it or would. `stored` is where items start."""
    mask = np.uint64(len(slots) - 1)
    slot = np.uint64(place) & mask
    while slots[slot] >= 0:
        counter = counters[np.uint64(slots[slot])]
        if counter.place == place and counter.length == length and same_bytes(stored + counter.start, address, length):
            break
        slot = (slot + np.uint64(1)) & mask
    return slots[slot], slot


@inlined
def start_counter(counter: Any, cells: Floats, place: int, address: int, length: int, stored: int, start: int) -> None:
    """Fills in the counter of a new item, which may have been seen as often as its cell says."""
    move(stored + start, address, length)
    counter.place, counter.start, counter.length = place, start, length
    counter.cell_hash = cell_hash_of(address, length)
    counter.count = counter.error = cell_of(cells, counter.cell_hash)


@compiled
def insert(table: Any, data: int, offsets: Ints, weights: Floats, row: int, stop: int) -> None:
    """Counts the rows up to `stop` of the column at address `data`. With no weights, each row weighs 1."""
    while row < stop:
        reserve(table, min(stop - row, 32, size_limit(table.capacity) - table.size), offsets[row + 1] - offsets[row])
        row = _insert_while_room(table, data, offsets, weights, row, stop)
        if table.size >= size_limit(table.capacity):
            cut(table)


@compiled
def _insert_while_room(table: Any, data: int, offsets: Ints, weights: Floats, row: int, stop: int) -> int:
    slots, counters, cells, seed = table.slots, table.counters, table.cells, table.seed
    stored, used, byte_room = address_of(table.item_bytes), table.used_bytes, len(table.item_bytes)
    size, room = table.size, min(len(counters), size_limit(table.capacity))
    total = 0.0
    while row < stop and size < room:
        at = np.uint64(row)
        address, length = data + offsets[at], offsets[at + np.uint64(1)] - offsets[at]
        place = hash_bytes(address, length, seed)
        index, slot = find(slots, counters, stored, place, address, length)
        if index < 0:
            if used + length > byte_room:
                break
            slots[slot] = index = size
            start_counter(counters[np.uint64(size)], cells, place, address, length, stored, used)
            size, used = size + 1, used + length
        weight = weights[at] if len(weights) else 1.0
        counters[np.uint64(index)].count += weight
        total += weight
        row += 1
    table.size, table.used_bytes, table.total = size, used, table.total + total
    return row


@compiled
def cut(table: Any) -> None:
    """Evicts all but `capacity` counters.

    Half of the places go to the largest counts, which lets newcomers in and keeps errors within 2N/m. The rest go
    to the largest lower bounds, which keeps steady items from being pushed out by those newcomers.
    """
    size, counters = table.size, table.counters
    if size <= table.capacity:
        return
    by_count = (table.capacity + 1) // 2
    kept, scratch = np.empty(size, np.bool_), np.empty(size)
    for index in range(size):
        scratch[index] = counters[index].count
    least, ties = threshold(scratch, size, by_count, table.seed)
    others = 0
    for index in range(size):
        counter = counters[index]
        kept[index], ties = _passes(counter.count, least, ties)
        scratch[others] = counter.count - counter.error
        others += not kept[index]
    least, ties = threshold(scratch, others, table.capacity - by_count, table.seed)
    for index in range(size):
        counter = counters[index]
        passes, ties = _passes(-1.0 if kept[index] else counter.count - counter.error, least, ties)
        kept[index] |= passes
    _evict(table, kept)


@inlined
def _passes(value: float, least: float, ties: int) -> tuple[bool, int]:
    tied = (value == least) & (ties > 0)
    return (value > least) | tied, ties - tied


@compiled
def _evict(table: Any, kept: Any) -> None:
    need_filter(table)
    counters, cells, stored = table.counters, table.cells, address_of(table.item_bytes)
    size = used = 0
    for index in range(table.size):  # without branches, which the processor could not predict
        counter = counters[index]
        cell = np.uint64(counter.cell_hash & (len(cells) - 1))
        cells[cell] = max(cells[cell], counter.count * (not kept[index]))
        counters[np.uint64(size)] = counter
        size += kept[index]
    for index in range(size):
        counter = counters[index]
        if counter.start != used:
            move(stored + used, stored + counter.start, counter.length)
        counter.start = used
        used += counter.length
    table.size, table.used_bytes = size, used
    _place_all(table)


@compiled
def _place_all(table: Any) -> None:
    slots, counters = table.slots, table.counters
    mask = np.uint64(len(slots) - 1)
    for slot in range(len(slots)):
        slots[slot] = -1
    for index in range(table.size):
        slot = np.uint64(counters[index].place) & mask
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = index


@compiled
def bounds(table: Any, address: int, length: int) -> tuple[float, float]:
    place = hash_bytes(address, length, table.seed)
    index, _ = find(table.slots, table.counters, address_of(table.item_bytes), place, address, length)
    if index < 0:
        return 0.0, cell_of(table.cells, cell_hash_of(address, length))
    counter = table.counters[index]
    return counter.count - counter.error, counter.count
