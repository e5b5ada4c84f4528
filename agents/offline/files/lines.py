"""This cuts chunks of text into lines. LF, CRLF and CR each end one."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numba import types

from ....sketches.native.ascii import CR, LF
from ....sketches.native.column import Bytes, Column, Ints
from ....sketches.native.compiler import BYTES, INT, inlined, kernel
from ....sketches.native.memory import address_of, check_range
from ...decode.reject_reasons import MAX_RECORD_BYTES

# Of a longer record only so much is kept: enough to be refused for its size, with or without its line end.
KEPT_BYTES = MAX_RECORD_BYTES + 3
_memchr: Any = types.ExternalFunction("memchr", INT(INT, types.intc, INT))
NumberedRecords = tuple[Column, Ints]  # some records, and the line on which each starts


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same text, cut only where a line ends."""
    unfinished = b""
    for chunk in chunks:
        # A CR at the very end may be half of a CRLF.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end or (chunk and unfinished.endswith(b"\r")):
            yield b"".join([unfinished, memoryview(chunk)[:end]])
            unfinished = chunk[end:]
        elif len(unfinished) < KEPT_BYTES or chunk.endswith(b"\r"):
            unfinished += chunk
    if unfinished:
        yield unfinished


def lines_in(text: bytes) -> Column:
    """The lines of a text, each with its line end."""
    data = np.frombuffer(text, np.uint8)
    return Column(data, _line_offsets(data))


def numbered_lines(chunks: Iterable[bytes]) -> Iterator[NumberedRecords]:
    first = 1
    for lines in map(lines_in, whole_lines(chunks)):
        yield lines, np.arange(first, first + len(lines))
        first += len(lines)


@inlined
def _next(byte: int, at: int, end: int) -> int:
    check_range(at, end - at)
    return _memchr(at, byte, end - at) or end


@kernel(BYTES)
def _line_offsets(data: Bytes) -> Ints:
    offsets = np.empty(len(data) + 1, np.int64)
    offsets[0] = count = 0
    at, end = address_of(data), address_of(data) + len(data)
    feed = carriage = 0  # the addresses of the next LF and the next CR
    while at < end:
        feed = feed if feed >= at else _next(LF, at, end)
        carriage = carriage if carriage >= at else _next(CR, at, end)
        at = min((carriage if carriage + 1 < feed or feed == end else feed) + 1, end)
        count += 1
        offsets[count] = at - address_of(data)
    return offsets[: count + 1].copy()
