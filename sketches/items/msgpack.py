"""MessagePack is the form in which decoded values of every format reach the kernels.

Only our own code writes it, so it is read without checks. A *place* is the offset at which a value starts in its
buffer; null and a missing value have the place NOWHERE. A value's *head* gives its kind, and its number or size.
"""

import numpy as np

from ..native.column import Bytes, Column, Ints
from ..native.compiler import BYTES, INTS, compiled, inlined, kernel
from ..native.memory import (
    address_of,
    float_bits,
    load8,
    load16,
    load32,
    load64,
    move,
    same_bytes,
    store8,
    store32,
    swap_bytes,
)

# The kinds of value. Each is the code of its widest form.
NIL, NO, YES = 0xC0, 0xC2, 0xC3
BINARY, EXTENSION, REAL, NATURAL, SIGNED, STRING, ARRAY, MAP = 0xC6, 0xC9, 0xCB, 0xCF, 0xD3, 0xDB, 0xDD, 0xDF
HEAD_BYTES = 5
NOWHERE = -1


def values_in(array: bytes | Bytes) -> Column:
    """Returns the elements of one array, each as a row."""
    packed = np.frombuffer(array, np.uint8)
    return Column(packed, _offsets(packed))


@inlined
def put_head(target: int, kind: int, size: int) -> int:
    """Starts a string, an extension, an array or a map. Returns the address of what it holds."""
    store8(target, kind)
    store32(target + 1, swap_bytes(size) >> 32)
    return target + HEAD_BYTES


@inlined
def _big_endian(address: int, size: int) -> int:
    if size == 8:
        return swap_bytes(load64(address))
    if size == 4:
        return swap_bytes(load32(address)) >> 32 & 0xFFFFFFFF
    return swap_bytes(load16(address)) >> 48 & 0xFFFF if size == 2 else load8(address)


@inlined
def read_head(address: int) -> tuple[int, int, int]:
    """Returns a value's kind, its number or size, and the address after its head. The number of a REAL is its bits."""
    code = load8(address)
    if code in (STRING, MAP):  # the decoders write the widest forms, so those come first
        return code, _big_endian(address + 1, 4), address + HEAD_BYTES
    if code in (NATURAL, SIGNED):
        return code, _big_endian(address + 1, 8), address + 9
    if 0xA0 <= code <= 0xBF:
        return STRING, code & 0x1F, address + 1
    if code <= 0x7F or code >= 0xE0:
        return SIGNED, code if code <= 0x7F else code - 256, address + 1
    if code <= 0x9F:
        return ARRAY if code >= 0x90 else MAP, code & 0x0F, address + 1
    if code <= YES:
        return code, 0, address + 1
    if code <= EXTENSION:
        kind, size = BINARY if code <= BINARY else EXTENSION, 1 << (code - 0xC4) % 3
    elif code < REAL:
        return REAL, float_bits(np.uint32(_big_endian(address + 1, 4)).view(np.float32)), address + 5  # pyright: ignore
    elif code <= SIGNED:
        kind, size = code | 3, 1 << (code & 3)
    elif code <= 0xD8:
        return EXTENSION, 1 << (code - 0xD4), address + 1
    elif code < STRING:
        kind, size = STRING, 1 << (code - 0xD9)
    else:
        kind, size = code | 1, 2 << (code & 1)
    number, unused = _big_endian(address + 1, size), 64 - 8 * size
    return kind, number << unused >> unused if kind == SIGNED else number, address + 1 + size


@inlined
def after_value(at: int) -> int:
    """Returns the address after a value. What the decoders write most is skipped here, with no call."""
    if load8(at) == STRING:
        return at + HEAD_BYTES + _big_endian(at + 1, 4)
    return at + 9 if load8(at) in (NATURAL, SIGNED) else _after_any(at)


@compiled
def _after_any(at: int) -> int:
    values = 1
    while values:
        kind, number, at = read_head(at)
        at += number if kind in (STRING, BINARY) else number + 1 if kind == EXTENSION else 0
        values += (number if kind == ARRAY else 2 * number if kind == MAP else 0) - 1
    return at


@inlined
def _place(at: int, origin: int) -> int:
    return NOWHERE if load8(at) == NIL else at - origin


@kernel(BYTES, INTS, BYTES)
def members(packed: Bytes, places: Ints, key: Bytes) -> Ints:
    """Returns the place of a key's value in each map, or NOWHERE. Of two equal keys the last counts."""
    found, origin = np.full(len(places), NOWHERE), address_of(packed)
    for row, place in enumerate(places):
        kind, entries, at = read_head(origin + place) if place != NOWHERE else (NIL, 0, 0)
        for _ in range(entries if kind == MAP else 0):
            _kind, size, name = read_head(at)
            if size == len(key) and same_bytes(name, address_of(key), size):
                found[row] = _place(name + size, origin)
            at = after_value(name + size)
    return found


@kernel(BYTES, INTS)
def elements(packed: Bytes, places: Ints) -> tuple[Ints, Ints]:
    """Returns the place and the row of each array's elements. Null has none; any other value is its own element."""
    origin, total = address_of(packed), 0
    for place in places:
        kind, size, _ = read_head(origin + place) if place != NOWHERE else (NIL, 0, 0)
        total += size if kind == ARRAY else kind != NIL
    found, rows, count = np.empty(total, np.int64), np.empty(total, np.int64), 0
    for row, place in enumerate(places):
        kind, size, at = read_head(origin + place) if place != NOWHERE else (NIL, 0, 0)
        if kind != ARRAY:
            size, at = int(kind != NIL), origin + place
        for _ in range(size):
            found[count], rows[count] = _place(at, origin), row
            at, count = after_value(at), count + 1
    return found, rows


@kernel(BYTES, INTS)
def as_array(packed: Bytes, places: Ints) -> Bytes:
    """Returns the values at some places, which don't overlap, as one array."""
    array = np.empty(HEAD_BYTES + len(packed) + len(places), np.uint8)
    target = put_head(address_of(array), ARRAY, len(places))
    for place in places:
        store8(target, NIL)
        size = 1
        if place != NOWHERE:
            size = after_value(address_of(packed) + place) - address_of(packed) - place
            move(target, address_of(packed) + place, size)
        target += size
    return array[: target - address_of(array)]


@kernel(BYTES)
def _offsets(packed: Bytes) -> Ints:
    _, rows, at = read_head(address_of(packed))
    offsets = np.empty(rows + 1, np.int64)
    offsets[0] = at - address_of(packed)
    for row in range(rows):
        at = after_value(at)
        offsets[row + 1] = at - address_of(packed)
    return offsets
