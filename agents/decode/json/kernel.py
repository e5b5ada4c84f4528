"""Has yyjson parse each record, and writes the wanted fields of it as MessagePack.

A program is a tree of nodes in 64-bit words. A node is its number of keys and a bit for the size of each, modulo 64.
Then each key has an entry: its size, the offsets in the program of its bytes and of the node below it, and its number.
"""

import numpy as np

from ....sketches.items import msgpack
from ....sketches.items.format import BIG_INTEGER
from ....sketches.items.from_msgpack import ITEM_EXTENSION
from ....sketches.items.msgpack import HEAD_BYTES, NOWHERE, put_head
from ....sketches.native.ascii import MINUS, after_digits
from ....sketches.native.column import Bytes, Ints
from ....sketches.native.compiler import BYTES, INT, INTS, compiled, inlined, kernel
from ....sketches.native.memory import (
    address_of,
    load8,
    load32,
    load64,
    move,
    same_bytes,
    store8,
    store16,
    store64,
    swap_bytes,
    with_room,
)
from ..reject_reasons import (
    DECODED,
    EMPTY,
    FRAME_BYTES,
    MALFORMED_JSON,
    MAX_DIGITS,
    MAX_NESTING,
    NO_JSON_OBJECT,
    OUT_OF_RANGE,
    TOO_DEEP,
    verdict_on_size,
)
from . import yyjson_api as json
from .repair import MAX_GROWTH, put_repaired
from .yyjson_api import VALUE_BYTES, after, length_of, payload_of, type_of

_OPEN, _CLOSE = b"{}"
_BYTE_ORDER_MARK = 0xBFBBEF
_NODE_BYTES, _ENTRY_BYTES = 16, 32
_PACKED_PER_BYTE = 9  # a digit becomes a number of 64 bits


@inlined
def _is_space(byte: int) -> bool:
    return byte <= 0x20 and byte in (0x20, 0x0A, 0x0D, 0x09)


@inlined
def _content(start: int, stop: int) -> tuple[int, int]:
    """The addresses of a record without Schema Registry framing, byte-order mark and surrounding space."""
    if stop - start > FRAME_BYTES and load8(start) == 0:
        start += FRAME_BYTES
    if stop - start > 3 and load32(start) & 0xFFFFFF == _BYTE_ORDER_MARK:
        start += 3
    while start < stop and _is_space(load8(start)):
        start += 1
    while start < stop and _is_space(load8(stop - 1)):
        stop -= 1
    return start, stop


@compiled
def _nests_too_deep(root: int) -> bool:
    ends, depth = np.empty(MAX_NESTING, np.int64), 0
    for value in range(root, after(root), VALUE_BYTES):
        if type_of(value) in (json.ARRAY, json.OBJECT):
            while depth and ends[depth - 1] <= value:
                depth -= 1
            if depth == MAX_NESTING:
                return True
            ends[depth] = after(value)
            depth += 1
    return False


@inlined
def _next_wanted(key: int, end: int, program: int, node: int) -> tuple[int, int]:
    """The next wanted key of an object that stops at `end`, and its entry in the node. That is 0 if none is left."""
    sizes = load64(node + 8)
    while key < end:
        size = length_of(key)
        if sizes >> (size & 63) & 1:
            entry = node + _NODE_BYTES
            for _ in range(load64(node)):
                if load64(entry) == size and same_bytes(program + load64(entry + 8), payload_of(key), size):
                    return key, entry
                entry += _ENTRY_BYTES
        key = after(key + VALUE_BYTES)
    return end, 0


@inlined
def _put_string(target: int, value: int) -> int:
    move(put_head(target, msgpack.STRING, length_of(value)), payload_of(value), length_of(value))
    return target + HEAD_BYTES + length_of(value)


@compiled
def _put_numeral(target: int, text: int, size: int) -> int:
    """An integer keeps its digits. Any other number that is too large for yyjson is infinite."""
    first_digit, end = text + (load8(text) == MINUS), text + size
    if after_digits(first_digit, min(end, first_digit + MAX_DIGITS)) < end:
        return 0
    store16(put_head(target, msgpack.EXTENSION, 1 + size), ITEM_EXTENSION | BIG_INTEGER << 8)
    move(target + HEAD_BYTES + 2, text, size)
    return target + HEAD_BYTES + 2 + size


@inlined
def _put_scalar(target: int, value: int) -> int:
    kind = type_of(value)
    if kind == json.STRING:
        return _put_string(target, value)
    if kind in (json.UNSIGNED, json.SIGNED, json.REAL):
        store8(
            target, msgpack.NATURAL if kind == json.UNSIGNED else msgpack.REAL if kind == json.REAL else msgpack.SIGNED
        )
        store64(target + 1, swap_bytes(payload_of(value)))
        return target + 9
    if kind == json.NUMERAL:
        return _put_numeral(target, payload_of(value), length_of(value))
    store8(target, msgpack.NIL if kind == json.NULL else msgpack.YES if kind == json.TRUE else msgpack.NO)
    return target + 1


@compiled
def _put_value(target: int, value: int, program: int, node: int) -> int:
    """Returns the end of what it wrote, or 0 for a number out of range."""
    kind, head, kept = type_of(value), target, 0
    if kind not in (json.ARRAY, json.OBJECT):
        return _put_scalar(target, value)
    target, inner, below = head + HEAD_BYTES, value + VALUE_BYTES, node
    while target and inner < after(value):
        if kind == json.OBJECT:
            key, entry = _next_wanted(inner, after(value), program, node)
            if not entry:
                break
            target, inner, below = _put_string(target, key), key + VALUE_BYTES, program + load64(entry + 16)
        target, inner, kept = _put_value(target, inner, program, below), after(inner), kept + 1
    put_head(head, msgpack.MAP if kind == json.OBJECT else msgpack.ARRAY, kept)
    return target


@inlined
def _put_members(origin: int, target: int, root: int, program: int, places: int, stride: int) -> int:
    """Writes an empty map, then the wanted members, whose places go to the word at `places` and every `stride`."""
    target = put_head(target, msgpack.MAP, 0)
    key, entry = _next_wanted(root + VALUE_BYTES, after(root), program, program)
    while entry and target:
        value, kind = key + VALUE_BYTES, type_of(key + VALUE_BYTES)
        store64(places + load64(entry + 24) * stride, NOWHERE if kind == json.NULL else target - origin)
        if kind in (json.ARRAY, json.OBJECT):
            target = _put_value(target, value, program, program + load64(entry + 16))
        else:
            target = _put_scalar(target, value)
        key, entry = _next_wanted(after(value), after(root), program, program)
    return target


@inlined
def _parsed(start: int, stop: int, room: int, objects_only: int) -> int:
    """The root of a record, or a verdict as a negative number."""
    start, stop = _content(start, stop)
    if start == stop:
        return -EMPTY
    if objects_only and load8(start) != _OPEN:
        return -NO_JSON_OBJECT
    if objects_only and load8(stop - 1) != _CLOSE:
        return -MALFORMED_JSON
    root, values = json.parse(start, stop - start, room)
    if not root:
        end = put_repaired(room, start, stop)
        root, values = json.parse(room, end - room, (end | 7) + 1) if end - room > stop - start else (0, 0)
    if not root:
        return -MALFORMED_JSON
    return -TOO_DEEP if values > MAX_NESTING and _nests_too_deep(root) else root


@kernel(INTS, BYTES, INTS, INT)
def project(program: Ints, data: Bytes, offsets: Ints, objects_only: int) -> tuple[Bytes, Ints, Ints, Bytes]:
    """A column with a value for each good record, the places of their members, and a verdict on each record.

    The places have a row for each key of the program's root, and are only set with `objects_only`. Buffers are sized
    for the worst case, as pages that are never written cost no memory.
    """
    verdicts, ends = np.empty(len(offsets) - 1, np.uint8), np.zeros(len(offsets), np.int64)
    places, longest = np.full((program[0], len(verdicts)), NOWHERE), 0
    for row in range(len(verdicts)):
        verdicts[row] = verdict_on_size(offsets[row + 1] - offsets[row])
        longest = max(longest, offsets[row + 1] - offsets[row] if verdicts[row] == DECODED else 0)
    room = np.empty(MAX_GROWTH * longest + 8 + json.room_for(MAX_GROWTH * longest), np.uint8)
    packed, most, row, good = np.empty(0, np.uint8), _PACKED_PER_BYTE * longest, 0, 0
    while row < len(verdicts):
        packed = with_room(packed, ends[good], most + 64 * (len(verdicts) - row))
        origin, records, nodes = address_of(packed), address_of(data), address_of(program)
        while row < len(verdicts) and ends[good] + most <= len(packed):
            row += 1
            if verdicts[row - 1] != DECODED:
                continue
            root = _parsed(records + offsets[row - 1], records + offsets[row], address_of(room), objects_only)
            if root < 0:
                verdicts[row - 1] = -root
                continue
            if objects_only:
                end = _put_members(
                    origin, origin + ends[good], root, nodes, address_of(places) + 8 * good, 8 * len(verdicts)
                )
            else:
                end = _put_value(origin + ends[good], root, nodes, nodes)
            if end:
                good += 1
                ends[good] = end - origin
            else:
                verdicts[row - 1], places[:, good] = OUT_OF_RANGE, NOWHERE
    return packed[: ends[good]], ends[: good + 1], places, verdicts
