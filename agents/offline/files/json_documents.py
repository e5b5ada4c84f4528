"""This finds the records in JSON that isn't one a line: arrays, indented objects, and an array inside a document.

It follows brackets and quotes only, a chunk at a time. Whether a record is valid is for the decoder to say.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numba
import numpy as np

from ....sketches.native import ascii
from ....sketches.native.ascii import CLOSE_BRACE, CLOSE_BRACKET, COMMA, LF, OPEN_BRACE, OPEN_BRACKET, QUOTE
from ....sketches.native.column import Bytes, Column, Ints
from ....sketches.native.compiler import BYTES, INT, INTS, inlined, kernel
from ...failures import FatalError
from .lines import KEPT_BYTES, NumberedRecords

_NO_RECORD, _SCALAR, _CONTAINER = range(3)
# The scanner's state, which lasts from one chunk to the next.
_STATE_FIELDS = (
    *("line", "in_string", "after_backslash"),
    *("record", "record_line"),  # what kind of record is being read, and the line on which the latest one started
    *("depth", "path_depth"),  # how many brackets are open, and how many of the outer ones lie on the path
    *("matched", "after_key"),  # how many bytes of the path's next key a string has matched, or -1; whether all did
    *("in_array", "arrays"),  # whether we are in an array at the path, and how many of those there have been
)
_STATE = np.dtype((np.record, [(name, np.int64) for name in _STATE_FIELDS]))


def numbered_records(chunks: Iterable[bytes], path: str | None) -> Iterator[NumberedRecords]:
    """The elements of each array at the path. With no path, values outside any array are records too."""
    keys = Column.of([key.encode(errors="replace") for key in path.split(".")] if path else [])
    state, unfinished = np.zeros(1, _STATE)[0], b""
    state.line, state.record_line, state.matched = 1, 1, -1
    for chunk in chunks:
        data = np.frombuffer(unfinished + chunk, np.uint8)
        edges, lines = _scan(data, len(unfinished), keys.data, keys.offsets, state)
        unfinished = data[edges[-1] :][:KEPT_BYTES].tobytes() if state.record else b""
        if len(lines):
            yield Column(data, edges).take(2 * np.arange(len(lines))), lines  # the odd rows are the gaps
    if state.depth:
        raise FatalError(f"the JSON is cut short or damaged: a bracket is still open after line {state.record_line:,}")
    if path and not state.arrays:
        raise FatalError(f"there is no array at {path}")
    if unfinished:
        yield Column.of([unfinished]), np.array([state.record_line])


@inlined
def _read_in_string(state: Any, byte: int) -> None:
    state.in_string = state.after_backslash or byte != QUOTE
    state.after_backslash = not state.after_backslash and byte == ascii.BACKSLASH


@inlined
def _next_key(state: Any, keys: Bytes, key_offsets: Ints) -> Bytes:
    return keys[key_offsets[state.path_depth - 1] : key_offsets[state.path_depth]]


@inlined
def _match_key(state: Any, byte: int, key: Bytes) -> None:
    state.matched = state.matched + 1 if state.matched < len(key) and key[state.matched] == byte else -1


@inlined
def _ends_scalar(state: Any, byte: int) -> bool:
    return byte == LF or (not state.in_string and byte in (COMMA, CLOSE_BRACKET, OPEN_BRACE))


@inlined
def _read_in_record(state: Any, byte: int) -> bool:
    """Takes a byte that is in no string. Returns whether it closes the record."""
    state.in_string = byte == QUOTE
    if state.record == _CONTAINER:
        state.depth += int(byte in (OPEN_BRACE, OPEN_BRACKET)) - int(byte in (CLOSE_BRACE, CLOSE_BRACKET))
    return state.record == _CONTAINER and state.depth == state.path_depth


@inlined
def _read_between_records(state: Any, byte: int, path_length: int) -> None:
    """Takes a byte that is no space: it enters or leaves a bracket, starts a record, or starts what may be a key."""
    is_on_path = state.depth == state.path_depth and (state.after_key or state.depth == 0)
    state.after_key, state.matched = False, -1
    if is_on_path and byte == (OPEN_BRACKET if state.path_depth == path_length else OPEN_BRACE):
        state.in_array = byte == OPEN_BRACKET
        state.depth, state.path_depth = state.depth + 1, state.path_depth + 1
        state.arrays += state.in_array
    elif state.depth and (byte == CLOSE_BRACKET or (byte == CLOSE_BRACE and not state.in_array)):
        state.depth, state.path_depth, state.in_array = state.depth - 1, min(state.path_depth, state.depth - 1), False
    elif byte != COMMA:
        state.in_string, opens = byte == QUOTE, byte in (OPEN_BRACE, OPEN_BRACKET)
        if state.in_array or not path_length:
            state.record, state.record_line = _CONTAINER if opens else _SCALAR, state.line
        elif state.in_string and 0 < state.depth == state.path_depth:
            state.matched = 0
        state.depth += opens


@kernel(BYTES, INT, BYTES, INTS, numba.from_dtype(_STATE))
def _scan(data: Bytes, start: int, keys: Bytes, key_offsets: Ints, state: Any) -> tuple[Ints, Ints]:
    """Reads on from `start`. Returns the start and the stop of each record in turn, and the lines of those that end."""
    lines = np.empty(len(data) - start + 1, np.int64)
    edges = np.empty(2 * len(lines) + 1, np.int64)
    edges[0] = count = 0  # a record that the last chunk left unfinished starts at 0
    at = start
    while at < len(data):
        byte = data[at]
        if state.record == _SCALAR and _ends_scalar(state, byte):
            edges[2 * count + 1], lines[count] = at, state.record_line
            state.record, count = _NO_RECORD, count + 1
        if byte == LF:  # no string holds one, so a stray quote spoils one line only
            state.line, state.in_string, state.after_backslash = state.line + 1, False, False
        elif state.in_string:
            _read_in_string(state, byte)
            if state.in_string and state.matched >= 0:
                _match_key(state, byte, _next_key(state, keys, key_offsets))
        elif state.record:
            if _read_in_record(state, byte):
                edges[2 * count + 1], lines[count] = at + 1, state.record_line
                state.record, count = _NO_RECORD, count + 1
        elif byte == ascii.COLON and len(key_offsets) > 1 and not state.in_array:
            state.after_key = state.matched >= 0 and state.matched == len(_next_key(state, keys, key_offsets))
        elif byte > ascii.SPACE:
            _read_between_records(state, byte, len(key_offsets) - 1)
            edges[2 * count] = at  # in case a record has started
        at += 1
        if state.in_string and state.matched < 0 and not state.after_backslash:  # skip plain text, which is most bytes
            while at < len(data) and data[at] not in (QUOTE, ascii.BACKSLASH, LF):
                at += 1
    return edges[: 2 * count + (state.record != _NO_RECORD)], lines[:count].copy()
