"""JSON records to fields. msgspec parses; this file sees to it that one record gives one event or one reject."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ...sketches.column import Bytes, Column, Ints
from ...sketches.compiler import BYTES, INTS, compiled, inlined, kernel
from ...sketches.memory import address_of, load8, load32, move
from .columns import Events
from .fields import dict_members, fields_of, wanted_by
from .json_repair import repaired
from .json_structs import Structs
from .runs import RunParser
from .verdicts import (
    DECODED,
    EMPTY,
    FRAME_BYTES,
    MALFORMED_JSON,
    MAX_NESTING,
    NO_JSON_OBJECT,
    OUT_OF_RANGE,
    TOO_DEEP,
    events_of,
    verdict_on_size,
)

_OPEN, _CLOSE, _QUOTE, _BACKSLASH, _NEWLINE = b'{}"\\\n'
_SQUARE = 0x20  # with this bit set, a square bracket is a curly one
_BYTE_ORDER_MARK = 0xBFBBEF
_VERDICTS: dict[type[Exception], int] = {
    msgspec.DecodeError: MALFORMED_JSON,
    UnicodeDecodeError: MALFORMED_JSON,
    msgspec.ValidationError: OUT_OF_RANGE,  # the types take every value but such numbers
    RecursionError: MALFORMED_JSON,  # brackets that a record is too short to close are not counted beforehand
}


class JsonDecoder:
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        try:
            structs = Structs(wanted_by(paths))
            parser, self._members = msgspec.json.Decoder(structs.root), structs.members
        except ValueError:
            parser, self._members = msgspec.json.Decoder(dict), dict_members
        self._parser = RunParser(parser.decode_lines, parser.decode, _VERDICTS, repaired)

    def decode(self, values: Column) -> Events:
        data, offsets, verdicts = _join(values.data, values.offsets)
        objects = self._parser.parse(Column(data, offsets), verdicts)
        return events_of(fields_of(objects, self._paths, self._members), verdicts)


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
def _nests_too_deep(record: Bytes) -> bool:
    brackets = 0
    for at in range(len(record)):  # vectorized, and nearly always enough
        brackets += record[at] | _SQUARE == _OPEN
    if brackets <= MAX_NESTING:
        return False
    at, depth, in_text = 0, 0, False
    while at < len(record) and depth <= MAX_NESTING:
        byte = record[at]
        if byte == _QUOTE:
            in_text = not in_text
        elif not in_text:
            depth += int(byte | _SQUARE == _OPEN) - int(byte | _SQUARE == _CLOSE)
        at += 2 if byte == _BACKSLASH else 1
    return depth > MAX_NESTING


@kernel(BYTES, INTS)
def _join(data: Bytes, offsets: Ints) -> tuple[Bytes, Ints, Bytes]:
    """The records that look like `{…}`, each with a newline after it, and a verdict on every record.

    No JSON value can hold `}`, newline, `{`: not in a string, and not outside one. So no record can borrow from its
    neighbour, each gives at least one object, and a right count of objects means exactly one each.
    """
    verdicts = np.empty(len(offsets) - 1, np.uint8)
    lines = np.empty(offsets[-1] - offsets[0] + len(verdicts), np.uint8)
    line_offsets = np.empty(len(offsets), np.int64)
    line_offsets[0] = used = count = 0
    base = address_of(data)
    for row in range(len(verdicts)):
        verdict = verdict_on_size(offsets[row + 1] - offsets[row])
        if verdict == DECODED:
            start, stop = _content(base + offsets[row], base + offsets[row + 1])
            if start == stop:
                verdict = EMPTY
            elif load8(start) != _OPEN:
                verdict = NO_JSON_OBJECT
            elif load8(stop - 1) != _CLOSE:
                verdict = MALFORMED_JSON
            elif stop - start > 2 * MAX_NESTING and _nests_too_deep(data[start - base : stop - base]):
                verdict = TOO_DEEP
            else:
                move(address_of(lines) + used, start, stop - start)
                used += stop - start + 1
                lines[used - 1] = _NEWLINE
                count += 1
                line_offsets[count] = used
        verdicts[row] = verdict
    return lines, line_offsets[: count + 1], verdicts
