"""This kernel rewrites MessagePack values as a column of items."""

import numpy as np

from ..native.column import Bytes, Ints
from ..native.compiler import BYTES, INTS, compiled, inlined, kernel
from ..native.memory import address_of, bits_float, load8, move, store8, store32, with_room
from .format import FALSE, FRACTION, INTEGER, LIST, MAX_DEPTH, NULL, OBJECT, SIGN, TRUE, UNSIGNED, put_number
from .msgpack import ARRAY, EXTENSION, MAP, NATURAL, NIL, NO, NOWHERE, REAL, SIGNED, STRING, YES, after_value, read_head

ITEM_EXTENSION = 0  # holds an item that is already encoded
_NO_ITEM, _REFUSED = -1, -2  # returned instead of a size


@inlined
def _put_scalar(target: int, kind: int, number: int, at: int) -> tuple[int, int]:
    """Writes a value whose head ends at `at`. Returns the address after it, and the size written."""
    if kind == STRING or (kind == EXTENSION and load8(at) == ITEM_EXTENSION):
        at += kind == EXTENSION
        move(target, at, number)
        return at + number, number
    if kind == SIGNED or (kind == NATURAL and number >= 0):
        return at, put_number(target, INTEGER, number ^ SIGN)
    if kind == NATURAL:
        return at, put_number(target, UNSIGNED, number)
    value = bits_float(number)
    if kind > YES and (kind != REAL or abs(value) >= 2.0**63):
        return at, _REFUSED
    if kind == REAL and value == np.floor(value):
        return at, put_number(target, INTEGER, int(value) ^ SIGN)
    if kind == REAL and not np.isnan(value):
        return at, put_number(target, FRACTION, ~number if number < 0 else number ^ SIGN)
    store8(target, FALSE if kind == NO else TRUE if kind == YES else NULL)
    return at, 1


@compiled
def _put_value(at: int, target: int, depth: int) -> tuple[int, int]:
    """Writes the value at `at`. Returns the address after it and the size written."""
    kind, number, at = read_head(at)
    if kind == MAP or (kind == ARRAY and depth == MAX_DEPTH):
        return at, _NO_ITEM
    if kind != ARRAY:
        return _put_scalar(target, kind, number, at)
    store8(target, LIST)
    size = 1
    for _ in range(number):
        at, element_size = _put_value(at, target + size + 4, depth + 1)
        if element_size < 0:
            return at, element_size
        store32(target + size, element_size)
        size += 4 + element_size
    return at, size


@kernel(BYTES, INTS)
def transcode(packed: Bytes, places: Ints) -> tuple[Bytes, Ints] | None:
    """Returns the items at places that don't overlap, or None if a value is bytes, an extension or a huge float."""
    most = len(packed) + 8 * len(places)  # only a list can grow by more than 8 bytes
    data, offsets = np.empty(most, np.uint8), np.empty(len(places) + 1, np.int64)
    offsets[0] = used = 0
    for row, place in enumerate(places):
        start = address_of(packed) + place
        kind, number, at = read_head(start) if place != NOWHERE else (NIL, 0, 0)
        if kind in (ARRAY, MAP):
            most += 13 * (after_value(start) - start) if kind == ARRAY else 0
            data = with_room(data, used, most - used)
            size = _put_value(start, address_of(data) + used, np.int64(0))[1]  # pyright: ignore[reportArgumentType]
            if size == _NO_ITEM:
                data[used], size = OBJECT, 1
        else:
            size = _put_scalar(address_of(data) + used, kind, number, at)[1]
        if size == _REFUSED:
            return None
        offsets[row + 1] = used = used + size
    return data[:used].copy(), offsets
