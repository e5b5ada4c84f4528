"""This turns any bytes into text. What is not UTF-8 becomes `\\xNN`, as under Python's `backslashreplace`."""

import numpy as np

from ...sketches.native.ascii import BACKSLASH, hex_digit
from ...sketches.native.column import Bytes, Column, Ints
from ...sketches.native.compiler import BYTES, INTS, compiled, inlined, kernel
from ...sketches.native.memory import address_of, load8, load64, move, store32

MAX_GROWTH = 4  # bytes of text for one byte
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F  # none is set in eight bytes of ASCII


def as_text(column: Column, starts: Ints | None = None, stops: Ints | None = None) -> Column:
    """The rows, or else the given spans of `column.data`, as text items."""
    if starts is None or stops is None:
        starts, stops = column.offsets[:-1], column.offsets[1:]
    return Column(*_as_text(column.data, starts, stops))


@inlined
def character_size(at: int, stop: int) -> int:
    """The size of the UTF-8 character at an address, or 0 if there is none. Overlong forms and surrogates are none."""
    first = load8(at)
    if first < 0x80:
        return 1
    size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    if not 0xC2 <= first <= 0xF4 or at + size > stop:
        return 0
    lowest = 0xA0 if first == 0xE0 else 0x90 if first == 0xF0 else 0x80
    highest = 0x9F if first == 0xED else 0x8F if first == 0xF4 else 0xBF
    for index in range(2, size):
        if load8(at + index) >> 6 != 2:
            return 0
    return size if lowest <= load8(at + 1) <= highest else 0


@inlined
def escape_of(byte: int) -> int:
    """The four characters of `\\xNN`, as a little-endian word."""
    return BACKSLASH | ord("x") << 8 | hex_digit(byte >> 4) << 16 | hex_digit(byte & 15) << 24


@compiled
def put_text(target: int, at: int, stop: int) -> int:
    """Writes the bytes between two addresses as text, where there is room for MAX_GROWTH each. Returns the end."""
    start = at
    while at < stop:
        size = 8 if at + 8 <= stop and load64(at) & _HIGH_BITS == 0 else character_size(at, stop)
        if size == 0:
            move(target, start, at - start)
            target += at - start + 4
            store32(target - 4, escape_of(load8(at)))
            start = at + 1
        at += max(size, 1)
    move(target, start, stop - start)
    return target + stop - start


@kernel(BYTES, INTS, INTS)
def _as_text(data: Bytes, starts: Ints, stops: Ints) -> tuple[Bytes, Ints]:
    total = 0
    for row in range(len(starts)):
        if not 0 <= starts[row] <= stops[row] <= len(data):
            raise IndexError("no such span")
        total += stops[row] - starts[row]
    text = np.empty(MAX_GROWTH * total, np.uint8)  # pages that are never written cost no memory
    offsets = np.empty(len(starts) + 1, np.int64)
    offsets[0] = 0
    base, target = address_of(data), address_of(text)
    for row in range(len(starts)):
        offsets[row + 1] = put_text(target + offsets[row], base + starts[row], base + stops[row]) - target
    return text[: offsets[-1]], offsets
