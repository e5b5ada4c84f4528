"""This kernel rewrites Avro records as MessagePack that holds only the wanted fields, and checks every length.

A *program* is a schema as a graph of nodes in 64-bit words. A node is its operation, whether it writes or only skips,
two arguments, and for some operations a tail of further words. Nodes refer to each other by their offset in bytes.
Each function that reads a value returns the address after it, or minus a reject reason.
"""

import numpy as np

from ....sketches.items import msgpack
from ....sketches.native import memory
from ....sketches.native.ascii import DOT, MINUS, ZERO
from ....sketches.native.column import Bytes, Ints
from ....sketches.native.compiler import BYTES, INTS, compiled, inlined, kernel
from ....sketches.native.memory import address_of, load8, load32, load64, move, store8, store32, store64
from ....sketches.native.varints import read_zigzag
from .. import reject_reasons as reject
from ..reject_reasons import DECODED, FRAME_BYTES, MALFORMED_AVRO, MAX_DECIMAL_BYTES, MAX_NESTING, MAX_SCALE
from ..text_bytes import MAX_GROWTH, put_text

WRITES, FIRST, SECOND, TAIL = 8, 16, 24, 32  # offsets in a node, after its operation

# The operations, with their arguments.
CONSTANT = 0  # size. The tail is that many bytes of MessagePack. Reads nothing.
CHOICE = 1  # count. The tail is that many nodes, of which the data picks one: a union or an enum
SEQUENCE = 2  # count, and how many of them are fields of a record. The tail is the nodes
BLOCKS = 3  # the node of an element, and ARRAY or MAP
BOOLEAN = 4
LONG = 5  # an extension code to wrap it in, or 0
FLOAT = 6  # size
TEXT = 7  # size, or SIZED
DECIMAL = 8  # size or SIZED, and the scale or SCALED
SIZED = -1  # the size comes first in the data
SCALED = 2**40  # the scale comes first in the data

# A record may hold only so many values. Nulls take no bytes, so its size alone would not bound the work.
FREE_VALUES, VALUES_PER_BYTE = 64, 4

_SLACK_BYTES = 1024  # room for any value but text and constants, and for the scratch space of a decimal
_NO_ROOM = 255  # no reject reason: the record is read again in a larger buffer
_TARGET, _TARGET_END, _VALUES_LEFT = 0, 8, 16  # offsets in `state`, which the reading of a record updates
_EXTENSION_OF_8, _FLOAT_32 = 0xD7, 0xCA  # codes of MessagePack


@inlined
def _has_room(state: int, size: int) -> bool:
    return load64(state + _TARGET) + size + _SLACK_BYTES <= load64(state + _TARGET_END)


@inlined
def _spend(state: int, values: int) -> bool:
    """Counts values against the record's allowance, and returns whether that suffices."""
    store64(state + _VALUES_LEFT, load64(state + _VALUES_LEFT) - values)
    return load64(state + _VALUES_LEFT) >= 0


@compiled
def _put_decimal(target: int, at: int, size: int, scale: int) -> int:
    """Writes a big-endian two's complement number as decimal text, last digit first. Returns the end."""
    scratch = cursor = target + _SLACK_BYTES // 2
    negative = size > 0 and load8(at) >= 0x80
    carry, rest = 1, 0  # `rest` is 0 exactly when the number in the scratch space is
    for index in range(size - 1, -1, -1):  # copy the absolute value there
        byte = (load8(at + index) ^ 0xFF) + carry if negative else load8(at + index)
        store8(scratch + index, byte)
        carry, rest = byte >> 8, rest | byte
    digits = min(scale, 0) if rest else 0  # a negative scale adds zeros at the end
    while rest or digits <= max(scale, 0):
        digit = 0
        if digits >= 0:
            rest = 0
            for index in range(size):  # long division by ten
                quotient, digit = divmod(digit << 8 | load8(scratch + index), 10)
                store8(scratch + index, quotient)
                rest |= quotient
        cursor, digits = cursor - 1, digits + 1
        store8(cursor, ZERO + digit)
        if digits == scale and scale > 0:
            cursor -= 1
            store8(cursor, DOT)
    store8(cursor - 1, MINUS)
    cursor -= negative
    move(target, cursor, scratch - cursor)
    return target + scratch - cursor


@inlined
def _text_or_decimal(node: int, at: int, stop: int, state: int) -> int:
    size, scale = load64(node + FIRST), load64(node + SECOND)
    if scale == SCALED:
        scale, at = read_zigzag(at, stop)
    if size == SIZED and at:
        size, at = read_zigzag(at, stop)
    if at == 0 or not 0 <= size <= stop - at:
        return -MALFORMED_AVRO
    if load64(node + WRITES):
        target = load64(state + _TARGET)
        if not _has_room(state, MAX_GROWTH * size):
            return -_NO_ROOM
        if load64(node) == TEXT:
            end = put_text(target + msgpack.HEAD_BYTES, at, at + size)
        elif size <= MAX_DECIMAL_BYTES and -MAX_SCALE <= scale <= MAX_SCALE:
            end = _put_decimal(target + msgpack.HEAD_BYTES, at, size, scale)
        else:
            return -reject.OUT_OF_RANGE
        msgpack.put_head(target, msgpack.STRING, end - target - msgpack.HEAD_BYTES)
        store64(state + _TARGET, end)
    return at + size


@inlined
def _scalar(node: int, at: int, stop: int, state: int) -> int:
    operation, argument, target = load64(node), load64(node + FIRST), load64(state + _TARGET)
    if operation >= TEXT:
        return _text_or_decimal(node, at, stop, state)
    if not _has_room(state, argument):
        return -_NO_ROOM
    if operation == CONSTANT:
        move(target, node + TAIL, argument)
        size = argument
    elif operation == LONG:
        number, at = read_zigzag(at, stop)
        size = 10 if argument else 9
        store32(target, _EXTENSION_OF_8 | argument << 8 if argument else msgpack.SIGNED)
        store64(target + size - 8, memory.swap_bytes(number))
    elif operation == FLOAT and argument <= stop - at:
        store8(target, msgpack.REAL if argument == 8 else _FLOAT_32)
        store64(target + 1, memory.swap_bytes(load64(at) if argument == 8 else load32(at) << 32))
        at, size = at + argument, 1 + argument
    elif operation == BOOLEAN and at < stop and load8(at) <= 1:
        store8(target, msgpack.YES if load8(at) else msgpack.NO)
        at, size = at + 1, 1
    else:
        return -MALFORMED_AVRO
    store64(state + _TARGET, target + size * load64(node + WRITES))  # what is not wanted will be overwritten
    return at if at else -MALFORMED_AVRO


@compiled
def _value(program: int, node: int, at: int, stop: int, state: int, depth: int) -> int:
    """Reads one value of any type. An array or a map comes in Avro's blocks, each of which starts with its count."""
    while load64(node) == CHOICE:
        index, at = read_zigzag(at, stop)
        if at == 0 or not 0 <= index < load64(node + FIRST):
            return -MALFORMED_AVRO
        node = program + load64(node + TAIL + 8 * index)
    if load64(node) != SEQUENCE and load64(node) != BLOCKS:
        return _scalar(node, at, stop, state)
    if depth >= MAX_NESTING:
        return -reject.TOO_DEEP
    if load64(node) == SEQUENCE:
        if not _spend(state, load64(node + SECOND)):
            return -reject.TOO_MANY_VALUES
        for index in range(load64(node + FIRST)):
            at = _value(program, program + load64(node + TAIL + 8 * index), at, stop, state, depth + 1)
            if at < 0:
                break
        return at
    if not _has_room(state, 0):
        return -_NO_ROOM
    head, total = load64(state + _TARGET), 0
    store64(state + _TARGET, head + msgpack.HEAD_BYTES * load64(node + WRITES))
    while True:
        count, at = read_zigzag(at, stop)
        if count < 0 and at:  # the block's size follows, which a reader that checks every element has no use for
            count, at = -count, read_zigzag(at, stop)[1]
        if at == 0 or count < 0:
            return -MALFORMED_AVRO
        if count == 0:
            if load64(node + WRITES):
                msgpack.put_head(head, load64(node + SECOND), total)
            return at
        if not _spend(state, count):
            return -reject.TOO_MANY_VALUES
        total += count
        for _ in range(count):
            at = _value(program, program + load64(node + FIRST), at, stop, state, depth + 1)
            if at < 0:
                return at


@kernel(INTS, BYTES, INTS)
def project(program: Ints, data: Bytes, offsets: Ints) -> tuple[Bytes, Ints, Bytes]:
    """Takes framed records. Returns a column with a value for each good one, and each record's reject reason."""
    reasons = np.empty(len(offsets) - 1, np.uint8)
    packed = np.empty(2 * _SLACK_BYTES + 64 * len(reasons), np.uint8)
    state, ends = np.empty(3, np.int64), np.zeros(len(offsets), np.int64)
    row, good, used, root = 0, 0, 0, address_of(program)
    while row < len(reasons):
        start, stop = address_of(data) + offsets[row], address_of(data) + offsets[row + 1]
        state[0], state[1] = address_of(packed) + used, address_of(packed) + len(packed)
        state[2] = FREE_VALUES + VALUES_PER_BYTE * (stop - start)
        end = _value(root, root, start + FRAME_BYTES, stop, address_of(state), np.int64(0))  # pyright: ignore
        if end == -_NO_ROOM:
            packed = memory.with_room(packed, used, 2 * len(packed))
            continue
        if end == stop:
            good, used = good + 1, state[0] - address_of(packed)
            ends[good] = used
        reasons[row] = DECODED if end == stop else -end if end < 0 else MALFORMED_AVRO
        row += 1
    return packed[:used], ends[: good + 1], reasons
