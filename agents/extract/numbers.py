"""This reads items as numbers. Text counts only as a plain decimal, since people mean different things by 1,234."""

import numpy as np

from ...sketches.items.format import BIG_INTEGER, FRACTION, INTEGER, NULL, number_at
from ...sketches.native.ascii import DOT, MINUS, PLUS, after_digits, is_blank, peek, peek_lower, trimmed
from ...sketches.native.column import Bytes, Column, Floats, Ints, Mask
from ...sketches.native.compiler import BYTES, INTS, inlined, kernel
from ...sketches.native.memory import address_of, move


def read_numbers(items: Column) -> tuple[Floats, Mask]:
    """Each item's number, or NaN where it has none; and which of those are null, empty or `-`."""
    numbers, blank, rows, numerals, offsets = _read(items.data, items.offsets)
    if len(rows):
        # Arrow rounds correctly, but fails on all if one is malformed: the kernel has picked those that are not.
        numbers[rows] = Column(numerals, offsets).to_arrow().cast("float64").to_numpy()
    return numbers, blank


@inlined
def _is_decimal(at: int, end: int) -> bool:
    start = at + (peek(at, end) in (PLUS, MINUS))
    at = after_digits(start, end)
    has_point = peek(at, end) == DOT
    at = after_digits(at + has_point, end)
    if at - start == has_point:
        return False
    if peek_lower(at, end) != ord("e"):
        return at == end
    at += 1 + (peek(at + 1, end) in (PLUS, MINUS))
    return at < end and after_digits(at, end) == end


@kernel(BYTES, INTS)
def _read(data: Bytes, offsets: Ints) -> tuple[Floats, Mask, Ints, Bytes, Ints]:
    """Returns the numbers and the blanks; then the rows whose text spells a number, and a column of those texts."""
    count, found = len(offsets) - 1, 0
    numbers, blank = np.empty(count), np.zeros(count, np.bool_)
    rows, numeral_offsets = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    numerals = np.empty(offsets[-1] - offsets[0], np.uint8)
    numeral_offsets[0] = 0
    for row in range(count):
        at, end = address_of(data) + offsets[row], address_of(data) + offsets[row + 1]
        tag = peek(at, end)
        if INTEGER <= tag <= FRACTION:
            numbers[row] = number_at(at)
            continue
        numbers[row] = np.nan
        at, end = trimmed(at + (tag == BIG_INTEGER), end)
        blank[row] = tag == NULL or is_blank(at, end)
        if _is_decimal(at, end):
            move(address_of(numerals) + numeral_offsets[found], at, end - at)
            rows[found], numeral_offsets[found + 1] = row, numeral_offsets[found] + end - at
            found += 1
    return numbers, blank, rows[:found], numerals, numeral_offsets[: found + 1]
