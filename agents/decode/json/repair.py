"""This repairs JSON that is not valid Unicode. Stray bytes and lone surrogates become the text of their escapes."""

from ....sketches.native.ascii import BACKSLASH, SPACE, hex_digits, is_white_space
from ....sketches.native.compiler import compiled, inlined
from ....sketches.native.memory import load8, load32, move, store8, store32
from ..text_bytes import character_size, escape_of

MAX_GROWTH = 5  # bytes for a stray one
_LOWER_CASE = 0x20202020  # leaves digits as they are
_HIGH, _LOW = 1, 2


@inlined
def _surrogate(at: int, stop: int) -> int:
    """Which half of a surrogate pair the `\\uXXXX` at an address stands for, or 0 for anything else."""
    if at + 6 > stop or load8(at) != BACKSLASH or load8(at + 1) != ord("u"):
        return 0
    code = hex_digits(at + 2, stop, 4)[0]
    return _HIGH if 0xD800 <= code < 0xDC00 else _LOW if 0xDC00 <= code < 0xE000 else 0


@compiled
def put_repaired(target: int, at: int, stop: int) -> int:
    """Writes the record between two addresses where there is room for MAX_GROWTH times its size. Returns the end."""
    uncopied, in_escape = at, False
    # No JSON holds a control character, so repairing ends at one: binary data would be slow to spell out.
    while at < stop and (load8(at) >= SPACE or is_white_space(load8(at))):
        half, size = 0 if in_escape else _surrogate(at, stop), character_size(at, stop)
        if half == _HIGH and _surrogate(at + 6, stop) == _LOW:
            size = 12
        elif half or size == 0:
            move(target, uncopied, at - uncopied)
            target += at - uncopied
            store8(target, BACKSLASH)  # it escapes the backslash that follows
            store32(target + 1, load32(at) if half else escape_of(load8(at)))
            if half:
                store32(target + 3, load32(at + 2) | _LOWER_CASE)
            target, size = (target + 7, 6) if half else (target + 5, 1)
            uncopied = at + size
        in_escape = size == 1 and load8(at) == BACKSLASH and not in_escape
        at += size
    move(target, uncopied, stop - uncopied)
    return target + stop - uncopied
