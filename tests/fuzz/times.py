"""Times, judged by Python's `datetime` and by exact arithmetic.

The product reads more spellings than `strptime`, and refuses some that `strptime` guesses at. So the oracle speaks
only of numbers, and of texts that have the very shape of a layout. Those must be read if and only if they are valid.
"""

import math
import re
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction
from zoneinfo import ZoneInfo

from tests.fuzz.mutation import mutated, noting
from topstream.agents.extract.times import read_times
from topstream.sketches.items.codec import encode

USUAL_LAYOUTS = ["%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%d %H:%M:%S", "%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y%m%dT%H%M%S%z"]
USUAL_LAYOUTS += ["%d/%b/%Y:%H:%M:%S %z", "%a, %d %b %Y %H:%M:%S %z", "%B %d, %Y %I:%M %p", "%d.%m.%Y %H:%M"]
USUAL_LAYOUTS += ["%a %b %d %H:%M:%S %Y"]
SET_LAYOUTS = ["%d/%m/%Y", "%m/%d/%y %I:%M %p", "%Y%m%d%H%M%S", "%Y-%j %H:%M:%S.%f%z", "%A %d %B %Y %%", "%Y年%m月"]
UNITS_MS = {"epoch_s": 1000, "epoch_ms": 1, "epoch_us": Fraction(1, 10**3), "epoch_ns": Fraction(1, 10**6)}
ZONES = [None, "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"]
TOKENS = [bytes([byte]) for byte in b"0123456789012345-+:./, TZ(["] + [b"60", b"UTC", b"pm", b"Sept", b"9" * 19]
# The shapes leave out what `strptime` reads otherwise: leap seconds, impossible offsets, and day 366 of a short year.
SHAPES = {"Y": r"[1-8]\d{3}", "S": r"(?!6[01])\d\d", "f": r"\d{1,6}", "j": r"(?!366)\d{3}", "p": "[AP]M", "%": "%"}
SHAPES |= dict.fromkeys("ymdHIM", r"\d\d") | {"z": r"(?:Z|[+-](?:[01]\d|2[0-3]):?[0-5]\d)"}
MONTHS = [datetime(2024, month, 1) for month in range(1, 13)]  # their first days fall on every weekday
SHAPES |= {letter: f"(?:{'|'.join(day.strftime('%' + letter) for day in MONTHS)})" for letter in "aAbB"}
PATTERNS = {
    layout: re.compile(re.sub("%(.)", lambda match: SHAPES[match[1]], re.escape(layout)), re.ASCII)
    for layout in USUAL_LAYOUTS + SET_LAYOUTS
}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
REFUSED, UNJUDGED = "refused", "unjudged"


def time_cases(generator):
    while True:
        time_format = generator.choice([None, generator.choice([*SET_LAYOUTS, *UNITS_MS])])
        zone = generator.choice(ZONES)
        values = [_value(generator, time_format) for _ in range(8)]
        with noting((values, time_format, zone)):
            together = _read(values, time_format, zone)
        for value, found in zip(values, together, strict=True):
            with noting((value, time_format, zone)):
                # A value that is alone fills its array, so that checked mode sees a read past either end.
                assert _read([value], time_format, zone) == [found], "its neighbours changed its time"
                expected = _expected(value, time_format, zone)
                assert expected in (found, UNJUDGED), f"{found} != {expected}"
        yield len(values)


def _value(generator, time_format):
    offset = timezone(timedelta(minutes=generator.choice([0, generator.randrange(-1439, 1440)])))
    moment = (EPOCH + timedelta(microseconds=generator.randrange(-(10**15), 10**16))).astimezone(offset)
    if time_format in UNITS_MS or generator.random() < 0.2:
        number = generator.choice([1, 1, 1, -1]) * generator.randrange(10 ** generator.randrange(1, 21))
        if generator.random() < 0.3:
            return generator.choice([number, number / 8, number * 1e280])
        seeds = [str(number), f"{number}.{generator.randrange(10**9)}"]
    else:
        layout = time_format or generator.choice(USUAL_LAYOUTS)
        seeds = [moment.strftime(layout), moment.strftime(layout), moment.isoformat()]
    return mutated(generator, [seed.encode() for seed in seeds], TOKENS).decode(errors="replace")


def _read(values, time_format, zone):
    times_ms, faults = read_times(encode(values), time_format, zone)
    return [REFUSED if any(mask[at] for mask in faults.values()) else it for at, it in enumerate(times_ms.tolist())]


def _expected(value, time_format, zone):
    is_number = not isinstance(value, str) or re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value)
    if isinstance(value, str) and re.match(r"-?0[0-9]{19}", value):  # zeros pad it beyond any 64-bit number's length
        return UNJUDGED
    if is_number and time_format not in SET_LAYOUTS:
        return _expected_of_number(Fraction(value), time_format)
    for layout in [time_format] if time_format else USUAL_LAYOUTS:
        if layout in PATTERNS and PATTERNS[layout].fullmatch(str(value)):
            return _expected_of_text(str(value), layout, zone)
    return UNJUDGED


def _expected_of_number(number, time_format):
    if abs(number) >= 2**63:
        return UNJUDGED
    if time_format:
        time_ms = math.floor(number * UNITS_MS[time_format])
        return time_ms if abs(time_ms) < 2**50 else UNJUDGED
    if re.fullmatch(r"(19|20|21)(\d{6}|\d{10}|\d{12})", str(math.floor(number))):  # it may be a date in digits
        return UNJUDGED
    # The unit is the one that puts the time between March 1973 and 2286.
    fitting = [number * unit_ms for unit_ms in UNITS_MS.values() if 10**11 <= number * unit_ms < 10**13]
    return math.floor(fitting[0]) if fitting else REFUSED


def _expected_of_text(text, layout, zone):
    try:
        moment = datetime.strptime(text, layout)
    except ValueError:
        return REFUSED
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone or "UTC"))
    return (moment - EPOCH) // timedelta(milliseconds=1)
