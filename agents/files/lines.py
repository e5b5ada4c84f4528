"""Chunks of text as whole lines. LF, CRLF and CR each end one."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...sketches.column import Column, Ints
from ..events.verdicts import MAX_RECORD_BYTES

# Of a longer record only so much is kept: enough to be refused for its size, with or without its line end.
KEPT_BYTES = MAX_RECORD_BYTES + 3
_LF, _CR = b"\n\r"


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
    """Each line keeps its end."""
    data = np.frombuffer(text, np.uint8)
    ends = data == _LF
    if b"\r" in text:
        ends[:-1] |= (data[:-1] == _CR) & ~ends[1:]
    ends[-1:] = True
    return Column(data, np.append(0, np.flatnonzero(ends) + 1))


def numbered_lines(chunks: Iterable[bytes]) -> Iterator[tuple[Column, Ints]]:
    first = 1
    for lines in map(lines_in, whole_lines(chunks)):
        yield lines, np.arange(first, first + len(lines))
        first += len(lines)
