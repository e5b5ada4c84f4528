"""The codec turns Python values into items and back, and so defines what an item is.

A *value* is text, a number, a boolean, null, or a list of values that nests at most MAX_DEPTH deep. `encode` turns
anything else into OBJECT, which count rejects. An *item* is a value, or a list with one value for each of several
fields, as `compose` makes it for a composite item or a group. So an item may nest one level deeper than a value.

`decode` takes every item, and `encode_item` gives its bytes back.
"""

import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from ..native.column import Bytes, Column, Ints
from ..native.compiler import BYTES, INT, INTS, kernel
from ..native.memory import address_of, move, store32
from .format import BIG_INTEGER, FALSE, FRACTION, INTEGER, LIST, MAX_DEPTH, NULL, OBJECT, SIGN, TEXT, TRUE, UNSIGNED
from .from_msgpack import ITEM_EXTENSION, transcode
from .msgpack import as_array, values_in

MAX_ITEM_DEPTH = MAX_DEPTH + 1

Item = str | int | float | bool | None | list["Item"]
Extension = Callable[[int, bytes], Any]  # the value of a MessagePack extension, from its code and its bytes


def encode(values: Sequence[Any]) -> Column:
    """Returns the items of some values. NaN becomes null; dates, decimals and bytes become text.

    msgspec packs the values, and a kernel rewrites that. If either refuses one, all go through the slow `packable`.
    """
    with suppress(OverflowError, RecursionError, TypeError, ValueError):
        if arrays := _transcoded(values):
            return Column(*arrays)
    if arrays := _transcoded([packable(value) for value in values]):
        return Column(*arrays)
    raise TypeError("one of these values is of a type that can't be an item")


def encode_item(item: Any) -> bytes | None:
    """Returns the bytes of one item, which may be a composite, or None if it is no item."""
    is_list = isinstance(item, list | tuple) and len(item) > 0
    fields = encode(item if is_list else [item])
    if OBJECT in tags(fields):
        return None
    return (Column(*_compose(fields.data, fields.offsets, len(fields))) if is_list else fields).to_list()[0]


def encode_packed(packed: Bytes, places: Ints, extension: Extension | None = None) -> Column:
    """Returns the items of the MessagePack values at some places."""

    def unpacked(code: int, data: memoryview) -> Any:
        return extension(code, bytes(data)) if extension and code != ITEM_EXTENSION else decode(bytes(data))

    if arrays := transcode(packed, places):
        return Column(*arrays)
    return encode(msgspec.msgpack.decode(as_array(packed, places).data, ext_hook=unpacked))


def are_canonical(items: Column) -> bool:
    """Says whether these are the very bytes that `encode` gives for some values."""
    try:
        return encode(decode_all(items)).to_list() == items.to_list()
    except ValueError:
        return False


def decode_all(items: Column) -> list[Item]:
    """Returns the value of each item. If all are text with no zero byte, one call decodes them together."""
    packed = items.packed()
    if len(packed) and packed.min() > 0 and packed.max() < BIG_INTEGER:
        return _zero_ended(items.data, items.offsets).tobytes().decode("utf-8", "surrogatepass").split("\0")[:-1]  # pyright: ignore
    return [decode(item) for item in items.to_list()]


def decode(encoded: bytes, depth: int = 0) -> Item:
    """Returns the value of one item. Raises ValueError for bytes that encode none."""
    if not encoded or encoded[0] < BIG_INTEGER:
        return encoded.decode("utf-8", "surrogatepass")
    tag, body = encoded[0], encoded[1:]
    if tag in (NULL, FALSE, TRUE) and not body:
        return None if tag == NULL else tag == TRUE
    if tag in (INTEGER, UNSIGNED) and len(body) == 8:
        return int.from_bytes(body) + (SIGN if tag == INTEGER else 0)
    if tag == FRACTION and len(body) == 8:
        bits = int.from_bytes(body)
        return struct.unpack(">d", (bits ^ (2**63 if bits >> 63 else 2**64 - 1)).to_bytes(8))[0]
    if tag == BIG_INTEGER:
        return int(body)
    if tag == LIST and depth < MAX_ITEM_DEPTH:
        return [decode(element, depth + 1) for element in _elements(body)]
    raise ValueError("these bytes are not an item")


def tags(items: Column) -> Bytes:
    """Returns the type of each item: TEXT, NULL, INTEGER and so on."""
    return _tags(items.data, items.offsets)


def compose(fields: Sequence[Column]) -> Column:
    """Returns one list item for each row of several columns."""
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


def from_numpy(values: Any) -> Any:
    """Returns Python values. Nanosecond times are cut to microseconds, or NumPy would make integers of them."""
    return (values.astype("datetime64[us]") if values.dtype == "datetime64[ns]" else values).tolist()


def _transcoded(values: Sequence[Any]) -> tuple[Bytes, Ints] | None:
    packed = values_in(msgspec.msgpack.encode(values))
    return transcode(packed.data, packed.offsets[:-1])


def packable(value: Any, depth: int = 0) -> Any:
    """Returns a stand-in for a value, which is the same item and which msgspec and `transcode` both accept."""
    match value:
        case None | bool():
            return value
        case str():
            return msgspec.msgpack.Ext(ITEM_EXTENSION, value.encode("utf-8", "surrogatepass"))
        case bytes() | bytearray() | memoryview():
            return bytes(value).decode("utf-8", "backslashreplace")
        case int() if not SIGN <= value < 2**64:
            return msgspec.msgpack.Ext(ITEM_EXTENSION, b"%c%d" % (BIG_INTEGER, value))
        case int():
            return int(value)
        case float() if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        case float():
            return packable(int(value), depth) if value.is_integer() else float(value)
        case list() | tuple() if depth < MAX_DEPTH:
            return [packable(element, depth + 1) for element in value]
        case list() | tuple() | dict():
            return {}
        case np.generic() | np.ndarray():
            return packable(from_numpy(value), depth)
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case _:
            return msgspec.to_builtins(value)


@kernel(BYTES, INTS)
def _zero_ended(data: Bytes, offsets: Ints) -> Bytes:
    text = np.zeros(offsets[-1] - offsets[0] + len(offsets) - 1, np.uint8)
    for row in range(len(offsets) - 1):
        target = address_of(text) + offsets[row] - offsets[0] + row
        move(target, address_of(data) + offsets[row], offsets[row + 1] - offsets[row])
    return text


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
