"""These functions read ASCII in compiled code. `at` and `end` are addresses, and nothing is read at or past `end`."""

from .compiler import inlined
from .memory import load8

TAB, LF, CR, SPACE, QUOTE, BACKSLASH = b'\t\n\r "\\'
PERCENT, PLUS, COMMA, MINUS, DOT, SLASH, ZERO, COLON, UNDERSCORE = b"%+,-./0:_"
OPEN_PARENTHESIS, OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE = b"([]{}"


@inlined
def peek(at: int, end: int) -> int:
    """Returns the next byte, or 0 at the end."""
    return load8(at) if at < end else 0


@inlined
def peek_lower(at: int, end: int) -> int:
    """Returns the next letter in lower case, or 0 where there is no letter."""
    letter = peek(at, end) | 0x20
    return letter if 0x61 <= letter <= 0x7A else 0


@inlined
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@inlined
def is_white_space(byte: int) -> bool:
    return byte <= SPACE and byte in (SPACE, LF, CR, TAB)


@inlined
def digits(at: int, end: int, most: int) -> tuple[int, int]:
    """Returns the value of up to `most` digits, and the address after them."""
    value, stop = 0, min(end, at + most)
    while at < stop and is_digit(load8(at)):
        value = value * 10 + load8(at) - ZERO
        at += 1
    return value, at


@inlined
def hex_digits(at: int, end: int, most: int) -> tuple[int, int]:
    """Returns the value of up to `most` hexadecimal digits in either case, and the address after them."""
    value, stop = 0, min(end, at + most)
    while is_digit(peek(at, stop)) or 0 < peek_lower(at, stop) <= ord("f"):
        value = value << 4 | (load8(at) & 15) + 9 * (load8(at) >> 6)
        at += 1
    return value, at


@inlined
def hex_digit(value: int) -> int:
    return value + (ZERO if value < 10 else ord("a") - 10)


@inlined
def after_digits(at: int, end: int) -> int:
    while is_digit(peek(at, end)):
        at += 1
    return at


@inlined
def after_spaces(at: int, end: int) -> int:
    while at < end and load8(at) <= SPACE:
        at += 1
    return at


@inlined
def trimmed(at: int, end: int) -> tuple[int, int]:
    """Returns the range without its outer white space."""
    while at < end and load8(end - 1) <= SPACE:
        end -= 1
    return after_spaces(at, end), end


@inlined
def is_blank(at: int, end: int) -> bool:
    """Says whether trimmed text is empty or `-`, as logs and tables write a value that is missing."""
    return at == end or (at + 1 == end and load8(at) == MINUS)
