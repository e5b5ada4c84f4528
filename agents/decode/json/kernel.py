"""This kernel has yyjson parse each record, and writes the wanted fields of it as MessagePack.

A *program* says which keys are wanted. It is a tree in 64-bit words, with a node for each level of objects. A node
starts with its number of keys and a filter, which has a bit for the size of each key, modulo 64. Each key then has an
entry of four words: its size, the offsets in the program of its bytes and of the node below it, and its number.
"""

import numpy as np

from ....sketches.items import msgpack
from ....sketches.items.format import BIG_INTEGER
from ....sketches.items.from_msgpack import ITEM_EXTENSION
from ....sketches.items.msgpack import HEAD_BYTES, NOWHERE, put_head
from ....sketches.native import memory
from ....sketches.native.ascii import CLOSE_BRACE, MINUS, OPEN_BRACE, after_digits, is_white_space
from ....sketches.native.column import Bytes, Ints
from ....sketches.native.compiler import BYTES, INT, INTS, compiled, inlined, kernel
from ....sketches.native.memory import address_of, load8, load32, load64, move, store8, store16, store64
from .. import reject_reasons as reject
from ..reject_reasons import DECODED, FRAME_BYTES, MAX_DIGITS, MAX_NESTING
from . import yyjson_api as json
from .repair import MAX_GROWTH, put_repaired
from .yyjson_api import VALUE_BYTES, after, length_of, payload_of, type_of

_BYTE_ORDER_MARK = 0xBFBBEF
_KEY_COUNT, _SIZE_FILTER, _FIRST_ENTRY = 0, 8, 16  # offsets in a node
_KEY_SIZE, _KEY_TEXT, _NODE_BELOW, _KEY_NUMBER, _ENTRY_BYTES = 0, 8, 16, 24, 32  # offsets in an entry, and its size
_PACKED_PER_BYTE = 9  # a digit becomes a number of 64 bits


@inlined
def _content(start: int, stop: int) -> tuple[int, int]:
    """The addresses of a record without Schema Registry framing, byte-order mark and surrounding space."""
    if stop - start > FRAME_BYTES and load8(start) == 0:
        start += FRAME_BYTES
    if stop - start > 3 and load32(start) & 0xFFFFFF == _BYTE_ORDER_MARK:
        start += 3
    while start < stop and is_white_space(load8(start)):
        start += 1
    while start < stop and is_white_space(load8(stop - 1)):
        stop -= 1
    return start, stop


@compiled
def _nests_too_deep(root: int) -> bool:
    ends, depth = np.empty(MAX_NESTING, np.int64), 0  # a stack of the containers that are open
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
    size_filter = load64(node + _SIZE_FILTER)
    while key < end:
        size = length_of(key)
        if size_filter >> (size & 63) & 1:
            entry = node + _FIRST_ENTRY
            for _ in range(load64(node + _KEY_COUNT)):
                text = program + load64(entry + _KEY_TEXT)
                if load64(entry + _KEY_SIZE) == size and memory.same_bytes(text, payload_of(key), size):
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
    """Writes an integer beyond 64 bits as its digits. Returns 0 for other numerals, which are out of range."""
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
        code = msgpack.NATURAL if kind == json.UNSIGNED else msgpack.REAL if kind == json.REAL else msgpack.SIGNED
        store8(target, code)
        store64(target + 1, memory.swap_bytes(payload_of(value)))
        return target + 9
    if kind == json.NUMERAL:
        return _put_numeral(target, payload_of(value), length_of(value))
    store8(target, msgpack.NIL if kind == json.NULL else msgpack.YES if kind == json.TRUE else msgpack.NO)
    return target + 1


@compiled
def _put_value(target: int, value: int, program: int, node: int) -> int:
    """Writes a value with only the members that the node wants. Returns the end, or 0 for a number out of range."""
    kind, head, kept = type_of(value), target, 0
    if kind not in (json.ARRAY, json.OBJECT):
        return _put_scalar(target, value)
    target, inner, below = head + HEAD_BYTES, value + VALUE_BYTES, node
    while target and inner < after(value):
        if kind == json.OBJECT:
            key, entry = _next_wanted(inner, after(value), program, node)
            if not entry:
                break
            target, inner, below = _put_string(target, key), key + VALUE_BYTES, program + load64(entry + _NODE_BELOW)
        target, inner, kept = _put_value(target, inner, program, below), after(inner), kept + 1
    put_head(head, msgpack.MAP if kind == json.OBJECT else msgpack.ARRAY, kept)
    return target


@inlined
def _put_members(origin: int, target: int, root: int, program: int, index: int, stride: int) -> int:
    """Writes an empty map, then the values of the wanted members without their keys. Returns as `_put_value` does.

    The offset from `origin` of key number n's value goes to the word at `index + n * stride`, so nobody has to search.
    """
    target = put_head(target, msgpack.MAP, 0)
    key, entry = _next_wanted(root + VALUE_BYTES, after(root), program, program)
    while entry and target:
        value, kind = key + VALUE_BYTES, type_of(key + VALUE_BYTES)
        store64(index + load64(entry + _KEY_NUMBER) * stride, NOWHERE if kind == json.NULL else target - origin)
        if kind in (json.ARRAY, json.OBJECT):
            target = _put_value(target, value, program, program + load64(entry + _NODE_BELOW))
        else:
            target = _put_scalar(target, value)
        key, entry = _next_wanted(after(value), after(root), program, program)
    return target


@inlined
def _parsed(start: int, stop: int, room: int, objects_only: int) -> int:
    """Parses a record, and once more after a repair if that fails. Returns its root, or minus a reject reason."""
    start, stop = _content(start, stop)
    if start == stop:
        return -reject.EMPTY
    if objects_only and load8(start) != OPEN_BRACE:
        return -reject.NO_JSON_OBJECT
    if objects_only and load8(stop - 1) != CLOSE_BRACE:
        return -reject.MALFORMED_JSON
    root, values = json.parse(start, stop - start, room)
    if not root:
        end = put_repaired(room, start, stop)  # the text has grown if there was anything to repair
        root, values = json.parse(room, end - room, (end | 7) + 1) if end - room > stop - start else (0, 0)
    if not root:
        return -reject.MALFORMED_JSON
    return -reject.TOO_DEEP if values > MAX_NESTING and _nests_too_deep(root) else root


@kernel(INTS, BYTES, INTS, INT)
def project(program: Ints, data: Bytes, offsets: Ints, objects_only: int) -> tuple[Bytes, Ints, Ints, Bytes]:
    """Returns a column with a value for each good record, an index of their members, and each record's reject reason.

    The index has a row for each key of the program's root, and is only filled with `objects_only`. Buffers are sized
    for the worst case, as pages that are never written cost no memory.
    """
    count, longest = len(offsets) - 1, 0
    reasons, ends = np.empty(count, np.uint8), np.zeros(count + 1, np.int64)
    index = np.full((program[0], count), NOWHERE)
    for row in range(count):
        reasons[row] = reject.reason_for_size(offsets[row + 1] - offsets[row])
        longest = max(longest, offsets[row + 1] - offsets[row] if reasons[row] == DECODED else 0)
    room = np.empty(MAX_GROWTH * longest + 8 + json.room_for(MAX_GROWTH * longest), np.uint8)
    packed, most_bytes, next_row, good = np.empty(0, np.uint8), _PACKED_PER_BYTE * longest, 0, 0
    while next_row < count:  # each turn grows the output, and the inner loop fills it
        packed = memory.with_room(packed, ends[good], most_bytes + 64 * (count - next_row))
        origin, records, nodes = address_of(packed), address_of(data), address_of(program)
        while next_row < count and ends[good] + most_bytes <= len(packed):
            row, next_row = next_row, next_row + 1
            if reasons[row] != DECODED:
                continue
            root = _parsed(records + offsets[row], records + offsets[row + 1], address_of(room), objects_only)
            if root < 0:
                reasons[row] = -root
                continue
            if objects_only:
                end = _put_members(origin, origin + ends[good], root, nodes, address_of(index) + 8 * good, 8 * count)
            else:
                end = _put_value(origin + ends[good], root, nodes, nodes)
            if end:
                good += 1
                ends[good] = end - origin
            else:
                reasons[row], index[:, good] = reject.OUT_OF_RANGE, NOWHERE
    return packed[: ends[good]], ends[: good + 1], index, reasons
