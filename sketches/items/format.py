"""This is the format of an item's bytes. Two values are one item exactly when their encodings are equal.

Text is its UTF-8, so an Arrow string array is already a column of items. Every other type starts with a *tag*, a
byte that UTF-8 never uses. Numbers are big-endian with the sign flipped, so that bytes sort as values do.
"""

import numpy as np

from ..native.compiler import inlined
from ..native.memory import bits_float, load8, load64, store8, store64, swap_bytes

TEXT = 0  # what `tags` gives for text, which has no tag of its own
BIG_INTEGER = 0xF7  # decimal digits, for what fits in no 64 bits
NULL = 0xF8
FALSE = 0xF9
TRUE = 0xFA
INTEGER = 0xFB  # 8 bytes
UNSIGNED = 0xFC  # 8 bytes, from 2^63 up
FRACTION = 0xFD  # 8 bytes; never whole, never NaN
LIST = 0xFE  # each element after its size, in 4 little-endian bytes
OBJECT = 0xFF  # no item: stands for a mapping, or a list that holds one or nests deeper than MAX_DEPTH

MAX_DEPTH = 16
NUMBER_BYTES = 9  # with the tag
SIGN = -(2**63)


@inlined
def number_at(address: int) -> float:
    """Returns the value of the INTEGER, UNSIGNED or FRACTION item at an address."""
    tag, bits = load8(address), swap_bytes(load64(address + 1))
    if tag == INTEGER:
        return float(bits ^ SIGN)
    if tag == UNSIGNED:
        return float(np.uint64(bits))
    return bits_float(bits ^ SIGN if bits < 0 else ~bits)


@inlined
def put_number(address: int, tag: int, bits: int) -> int:
    store8(address, tag)
    store64(address + 1, swap_bytes(bits))
    return NUMBER_BYTES
