"""These compiled functions read dates and clock times from text, by a strptime layout or in the usual spellings.

Arrow's parsers know no %f, and give up on a whole column for one bad value. What is read here goes into `parts`,
the address of an array of int64. Each reader returns the address after what it read, or 0 if that was not there.
"""

import numpy as np

from ...sketches.native import ascii
from ...sketches.native.ascii import COLON, COMMA, SPACE, after_digits, after_spaces, digits, is_digit, peek, peek_lower
from ...sketches.native.compiler import compiled, inlined
from ...sketches.native.memory import load8, load64, store64
from ...sketches.windows import DAY_MS, MINUTE_MS

PARTS = 10
_YEAR, _MONTH, _DAY, _YEAR_DAY, _HOUR, _MINUTE, _SECOND, _MILLISECOND, _HALF, _OFFSET_MINUTES = range(0, 8 * PARTS, 8)
_UNSET = -(2**20)  # in a part that the text did not give. _HALF is 0 for AM and 1 for PM
INVALID_MS = -(2**63)

_MONTHS = "january february march april may june july august september october november december"
_OTHER_WORDS = "monday tuesday wednesday thursday friday saturday sunday am pm z utc gmt ut"
_WORDS = np.array(f"{_MONTHS} {_OTHER_WORDS}".split(), "S10").view(np.uint8).reshape(-1, 10)
_FIRST_WEEKDAY, _AM, _FIRST_UTC = 12, 19, 21
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DIGITS_OF, _PART_OF = np.zeros(256, np.int64), np.zeros(256, np.int64)  # by letter, for directives that are numbers
_DIGITS_OF[list(b"YmdjHIMS")] = 4, 2, 2, 3, 2, 2, 2, 2
_PART_OF[list(b"YmdjHIMS")] = _YEAR, _MONTH, _DAY, _YEAR_DAY, _HOUR, _HOUR, _MINUTE, _SECOND


@inlined
def clear(parts: int) -> None:
    for part in range(0, 8 * PARTS, 8):
        is_optional = part in (_YEAR_DAY, _HALF, _OFFSET_MINUTES)
        store64(parts + part, _UNSET if is_optional else 1 if part in (_MONTH, _DAY) else 0)


@inlined
def _number(at: int, end: int, width: int, target: int) -> int:
    """Reads a number of up to `width` digits. Leading zeros may be left out, but not in a year."""
    value, after = digits(at, end, width)
    store64(target, value)
    return after if after == at + width or (at < after and width < 4) else 0


@inlined
def _fraction(at: int, end: int, parts: int) -> int:
    value, after = digits(at, end, 3)
    store64(parts + _MILLISECOND, value * (1, 100, 10, 1)[after - at])
    return after_digits(after, end) if after > at else 0


@compiled
def _word(at: int, end: int, first: int, stop: int) -> tuple[int, int]:
    """Which of these words comes next, whole or cut to three letters or more, and the address after it."""
    size = 0
    while size < 9 and peek_lower(at + size, end):
        size += 1
    for word in range(first, stop if size else first):
        same = 0
        while same < size and load8(at + same) | 0x20 == _WORDS[word, same]:
            same += 1
        if same == size and (size >= 3 or _WORDS[word, size] == 0):
            return word - first, at + size
    return 0, 0


@inlined
def _zone(at: int, end: int, parts: int) -> int:
    """Reads a zone: Z, UTC or GMT; an offset such as +01, +0100 or +01:00; or both."""
    named = at + 1 if peek(at, end) == ord("Z") else _word(at, end, _FIRST_UTC, len(_WORDS))[1]
    at = named or at
    sign = peek(at, end)
    if sign not in (ascii.PLUS, ascii.MINUS):
        store64(parts + _OFFSET_MINUTES, 0)
        return named
    hours, after = digits(at + 1, end, 2)
    start = after + (peek(after, end) == COLON)
    minutes, stop = digits(start, end, 2)
    store64(parts + _OFFSET_MINUTES, (60 * hours + minutes) * (1 if sign == ascii.PLUS else -1))
    return stop if after == at + 3 and stop in (after, start + 2) and hours < 24 and minutes < 60 else 0


@inlined
def _half(at: int, end: int, parts: int) -> int:
    half, after = _word(at, end, _AM, _FIRST_UTC)
    if after:
        store64(parts + _HALF, half)
    return after


@inlined
def _directive(letter: int, at: int, end: int, parts: int) -> int:
    """Reads what `%` and this letter stand for in a layout."""
    if _DIGITS_OF[letter]:
        return _number(at, end, _DIGITS_OF[letter], parts + _PART_OF[letter])
    if letter in (ord("b"), ord("B")):
        month, after = _word(at, end, 0, _FIRST_WEEKDAY)
        store64(parts + _MONTH, month + 1)
        return after
    if letter == ord("y"):
        year, after = digits(at, end, 2)
        store64(parts + _YEAR, year + (1900 if year >= 69 else 2000))
        return after if after == at + 2 else 0
    if letter in (ord("a"), ord("A")):
        return _word(at, end, _FIRST_WEEKDAY, _AM)[1]
    if letter in (ord("z"), ord("Z")):
        return _zone(at, end, parts)
    if letter == ord("f"):
        return _fraction(at, end, parts)
    if letter == ord("p"):
        return _half(at, end, parts)
    return at + 1 if peek(at, end) == letter else 0


@compiled
def read_layout(layout: int, layout_end: int, at: int, end: int, parts: int) -> int:
    """Reads text by a strptime layout, in which a space stands for any white space."""
    start = at
    while at and layout < layout_end:
        code = load8(layout)
        if code == ascii.PERCENT:
            layout += 1
            after = _directive(load8(layout), at, end, parts)
            # In 2024112 nothing says where the month stops.
            lone_digit = after == at + 1 and at > start and is_digit(load8(at - 1)) and is_digit(load8(at))
            at = 0 if lone_digit else after
        elif code == SPACE:
            at = after_spaces(at, end) if at > start and min(peek(at, end), load8(at - 1)) <= SPACE else 0
        else:
            at = at + 1 if peek(at, end) == code else 0
        layout += 1
    return at


@inlined
def after_weekday(at: int, end: int) -> int:
    after = _word(at, end, _FIRST_WEEKDAY, _AM)[1] if peek_lower(at, end) else 0
    return after_spaces(after + (peek(after, end) == COMMA), end) if after else at


@inlined
def _clock_zone(at: int, end: int, parts: int) -> int:
    """Reads a zone, and skips a name after its offset, as in `+0100 CET`, `+0100 (CET)` and `+01:00[Europe/Paris]`."""
    after = _zone(at, end, parts)
    if after == 0 or not is_digit(load8(after - 1)):
        return after
    name = after_spaces(after, end)
    is_bracketed = peek(name, end) in (ascii.OPEN_BRACKET, ascii.OPEN_PARENTHESIS)
    return end if is_bracketed or (name > after and peek_lower(name, end) > 0) else after


@inlined
def read_clock(at: int, end: int, parts: int) -> int:
    """Reads what may follow a date: nothing, or as much as `T10:00:00.123+01:00` and `, 9:30 PM UTC`."""
    if at == end or not (load8(at) in (SPACE, COLON, COMMA, ascii.UNDERSCORE) or peek_lower(at, end) == ord("t")):
        return at
    at, last = _number(after_spaces(at + 1, end), end, 2, parts + _HOUR), _HOUR
    while at and last < _SECOND and (peek(at, end) == COLON or is_digit(peek(at, end))):
        last, start = last + 8, at + (load8(at) == COLON)
        at = start + 2 if _number(start, end, 2, parts + last) == start + 2 else 0
    if at and last == _SECOND and peek(at, end) in (ascii.DOT, COMMA):
        at = _fraction(at + 1, end, parts)
    if at == 0:
        return 0
    at = after_spaces(at, end)
    if peek_lower(at, end) in (ord("a"), ord("p")):
        at = after_spaces(max(at, _half(at, end, parts)), end)
    if at == end or (last == _HOUR and load8(at) == ascii.MINUS):  # 10-15 is more likely a time than an offset
        return at
    return _clock_zone(at, end, parts)


@inlined
def civil_ms(year: int, month: int, day: int, hour: int, minute: int, second: int) -> int:
    """A time in UTC as milliseconds since the epoch, or INVALID_MS. A leap second counts as the second before it."""
    if not (1 <= month <= 12 and hour < 24 and minute < 60 and second <= 60):
        return INVALID_MS
    leap = year & 3 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (leap and month == 2):
        return INVALID_MS
    past = year - 1
    days = 365 * past + past // 4 - past // 100 + past // 400 + _DAYS_BEFORE[month - 1] + (leap and month > 2) + day
    return ((((days - 719_163) * 24 + hour) * 60 + minute) * 60 + min(second, 59)) * 1_000


@inlined
def parts_ms(parts: int) -> tuple[int, bool]:
    """The time that was read, or INVALID_MS; and whether it is a local time, which named no zone."""
    year, hour, half = load64(parts + _YEAR), load64(parts + _HOUR), load64(parts + _HALF)
    if half != _UNSET:
        hour = hour % 12 + 12 * half if 1 <= hour <= 12 else 24
    month, day, year_day = load64(parts + _MONTH), load64(parts + _DAY), load64(parts + _YEAR_DAY)
    time_ms = civil_ms(year, month, day, hour, load64(parts + _MINUTE), load64(parts + _SECOND))
    if time_ms != INVALID_MS and year_day != _UNSET:
        time_ms += (year_day - 1) * DAY_MS if month == day == 1 else 0
        time_ms = time_ms if year_day > 0 and time_ms < civil_ms(year + 1, 1, 1, 0, 0, 0) else INVALID_MS
    if time_ms == INVALID_MS:
        return time_ms, False
    offset = load64(parts + _OFFSET_MINUTES)
    return time_ms + load64(parts + _MILLISECOND) - (0 if offset == _UNSET else MINUTE_MS * offset), offset == _UNSET
