"""This reads items as times: epoch numbers in any unit, and dates in any spelling that has only one meaning."""

from functools import lru_cache

import numpy as np

from ...config.source import EPOCH_UNITS_NS
from ...sketches.items.format import FRACTION, INTEGER, NULL, SIGN, number_at
from ...sketches.native.ascii import DOT, MINUS, ZERO, after_digits, digits, is_blank, peek, trimmed
from ...sketches.native.column import Bytes, Column, Ints, Mask
from ...sketches.native.compiler import BYTES, INT, INTS, compiled, inlined, kernel
from ...sketches.native.memory import address_of, load8, load64, store8, swap_bytes
from ...sketches.windows import DAY_MS, MAX_TIME_MS, MIN_TIME_MS, MINUTE_MS, utc_offset_ms
from .dates import INVALID_MS, PARTS, after_weekday, civil_ms, clear, parts_ms, read_clock, read_layout

# Tried in this order; a weekday may come before any of them, and a clock time after.
_USUAL_DATES = (
    *("%Y-%m-%d", "%d/%b/%Y", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%Y%m%d", "%Y-%b-%d"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%b %d %H:%M:%S %Y", "%b %d %H:%M:%S %Z %Y"),
)
_AMBIGUOUS_DATES = ("%d/%m/%y", "%d-%m-%y", "%d.%m.%y")
_FIRST_AMBIGUOUS = len(_USUAL_DATES)

# The outcomes of reading a time. A local time named no zone; the ones after it are failures.
_EXACT, _LOCAL, _MISSING, _UNREADABLE, _AMBIGUOUS, _UNCLEAR_UNIT, _MISFIT = range(7)
_CAUSES = {
    _MISSING: "is missing",
    _UNREADABLE: "is not a valid date or time in a known spelling: set the time's format",
    _AMBIGUOUS: "could have its day or its month first: set the time's format, as %d/%m/%Y or %m/%d/%Y",
    _UNCLEAR_UNIT: "is a number too small or too large to tell its unit: set the time's format, as epoch_s or epoch_ms",
    _MISFIT: "is not a valid time in the format that was set",
}
_ANY_FORM, _BY_LAYOUT = 0, -1  # stand for `unit_ns` where no format was set, or a strptime layout
_FAR_MS = 2**60  # seconds are clamped to this, so that they don't overflow as milliseconds


def read_times(items: Column, time_format: str | None, timezone: str | None) -> tuple[Ints, dict[str, Mask]]:
    """Each item's time, cut to milliseconds, and by cause the items that have none."""
    layouts = _layouts(time_format)
    unit_ns = EPOCH_UNITS_NS.get(time_format, _BY_LAYOUT) if time_format else _ANY_FORM
    times_ms, outcomes = _read(items.data, items.offsets, layouts.data, layouts.offsets, unit_ns)
    if timezone and len(local := np.flatnonzero(outcomes == _LOCAL)):
        times_ms[local] = _from_wall_clock(times_ms[local], timezone)
    failures = sorted(set(outcomes[outcomes > _LOCAL].tolist()))
    return times_ms, {_CAUSES[outcome]: outcomes == outcome for outcome in failures}


@lru_cache(maxsize=256)
def _layouts(time_format: str | None) -> Column:
    layouts = [time_format] if time_format else _USUAL_DATES + _AMBIGUOUS_DATES
    return Column.of([layout.strip().encode() for layout in layouts])


def _from_wall_clock(local_ms: Ints, timezone: str) -> Ints:
    """Turns local times into UTC. It looks up the offset once for each day, or each minute if the clocks change."""

    def utc_offsets_ms(times_ms: Ints, period_ms: int) -> tuple[Ints, Mask]:
        periods = np.unique(times_ms // period_ms)
        ends = np.array([_offsets_at_ends_ms(timezone, it * period_ms, period_ms) for it in periods.tolist()], np.int64)
        indexes = periods.searchsorted(times_ms // period_ms)
        return ends[:, 0][indexes], (ends[:, 0] != ends[:, 1])[indexes]

    offsets_ms, changing = utc_offsets_ms(local_ms.clip(MIN_TIME_MS - DAY_MS, MAX_TIME_MS + DAY_MS), DAY_MS)
    if changing.any():
        offsets_ms[changing] = utc_offsets_ms(local_ms[changing].clip(MIN_TIME_MS, MAX_TIME_MS), MINUTE_MS)[0]
    return local_ms - offsets_ms


@lru_cache(maxsize=16_384)
def _offsets_at_ends_ms(timezone: str, local_ms: int, length_ms: int) -> tuple[int, int]:
    """The offsets from UTC at a period's start and end. A time that is repeated or skipped has the earlier one."""
    return utc_offset_ms(timezone, local_ms), utc_offset_ms(timezone, local_ms + length_ms)


@compiled
def _compact_date(number: int) -> tuple[int, int]:
    """Reads a number such as 20240102103000 as a local time. Returns it and the outcome."""
    date, clock = divmod(number, 10**6)
    time_ms = civil_ms(date // 10**4, date // 100 % 100, date % 100, clock // 10**4, clock // 100 % 100, clock % 100)
    return time_ms, _UNREADABLE if time_ms == INVALID_MS else _LOCAL


@inlined
def _from_number(whole: int, millionths: int, unit_ns: int) -> tuple[int, int]:
    """Returns a number's time and the outcome. With no unit, it takes the one that gives a time from 1973 to 2286."""
    if unit_ns == _ANY_FORM:
        if 10**11 <= whole < 10**13:
            # 202401021030 is a minute of 2024, or a millisecond of 1976.
            is_date = 19 * 10**10 <= whole < 22 * 10**10 and _compact_date(whole * 100)[1] == _LOCAL
            return whole, _UNCLEAR_UNIT if is_date else _EXACT
        if millionths == 0 and (19 * 10**6 <= whole < 22 * 10**6 or 19 * 10**12 <= whole < 22 * 10**12):
            return _compact_date(whole * 10**6 if whole < 10**8 else whole)
        unit_ns = 10**9 if 10**8 <= whole < 10**10 else 10**3 if 10**14 <= whole < 10**16 else int(whole >= 10**17)
    if unit_ns == 10**9:
        return max(min(whole, _FAR_MS // 1_000), -_FAR_MS // 1_000) * 1_000 + millionths // 1_000, _EXACT
    time_ms = whole // 10**6 if unit_ns == 1 else whole // 10**3 if unit_ns == 10**3 else whole
    return time_ms, _EXACT if unit_ns else _UNCLEAR_UNIT


@inlined
def _quoted_number(at: int, end: int) -> tuple[bool, int, int]:
    """Whether this is a decimal that fits 64 bits; its floor; and the millionths above that."""
    negative = load8(at) == MINUS
    whole, after = digits(at + negative, end, 19)
    millionths, stop = 0, after
    if peek(after, end) == DOT:
        millionths, rest = digits(after + 1, end, 6)
        millionths, stop = millionths * 10 ** (after + 7 - rest), after_digits(rest, end)
        while rest < stop and load8(rest) == ZERO:
            rest += 1
        millionths += negative and rest < stop  # further digits put a negative number below its millionths
    is_number = stop == end and after > at + negative and whole >= 0
    return (is_number, -whole - (millionths > 0), -millionths % 10**6) if negative else (is_number, whole, millionths)


@inlined
def _spelled(number: int, end: int) -> int:
    """Writes the digits of a number that is not negative, up to `end`, and returns where they start."""
    while True:
        end -= 1
        store8(end, ZERO + number % 10)
        number //= 10
        if number == 0:
            return end


@compiled
def _from_text(at: int, end: int, layouts: int, starts: int, count: int, unit_ns: int, parts: int) -> tuple[int, int]:
    """Returns a text's time and the outcome. `layouts` and `starts` are the addresses of a column's two arrays."""
    at, end = trimmed(at, end)
    if is_blank(at, end) or load8(at) == NULL:
        return 0, _MISSING
    if unit_ns != _BY_LAYOUT:
        is_number, whole, millionths = _quoted_number(at, end)
        if is_number:
            return _from_number(whole, millionths, unit_ns)
        if unit_ns != _ANY_FORM:
            return 0, _MISFIT
        at = after_weekday(at, end)
    for layout in range(count):
        clear(parts)
        start, stop = load64(starts + 8 * layout), load64(starts + 8 * layout + 8)
        after = read_layout(layouts + start, layouts + stop, at, end, parts)
        if after == 0:
            continue
        if layout >= _FIRST_AMBIGUOUS:
            return 0, _AMBIGUOUS
        if (after if unit_ns == _BY_LAYOUT else read_clock(after, end, parts)) == end:
            time_ms, is_local = parts_ms(parts)
            if time_ms != INVALID_MS:
                return time_ms, _LOCAL if is_local else _EXACT
        break
    return 0, _MISFIT if unit_ns == _BY_LAYOUT else _UNREADABLE


@kernel(BYTES, INTS, BYTES, INTS, INT)
def _read(data: Bytes, offsets: Ints, layouts: Bytes, layout_offsets: Ints, unit_ns: int) -> tuple[Ints, Bytes]:
    count = len(offsets) - 1
    # Scratch space lies behind the result, which keeps it alive: the parts of a date, and a number's digits.
    times_ms, outcomes = np.empty(count + PARTS + 3, np.int64), np.empty(count, np.uint8)
    parts, digits_end = address_of(times_ms) + 8 * count, address_of(times_ms) + 8 * len(times_ms)
    for row in range(count):
        at, end = address_of(data) + offsets[row], address_of(data) + offsets[row + 1]
        tag = peek(at, end)
        if tag == INTEGER:
            whole = swap_bytes(load64(at + 1)) ^ SIGN
            if unit_ns != _BY_LAYOUT:
                times_ms[row], outcomes[row] = _from_number(whole, 0, unit_ns)
                continue
            if whole >= 0:
                at, end = _spelled(whole, digits_end), digits_end
        elif tag == FRACTION and unit_ns != _BY_LAYOUT:
            # Rounded, since the float nearest to 1700000000.123 lies just below it.
            floor = np.floor(number_at(at))
            times_ms[row], outcomes[row] = _from_number(int(floor), round((number_at(at) - floor) * 1e6), unit_ns)
            continue
        times_ms[row], outcomes[row] = _from_text(
            at, end, address_of(layouts), address_of(layout_offsets), len(layout_offsets) - 1, unit_ns, parts
        )
    return times_ms[:count], outcomes
