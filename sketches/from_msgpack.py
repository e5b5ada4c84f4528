"""A MessagePack array, as msgspec writes it, to a column of items. Raises ValueError for a value that it can't take."""

import numpy as np

from .column import Bytes, Ints
from .compiler import BYTES, compiled, inlined, kernel
from .item_format import FALSE, FRACTION, INTEGER, LIST, MAX_DEPTH, NULL, OBJECT, SIGN, TRUE, UNSIGNED, put_number
from .memory import address_of, bits_float, load8, move, store8, store32, with_room


@inlined
def _big_endian(address: int, size: int) -> int:
    value = 0
    for at in range(size):
        value = value << 8 | load8(address + at)
    return value


@inlined
def _read_head(address: int) -> tuple[int, int, int]:
    """A MessagePack head: its kind (the first code of its family), its number or size, and its own length."""
    code = load8(address)
    if 0xA0 <= code <= 0xBF:
        return 0xD9, code & 0x1F, 1
    if code <= 0x7F or code >= 0xE0:
        return 0xD0, code if code <= 0x7F else code - 256, 1
    if code <= 0x9F:
        return 0xDC if code >= 0x90 else 0xDE, code & 0x0F, 1
    if code <= 0xC3:
        return code, 0, 1
    if 0xD4 <= code <= 0xD8:
        return 0xC7, 1 << (code - 0xD4), 1
    if code >= 0xDC:
        kind, size = code & 0xFE, 2 << (code & 1)
    elif code >= 0xD9:
        kind, size = 0xD9, 1 << (code - 0xD9)
    elif code >= 0xCC:
        kind, size = code & 0xFC, 1 << (code & 3)
    elif code == 0xCB:
        kind, size = code, 8
    elif 0xC7 <= code <= 0xC9:
        kind, size = 0xC7, 1 << (code - 0xC7)
    else:
        return code, 0, 1
    number = _big_endian(address + 1, size)
    unused = 64 - 8 * size
    return kind, number << unused >> unused if kind == 0xD0 else number, 1 + size


@compiled
def _put_constant(target: int, kind: int, number: int) -> int:
    """Writes a null, boolean or number. Returns its size, or 0 for a value that it can't take."""
    if kind == 0xD0 or (kind == 0xCC and number >= 0):
        return put_number(target, INTEGER, number ^ SIGN)
    if kind == 0xCC:
        return put_number(target, UNSIGNED, number)
    if kind == 0xCB:
        value = bits_float(number)
        if abs(value) >= 2.0**63:
            return 0
        if value == np.floor(value):
            return put_number(target, INTEGER, int(value) ^ SIGN)
        if value == value:
            return put_number(target, FRACTION, ~number if number < 0 else number ^ SIGN)
    elif kind > 0xC3:
        return 0
    store8(target, FALSE if kind == 0xC2 else TRUE if kind == 0xC3 else NULL)
    return 1


@compiled
def _skip(at: int, values: int) -> int:
    """The address after so many MessagePack values."""
    while values:
        kind, number, head = _read_head(at)
        at += head + (number if kind == 0xD9 else number + 1 if kind == 0xC7 else 0)
        values += (number if kind == 0xDC else 2 * number if kind == 0xDE else 0) - 1
        if 0xC4 <= kind <= 0xC6:
            raise ValueError("bytes need the slow path")
    return at


@compiled
def _put_value(at: int, target: int, depth: int) -> tuple[int, int]:
    """Writes the value at `at`. Returns the address after it and the size written, which is -1 for an OBJECT."""
    kind, number, head = _read_head(at)
    at += head
    if kind == 0xD9 or (kind == 0xC7 and load8(at) == 0):
        at += kind == 0xC7
        move(target, at, number)
        return at + number, number
    if kind == 0xDE or (kind == 0xDC and depth == MAX_DEPTH):
        return at, -1
    if kind != 0xDC:
        size = _put_constant(target, kind, number)
        if size == 0:
            raise ValueError("this value needs the slow path")
        return at, size
    store8(target, LIST)
    size = 1
    for _ in range(number):
        at, element_size = _put_value(at, target + size + 4, depth + 1)
        if element_size < 0:
            return at, -1
        store32(target + size, element_size)
        size += 4 + element_size
    return at, size


@kernel(BYTES)
def transcode(packed: Bytes) -> tuple[Bytes, Ints]:
    _, rows, head = _read_head(address_of(packed))
    at = address_of(packed) + head
    data = np.empty(len(packed) + 8 * rows, np.uint8)
    offsets = np.empty(rows + 1, np.int64)
    offsets[0] = used = 0
    for row in range(rows):
        kind, number, head = _read_head(at)
        if kind == 0xD9:
            move(address_of(data) + used, at + head, number)
            at, used = at + head + number, used + number
        else:
            end = _skip(at, 1)
            if kind == 0xDC:  # only a list can grow by more than the 8 bytes that each row has spare
                rest = address_of(packed) + len(packed) - end + 8 * (rows - row)
                data = with_room(data, used, 13 * (end - at) + rest)
            size = _put_value(at, address_of(data) + used, np.int64(0))[1]  # pyright: ignore[reportArgumentType]
            if size < 0:
                data[used], size = OBJECT, 1
            at, used = end, used + size
        offsets[row + 1] = used
    return data[:used], offsets
