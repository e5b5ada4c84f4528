"""Items as bytes: two values are one item exactly when their encodings are equal.

Text is its UTF-8, so an Arrow string array is already a column of items. Every other type starts with a byte
that UTF-8 never uses. Numbers are big-endian with the sign flipped, so that bytes sort as values do.
"""

import math
import struct
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from .column import Bytes, Column, Ints
from .compiler import BYTES, INT, INTS, compiled, inlined, kernel
from .memory import address_of, bits_float, load8, load64, move, store8, store32, store64, swap_bytes, with_room

Item = str | int | float | bool | None | list["Item"]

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
_SIGN = -(2**63)
_NULL_ITEM = bytes([NULL])
_ARROW_TEXT = (pa.string(), pa.large_string(), pa.string_view())


def encode(values: Any) -> Column:
    """The items of a sequence, or of a NumPy or Arrow array. NaN is null; dates, decimals and bytes are text."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and are_integers(values) and values.dtype != np.uint64:
        return Column(*_encode_integers(np.ascontiguousarray(values, np.int64)))
    if isinstance(values, pa.ChunkedArray):
        chunks: Any = values
        return Column.joined([encode(chunk) for chunk in chunks.chunks] or [encode([])])
    if isinstance(values, pa.Array):
        return _encode_arrow(values)
    if isinstance(values, np.ndarray) and values.dtype == "datetime64[ns]":  # else they would become integers
        values = values.astype("datetime64[us]")
    return _encode_list(values.tolist() if isinstance(values, np.ndarray) else values)


def encode_checked(values: Any) -> Column:
    """Like `encode`, but raises TypeError for a value that is no item."""
    items = encode(values)
    if getattr(values, "type", None) not in _ARROW_TEXT and OBJECT in tags(items):
        raise TypeError(f"an item is text, a number, a boolean, None, or a list of these at most {MAX_DEPTH} deep")
    return items


def are_integers(values: Any) -> bool:
    """Whether this is a NumPy or Arrow array of integers, which cannot hold a value that is no item."""
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "iu"
    return isinstance(values, pa.Array | pa.ChunkedArray) and pa.types.is_integer(values.type)


def are_canonical(items: Column) -> bool:
    """Whether these are the very bytes that `encode` gives for some values. May raise ValueError instead."""
    return encode(decode_all(items)).to_list() == items.to_list()


def decode_all(items: Column) -> list[Item]:
    if (items.packed() < 0x80).all():
        text = items.packed().tobytes().decode("ascii")
        return [text[start:stop] for start, stop in pairwise((items.offsets - items.offsets[0]).tolist())]
    return [decode(item) for item in items.to_list()]


def decode(encoded: bytes, depth: int = 0) -> Item:
    """The value of one item. Raises ValueError for bytes that encode none."""
    if not encoded or encoded[0] < BIG_INTEGER:
        return encoded.decode("utf-8", "surrogatepass")
    tag, body = encoded[0], encoded[1:]
    if tag in (NULL, FALSE, TRUE) and not body:
        return None if tag == NULL else tag == TRUE
    if tag in (INTEGER, UNSIGNED) and len(body) == 8:
        return int.from_bytes(body) + (_SIGN if tag == INTEGER else 0)
    if tag == FRACTION and len(body) == 8:
        bits = int.from_bytes(body)
        return struct.unpack(">d", (bits ^ (2**63 if bits >> 63 else 2**64 - 1)).to_bytes(8))[0]
    if tag == BIG_INTEGER:
        return int(body)
    if tag == LIST and depth < MAX_DEPTH:
        return [decode(element, depth + 1) for element in _elements(body)]
    raise ValueError("these bytes are not an item")


def tags(items: Column) -> Bytes:
    """The type of each item: TEXT, NULL, INTEGER and so on."""
    return _tags(items.data, items.offsets)


def compose(fields: Sequence[Column]) -> Column:
    """One list item for each row of several columns."""
    joined = Column.joined(fields)
    return Column(*_compose(joined.data, joined.offsets, len(fields)))


def _elements(body: bytes) -> list[bytes]:
    elements, at = [], 0
    while at < len(body):
        start = at + 4
        at = start + int.from_bytes(body[at:start], "little")
        elements.append(body[start:at])
    if at != len(body):
        raise ValueError("a list item is cut short")
    return elements


def _encode_arrow(array: Any) -> Column:
    if pa.types.is_dictionary(array.type):
        return _encode_arrow(array.dictionary_decode())
    if array.type in _ARROW_TEXT:
        return Column.from_arrow(array.cast(pa.large_binary()).fill_null(_NULL_ITEM) if array.null_count else array)
    if are_integers(array) and not array.null_count:
        return encode(array.to_numpy())
    return _encode_list(array.to_pylist())


def _encode_list(values: Sequence[Any]) -> Column:
    """msgspec walks the Python objects, and a kernel rewrites its MessagePack. Rare values take a slower way in."""
    try:
        return _from_msgpack(msgspec.msgpack.encode(values))
    except (OverflowError, RecursionError, TypeError, ValueError):
        return _from_msgpack(msgspec.msgpack.encode([_packable(value, 0) for value in values]))


def _from_msgpack(packed: bytes) -> Column:
    return Column(*_transcode(np.frombuffer(packed, np.uint8)))


def _packable(value: Any, depth: int) -> Any:
    """The same item as a value that `_transcode` takes. An extension of type 0 holds an item already encoded."""
    match value:
        case None | bool():
            return value
        case str():
            return msgspec.msgpack.Ext(0, value.encode("utf-8", "surrogatepass"))
        case bytes() | bytearray() | memoryview():
            return bytes(value).decode("utf-8", "backslashreplace")
        case int():
            return int(value) if _SIGN <= value < 2**64 else msgspec.msgpack.Ext(0, b"%c%d" % (BIG_INTEGER, value))
        case float() if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        case float():
            return _packable(int(value), depth) if value.is_integer() else float(value)
        case list() | tuple() if depth < MAX_DEPTH:
            return [_packable(element, depth + 1) for element in value]
        case list() | tuple() | dict():
            return {}
        case np.generic() | np.ndarray():
            return _packable(value.tolist(), depth)
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case _:
            return msgspec.to_builtins(value)


@inlined
def number_at(address: int) -> float:
    """The value of the INTEGER, UNSIGNED or FRACTION item at an address, for compiled code."""
    tag, bits = load8(address), swap_bytes(load64(address + 1))
    if tag == INTEGER:
        return float(bits ^ _SIGN)
    if tag == UNSIGNED:
        return float(np.uint64(bits))
    return bits_float(bits ^ _SIGN if bits < 0 else ~bits)


@inlined
def _put_number(address: int, tag: int, bits: int) -> int:
    store8(address, tag)
    store64(address + 1, swap_bytes(bits))
    return 9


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
    """Writes a null, boolean or number. Returns its size, or 0 for a value that needs `_packable`."""
    if kind == 0xD0 or (kind == 0xCC and number >= 0):
        return _put_number(target, INTEGER, number ^ _SIGN)
    if kind == 0xCC:
        return _put_number(target, UNSIGNED, number)
    if kind == 0xCB:
        value = bits_float(number)
        if abs(value) >= 2.0**63:
            return 0
        if value == np.floor(value):
            return _put_number(target, INTEGER, int(value) ^ _SIGN)
        if value == value:
            return _put_number(target, FRACTION, ~number if number < 0 else number ^ _SIGN)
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
def _transcode(packed: Bytes) -> tuple[Bytes, Ints]:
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


@kernel(INTS)
def _encode_integers(values: Ints) -> tuple[Bytes, Ints]:
    data = np.empty(9 * len(values), np.uint8)
    offsets = np.empty(len(values) + 1, np.int64)
    offsets[0] = 0
    for row in range(len(values)):
        offsets[row + 1] = 9 * row + _put_number(address_of(data) + 9 * row, INTEGER, values[row] ^ _SIGN)
    return data, offsets


@kernel(BYTES, INTS)
def _tags(data: Bytes, offsets: Ints) -> Bytes:
    found = np.empty(len(offsets) - 1, np.uint8)
    for row in range(len(found)):
        first = data[offsets[row]] if offsets[row + 1] > offsets[row] else TEXT
        found[row] = first if first >= BIG_INTEGER else TEXT
    return found


@kernel(BYTES, INTS, INT)
def _compose(data: Bytes, offsets: Ints, fields: int) -> tuple[Bytes, Ints]:
    """The input holds all rows of the first field, then all of the second, and so on."""
    rows = (len(offsets) - 1) // fields
    lists = np.empty(offsets[-1] - offsets[0] + rows * (1 + 4 * fields), np.uint8)
    list_offsets = np.empty(rows + 1, np.int64)
    list_offsets[0] = used = 0
    for row in range(rows):
        lists[used] = LIST
        used += 1
        for at in range(row, rows * fields, rows):
            size = offsets[at + 1] - offsets[at]
            store32(address_of(lists) + used, size)
            move(address_of(lists) + used + 4, address_of(data) + offsets[at], size)
            used += 4 + size
        list_offsets[row + 1] = used
    return lists, list_offsets
