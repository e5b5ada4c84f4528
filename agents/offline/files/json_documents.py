"""Finds the records in JSON that isn't one a line: arrays, indented objects, and an array inside a document.

It follows brackets and quotes only, a chunk at a time. Whether a record is valid is for the decoder to say.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from ....sketches.native.column import Bytes, Column, Ints
from ....sketches.native.compiler import BYTES, INTS, kernel
from ....sketches.native.memory import address_of, load8, move, store64
from ...failures import FatalError
from .lines import KEPT_BYTES

_OPEN, _CLOSE, _OPEN_ARRAY, _CLOSE_ARRAY, _QUOTE, _BACKSLASH, _COMMA, _COLON, _NEWLINE, _SPACE = b'{}[]"\\,:\n '
_SQUARE = 0x20  # with this bit set, a square bracket is a curly one
# The state between chunks. The first two are for Python to read.
_DEPTH, _ARRAYS, _LINE, _STATE_SIZE = 0, 1, 2, 10
_BETWEEN, _IN_SCALAR, _IN_BRACKETS = range(3)


def numbered_records(chunks: Iterable[bytes], path: str | None) -> Iterator[tuple[Column, Ints]]:
    """The elements of each array at the path, with their lines. With no path, objects outside any array too."""
    keys = Column.of([key.encode(errors="replace") for key in path.split(".")] if path else [])
    state = np.zeros(_STATE_SIZE, np.int64)
    state[_LINE] = 1
    unfinished, unfinished_line, last_line = b"", 0, 1
    for chunk in chunks:
        data, offsets, lines = _scan(np.frombuffer(chunk, np.uint8), keys.data, keys.offsets, state)
        records = Column(data, offsets)  # its last row is the unfinished record, or empty
        if unfinished:
            records = Column(np.append(np.frombuffer(unfinished, np.uint8), data), offsets + len(unfinished))
            records.offsets[0], lines[0] = 0, unfinished_line
        unfinished, unfinished_line = records.data[records.offsets[-2] :][:KEPT_BYTES].tobytes(), lines[-1]
        if len(records) > 1:
            last_line = lines[-2]
            yield records.slice(0, len(records) - 1), lines[:-1]
    if state[_DEPTH]:
        line = unfinished_line if unfinished else last_line
        raise FatalError(f"the JSON is cut short or damaged: a bracket is still open after line {line:,}")
    if path and not state[_ARRAYS]:
        raise FatalError(f"there is no array at {path}")
    if unfinished:
        yield Column.of([unfinished]), np.array([unfinished_line])


@kernel(BYTES, BYTES, INTS, INTS)
def _scan(data: Bytes, keys: Bytes, key_offsets: Ints, state: Ints) -> tuple[Bytes, Ints, Ints]:
    """The records' bytes, their offsets and their first lines. Changes `state`.

    Of the `depth` open brackets, the outer `followed` lie on the path. `spelled` is how much of the path's next key
    the latest string has matched, or -1.
    """
    depth, arrays, line, followed, spelled, place, in_text, escaped, in_array, is_key = state
    records, offsets = np.empty(len(data), np.uint8), np.empty(len(data) + 2, np.int64)
    lines = np.empty(len(data) + 1, np.int64)
    offsets[0] = lines[0] = count = start = at = 0
    base, steps = address_of(data), len(key_offsets) - 1
    while at < len(data):
        byte, stop = load8(base + at), -1
        if place == _IN_SCALAR and (byte == _NEWLINE or (not in_text and byte in (_COMMA, _CLOSE_ARRAY, _OPEN))):
            stop = at  # this byte is read again
        elif byte == _NEWLINE:  # no string holds one, so a stray quote spoils one line only
            line, in_text, escaped = line + 1, 0, 0
        elif in_text:
            in_text, escaped = int(escaped or byte != _QUOTE), int(not escaped and byte == _BACKSLASH)
            if in_text and spelled >= 0:
                key_at = key_offsets[followed - 1] + spelled
                spelled = spelled + 1 if key_at < key_offsets[followed] and keys[key_at] == byte else -1
        elif place != _BETWEEN:
            in_text = int(byte == _QUOTE)
            if place == _IN_BRACKETS:
                depth += int(byte | _SQUARE == _OPEN) - int(byte | _SQUARE == _CLOSE)
                stop = at + 1 if depth == followed else -1
        elif byte == _COLON and not in_array and steps:
            is_key = int(spelled >= 0 and followed > 0 and key_offsets[followed - 1] + spelled == key_offsets[followed])
        elif byte > _SPACE:
            leads_on, is_key, spelled = depth == followed and (is_key or depth == 0), 0, -1
            if leads_on and byte == (_OPEN_ARRAY if followed == steps else _OPEN):
                in_array = int(byte == _OPEN_ARRAY)
                depth, followed, arrays = depth + 1, followed + 1, arrays + in_array
            elif depth and (byte == _CLOSE_ARRAY or (byte == _CLOSE and not in_array)):
                depth, followed, in_array = depth - 1, min(followed, depth - 1), 0
            elif byte != _COMMA:
                in_text, opens = int(byte == _QUOTE), byte | _SQUARE == _OPEN
                if in_array or not steps:
                    start, lines[count], place = at, line, _IN_BRACKETS if opens else _IN_SCALAR
                elif in_text and 0 < depth == followed:
                    spelled = 0
                depth += opens
        at = at + 1 if stop < 0 else stop
        if stop >= 0:
            move(address_of(records) + offsets[count], base + start, stop - start)
            offsets[count + 1], count, place = offsets[count] + stop - start, count + 1, _BETWEEN
        elif in_text and spelled < 0 and not escaped:
            while at < len(data) and load8(base + at) not in (_QUOTE, _BACKSLASH, _NEWLINE):
                at += 1
    rest = 0 if place == _BETWEEN else len(data) - start
    move(address_of(records) + offsets[count], base + start, rest)
    offsets[count + 1] = offsets[count] + rest
    for index, value in enumerate((depth, arrays, line, followed, spelled, place, in_text, escaped, in_array, is_key)):
        store64(address_of(state) + 8 * index, value)
    return records[: offsets[count + 1]], offsets[: count + 2].copy(), lines[: count + 1].copy()
