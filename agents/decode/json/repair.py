"""JSON whose text is no Unicode is still counted: stray bytes and lone surrogates are spelled out as their escapes."""

from ....sketches.native.compiler import compiled, inlined
from ....sketches.native.memory import load8, load32, load64, move, store8, store32
from ..text_bytes import HIGH_BITS, character_size, escape_of

MAX_GROWTH = 5  # bytes for a stray one
_BACKSLASH = 0x5C
_EACH_BYTE = 0x0101010101010101
_LOWER_CASE = 0x20202020  # leaves digits as they are
_HIGH, _LOW = 1, 2


@inlined
def _is_plain(word: int) -> bool:
    """Whether eight bytes are ASCII and none is a backslash."""
    return (word | (word ^ _BACKSLASH * _EACH_BYTE) - _EACH_BYTE) & HIGH_BITS == 0


@inlined
def _surrogate(at: int, stop: int) -> int:
    """Which half of a pair is escaped at an address, or 0."""
    if at + 6 > stop or load8(at) != _BACKSLASH or load8(at + 1) != 0x75 or load8(at + 2) | 0x20 != 0x64:
        return 0
    for index in range(3, 6):
        if not (0x30 <= load8(at + index) <= 0x39 or 0x61 <= load8(at + index) | 0x20 <= 0x66):
            return 0
    digit = load8(at + 3) | 0x20
    return _LOW if digit >= 0x63 else _HIGH if digit >= 0x38 else 0


@compiled
def put_repaired(target: int, at: int, stop: int) -> int:
    """Writes the record between two addresses where there is room for MAX_GROWTH times its size. Returns the end."""
    start, in_escape = at, False
    while at < stop:
        if at + 8 <= stop and _is_plain(load64(at)):
            at, in_escape = at + 8, False
            continue
        if load8(at) < 0x20 and load8(at) not in (0x09, 0x0A, 0x0D):
            break  # no JSON holds this byte, and random bytes would be slow to spell out
        half, size = 0 if in_escape else _surrogate(at, stop), character_size(at, stop)
        if half == _HIGH and _surrogate(at + 6, stop) == _LOW:
            size = 12
        elif half or size == 0:
            move(target, start, at - start)
            target += at - start
            store8(target, _BACKSLASH)
            store32(target + 1, load32(at) if half else escape_of(load8(at)))
            if half:
                store32(target + 3, load32(at + 2) | _LOWER_CASE)
            target, size = target + (7 if half else 5), 6 if half else 1
            start = at + size
        in_escape = size == 1 and load8(at) == _BACKSLASH and not in_escape
        at += size
    move(target, start, stop - start)
    return target + stop - start
