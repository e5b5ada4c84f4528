"""A shortcut for integers that have a counter, while a table takes a large batch. For compiled code only.

Each slot holds one such integer and its count. Others that hash there take the usual way, so the
hash needs no secret. Between `note_known` and `settle` the table must evict nothing, and all rows
must go through `gather`.
"""

from typing import Any

import numpy as np

from ..items.format import SIGN, integer_ends
from ..native.column import Floats, Ints
from ..native.compiler import compiled, inlined
from ..native.memory import swap_bytes

Known = tuple[Ints, Floats]

_BITS = 13
SLOTS = 1 << _BITS
_GOLDEN = 0x61C8864680B583EB


@inlined
def _slot_of(integer: int) -> Any:
    return np.uint64(integer * _GOLDEN) >> np.uint64(64 - _BITS)


@inlined
def _stranger_at(slot: Any) -> int:
    """What an empty slot holds: an integer that hashes elsewhere."""
    return int(slot == 0)


@inlined
def _integer_of(key: Any) -> tuple[int, bool]:
    """An item's value, and whether it is an integer at all."""
    integer = swap_bytes(key.last) ^ SIGN
    return integer, (key.length == 9) & (key.first == integer_ends(integer)[0])


@compiled
def new_known(slots: int) -> Known:
    integers = np.zeros(slots, np.int64)
    integers[0] = _stranger_at(0)
    return integers, np.zeros(slots)


@compiled
def note_known(table: Any, known: Known) -> int:
    """Gives slots to the oldest counters, which hold the steady items. Returns how many counters it looked at."""
    (integers, sums), keys, counts = known, table.keys, table.counts
    noted = min(table.size, SLOTS // 2)
    for index in range(noted - 1, -1, -1):
        integer, is_one = _integer_of(keys[index])
        if is_one:
            integers[_slot_of(integer)], sums[_slot_of(integer)] = integer, counts[index]
    return noted


@compiled
def settle(table: Any, known: Known, noted: int) -> None:
    """Moves the counts back to their counters, and empties the slots."""
    (integers, sums), keys, counts = known, table.keys, table.counts
    for index in range(noted):
        integer, is_one = _integer_of(keys[index])
        if is_one and integers[_slot_of(integer)] == integer:
            slot = _slot_of(integer)
            counts[index], integers[slot] = sums[slot], _stranger_at(slot)


@compiled
def gather(known: Known, rows: Ints, weights: Floats, first_row: int, count: int, left: Any) -> int:
    """Takes the rows whose integer has a slot. Returns how many others it put in `left`."""
    (integers, sums), others = known, np.uint64(0)
    factors = np.array([1.0, 0.0])  # a choice between the two would compile to a branch that can't be guessed
    for row in range(np.uint64(first_row), np.uint64(first_row + count)):
        slot = _slot_of(rows[row])
        misses = np.uint64(integers[slot] != rows[row])
        sums[slot] += (weights[row] if len(weights) else 1.0) * factors[misses]
        left[others] = row
        others += misses
    return np.int64(others)  # pyright: ignore[reportReturnType]
