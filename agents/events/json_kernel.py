"""Has yyjson parse each record, and writes the wanted fields of it as MessagePack.

A program is a tree of nodes in 64-bit words. A node is its number of keys and a bit for the size of each, modulo 64.
Then come three words for each key: its size, and the offsets in the program of its bytes and of the node below it.
"""

import numpy as np

from ...sketches import msgpack
from ...sketches.column import Bytes, Ints
from ...sketches.compiler import BYTES, INT, INTS, compiled, inlined, kernel
from ...sketches.from_msgpack import ITEM_EXTENSION
from ...sketches.item_format import BIG_INTEGER
from ...sketches.memory import (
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
from ...sketches.msgpack import HEAD_BYTES, put_head
from . import yyjson_api as json
from .json_repair import MAX_GROWTH, put_repaired
from .verdicts import (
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
from .yyjson_api import VALUE_BYTES, after, length_of, payload_of, type_of

_OPEN, _CLOSE, _MINUS, _ZERO, _NINE = b"{}-09"
_BYTE_ORDER_MARK = 0xBFBBEF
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
def _node_below(program: int, node: int, key: int) -> int:
    """0 if the key is not wanted."""
    size = length_of(key)
    if load64(node + 8) >> (size & 63) & 1:
        for entry in range(node + 16, node + 16 + 24 * load64(node), 24):
            if load64(entry) == size and same_bytes(program + load64(entry + 8), payload_of(key), size):
                return program + load64(entry + 16)
    return 0


@inlined
def _put_string(target: int, value: int) -> int:
    move(put_head(target, msgpack.STRING, length_of(value)), payload_of(value), length_of(value))
    return target + HEAD_BYTES + length_of(value)


@compiled
def _put_numeral(target: int, text: int, size: int) -> int:
    """An integer keeps its digits. Any other number that is too large for yyjson is infinite."""
    first_digit = text + (load8(text) == _MINUS)
    for at in range(first_digit, text + size):
        if not _ZERO <= load8(at) <= _NINE or at - first_digit == MAX_DIGITS:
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
    for _ in range(length_of(value)):
        if kind == json.OBJECT:
            below = _node_below(program, node, inner)
            target = _put_string(target, inner) if below else target
            inner += VALUE_BYTES
        if below:
            is_scalar = type_of(inner) not in (json.ARRAY, json.OBJECT)
            target = _put_scalar(target, inner) if is_scalar else _put_value(target, inner, program, below)
            if target == 0:
                return 0
            kept += 1
        inner = after(inner)
    put_head(head, msgpack.MAP if kind == json.OBJECT else msgpack.ARRAY, kept)
    return target


@inlined
def _put_record(target: int, start: int, stop: int, program: int, room: int, objects_only: int) -> int:
    """Returns the end of what it wrote, or a verdict as a negative number."""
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
    if values > MAX_NESTING and _nests_too_deep(root):
        return -TOO_DEEP
    return _put_value(target, root, program, program) or -OUT_OF_RANGE


@kernel(INTS, BYTES, INTS, INT)
def project(program: Ints, data: Bytes, offsets: Ints, objects_only: int) -> tuple[Bytes, Ints, Bytes]:
    """A column with a value for each good record, and a verdict on each record.

    Its buffers are sized for the worst case: pages that are never written cost no memory.
    """
    verdicts, ends = np.empty(len(offsets) - 1, np.uint8), np.zeros(len(offsets), np.int64)
    longest = 0
    for row in range(len(verdicts)):
        verdicts[row] = verdict_on_size(offsets[row + 1] - offsets[row])
        longest = max(longest, offsets[row + 1] - offsets[row] if verdicts[row] == DECODED else 0)
    room = np.empty(MAX_GROWTH * longest + 8 + json.room_for(MAX_GROWTH * longest), np.uint8)
    packed, most, row, good = np.empty(0, np.uint8), _PACKED_PER_BYTE * longest, 0, 0
    while row < len(verdicts):
        packed = with_room(packed, ends[good], most + 64 * (len(verdicts) - row))
        origin, last_start = address_of(packed), len(packed) - most
        records, nodes, scratch = address_of(data), address_of(program), address_of(room)
        while row < len(verdicts) and ends[good] <= last_start:
            if verdicts[row] == DECODED:
                start, stop = records + offsets[row], records + offsets[row + 1]
                end = _put_record(origin + ends[good], start, stop, nodes, scratch, objects_only)
                if end < 0:
                    verdicts[row] = -end
                else:
                    good += 1
                    ends[good] = end - origin
            row += 1
    return packed[: ends[good]], ends[: good + 1], verdicts
