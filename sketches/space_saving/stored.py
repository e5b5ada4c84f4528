"""A stored sketch is a table as bytes. This module writes one, and merges one into a table.

Version 1, little-endian:

    "TK"  version:u8  widths:u8  capacity:u32  counters:u32  cells:u32  total:f64
    item lengths, counts, errors, cells    four arrays of numbers
    items                                  end to end
    checksum:u64                           `hash_bytes` of all before it

Each array has two bits in `widths`, lowest first: its numbers are u8, u16, u32 or f64, the narrowest that is exact.
"""

import struct
from typing import Any

import numpy as np

from ..damage import DamagedError
from ..limits import MAX_CAPACITY
from ..native.checksum import CHECKSUM_BYTES
from ..native.column import Bytes, Floats, Ints
from ..native.compiler import compiled, inlined
from ..native.memory import (
    address_of,
    bits_float,
    float_bits,
    hash_bytes,
    load8,
    load16,
    load32,
    load64,
    move,
    store8,
    store16,
    store32,
    store64,
    with_room,
)
from .eviction import bring_to_rest
from .table import add_rows, cell_of, filter_size, items_size, size_limit, widen_filter

VERSION = 1
_MAGIC = int.from_bytes(b"TK", "little")
_HEADER_BYTES = 24
_SIZES = struct.Struct("<4xII")  # the capacity and the number of counters
_TOTAL = struct.Struct("<16xd")
_MAX_NUMBER = 1e200  # far above any real total, and so far below infinity that no sum gets there


def is_cut_to(sketch: bytes, capacity: int) -> bool:
    """Says whether a stored sketch has this capacity, and no more counters."""
    own_capacity, size = _SIZES.unpack_from(sketch) if len(sketch) >= _HEADER_BYTES else (0, 0)
    return size <= own_capacity == capacity


def total_of(sketch: bytes) -> float:
    """Reads a stored sketch's total weight from its header, without checking the rest."""
    return _TOTAL.unpack_from(sketch)[0]


@compiled
def write(table: Any, buffer: Bytes, used: int) -> tuple[Bytes, int]:
    """Appends the table to a buffer. Returns the buffer, which may be a new one, and its used length."""
    size, cells, keys = table.size, table.cells, table.keys[: table.size]
    lengths, counts, errors = np.empty(size), table.counts[:size], table.errors[:size]
    for index, key in enumerate(keys):
        lengths[index] = key.length
    most = _HEADER_BYTES + 8 * (3 * size + len(cells)) + items_size(table, 0) + CHECKSUM_BYTES
    buffer = with_room(buffer, used, most)
    start = address_of(buffer) + used
    at, widths = start + _HEADER_BYTES, 0
    for position, numbers in enumerate((lengths, counts, errors, cells)):
        width = _write_numbers(numbers, at)
        at += len(numbers) << width
        widths |= width << 2 * position
    store32(start, _MAGIC | VERSION << 16 | widths << 24)
    store32(start + 4, table.capacity)
    store32(start + 8, size)
    store32(start + 12, len(cells))
    store64(start + 16, float_bits(table.total))
    for key in keys:
        move(at, key.address, key.length)
        at += key.length
    store64(at, hash_bytes(start, at - start))
    return buffer, used + at - start + CHECKSUM_BYTES


@compiled
def checked_capacity(start: int, length: int) -> int:
    """Returns the capacity of a stored sketch. Raises DamagedError unless its header and checksum are sound."""
    if length < _HEADER_BYTES + CHECKSUM_BYTES or load16(start) != _MAGIC:
        raise DamagedError("these bytes are not a sketch, or it is cut short")
    if load8(start + 2) != VERSION:
        raise DamagedError("the sketch is damaged, or in a format that only a newer topstream reads")
    if load64(start + length - CHECKSUM_BYTES) != hash_bytes(start, length - CHECKSUM_BYTES):
        raise DamagedError("the sketch's checksum does not match: it is damaged or cut short")
    capacity, size, cells = load32(start + 4), load32(start + 8), load32(start + 12)
    fits = 1 <= capacity <= MAX_CAPACITY and size < size_limit(capacity) and cells <= filter_size(capacity)
    if not fits or cells & (cells - 1):
        raise DamagedError("the sketch claims an impossible size")
    return capacity


@compiled
def stored_length(start: int, end: int) -> int:
    """Returns the length that the stored sketch at `start` claims, or else all up to `end`. It checks nothing more."""
    if end - start < _HEADER_BYTES:
        return end - start
    widths, size, length = load8(start + 3), load32(start + 8), _HEADER_BYTES + CHECKSUM_BYTES
    length += (size << (widths & 3)) + (size << (widths >> 2 & 3)) + (size << (widths >> 4 & 3))
    length += load32(start + 12) << (widths >> 6)
    if length > end - start or widths & 3 == 3:
        return end - start
    for index in range(size):
        length += int(_load_number(start + _HEADER_BYTES + (index << (widths & 3)), widths & 3))
    return min(length, end - start)


@compiled
def absorb(table: Any, start: int, length: int) -> None:
    """Merges a stored sketch into a table. A side that lacks an item adds that item's own cell to count and error.

    After a DamagedError the table is of no further use.
    """
    checked_capacity(start, length)
    widths, size, total = load8(start + 3), load32(start + 8), bits_float(load64(start + 16))
    end = start + length - CHECKSUM_BYTES
    if not 0 <= total <= _MAX_NUMBER:
        raise DamagedError("the sketch holds an impossible total")
    lengths, at = _read_numbers(start + _HEADER_BYTES, end, size, widths & 3)
    counts, at = _read_numbers(at, end, size, widths >> 2 & 3)
    errors, at = _read_numbers(at, end, size, widths >> 4 & 3)
    their_cells, at = _read_numbers(at, end, load32(start + 12), widths >> 6)
    if widths & 3 == 3 or lengths.sum() != end - at:
        raise DamagedError("the sketch's items don't fit its length")

    indexes = add_rows(table, at, _offsets_of(lengths), counts)
    _add_errors(table, indexes, counts, errors, their_cells)
    if len(their_cells):
        _add_filter(table, their_cells)
    table.total += total
    bring_to_rest(table)


@compiled
def _offsets_of(lengths: Floats) -> Ints:
    offsets, end = np.zeros(len(lengths) + 1, np.int64), 0
    for row in range(len(lengths)):
        offsets[row + 1] = end = end + int(lengths[row])
    return offsets


@compiled
def _add_errors(table: Any, indexes: Any, counts: Floats, errors: Floats, their_cells: Floats) -> None:
    """Adds their errors to our counters at `indexes`. Each of our other counters gets its cell of their filter."""
    is_theirs, our_counts, our_errors = np.zeros(table.size, np.bool_), table.counts, table.errors
    for row, index in enumerate(indexes):
        if is_theirs[index] or errors[row] > counts[row]:
            raise DamagedError("the sketch holds an impossible counter")
        is_theirs[index] = True
        our_errors[index] += errors[row]
    if len(their_cells):
        for index, cell_hash in enumerate(table.cell_hashes[: table.size]):
            cell = cell_of(their_cells, cell_hash) * (not is_theirs[index])
            our_counts[index] += cell
            our_errors[index] += cell


@compiled
def _add_filter(table: Any, theirs: Floats) -> None:
    """Adds their cells to ours. A larger filter first shrinks to our size by taking maxima; a smaller one repeats."""
    widen_filter(table, min(len(theirs), filter_size(table.capacity)))
    cells = table.cells
    for cell in range(len(cells), len(theirs)):
        theirs[cell & (len(cells) - 1)] = max(theirs[cell & (len(cells) - 1)], theirs[cell])
    span = min(len(cells), len(theirs))
    for first in range(0, len(cells), span):
        part = cells[first:]
        for cell in range(span):
            part[cell] += theirs[cell]


@compiled
def _write_numbers(numbers: Floats, at: int) -> int:
    """Writes numbers in the narrowest exact width, and returns that: each takes `1 << width` bytes."""
    bits, whole = 0, True
    for index in range(len(numbers)):
        integer = int(min(numbers[index], 2.0**32))
        bits |= integer
        whole &= integer == numbers[index]
    width = 3 if bits >> 32 or not whole else 2 if bits >> 16 else 1 if bits >> 8 else 0
    for index in range(len(numbers)):
        _store_number(at + (index << width), width, numbers[index])
    return width


@compiled
def _read_numbers(at: int, end: int, size: int, width: int) -> tuple[Floats, int]:
    if at + (size << width) > end:
        raise DamagedError("the sketch claims more than its bytes hold")
    numbers, sound = np.empty(size), True
    for index in range(size):
        numbers[index] = number = _load_number(at + (index << width), width)
        sound &= (number >= 0) & (number <= _MAX_NUMBER)
    if not sound:
        raise DamagedError("the sketch holds an impossible number")
    return numbers, at + (size << width)


@inlined
def _store_number(at: int, width: int, number: float) -> None:
    if width == 0:
        store8(at, int(number))
    elif width == 1:
        store16(at, int(number))
    elif width == 2:
        store32(at, int(number))
    else:
        store64(at, float_bits(number))


@inlined
def _load_number(at: int, width: int) -> float:
    if width == 3:
        return bits_float(load64(at))
    return float(load8(at) if width == 0 else load16(at) if width == 1 else load32(at))
