from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topstream.agents.extract.times import read_times
from topstream.sketches.items.codec import encode

OFFSETS = st.integers(-1_439, 1_439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
MOMENTS = st.datetimes(datetime(1000, 1, 2), datetime(8999, 12, 30), timezones=OFFSETS)


def ms(moment):
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def read(values, time_format=None, zone=None):
    """Each value's time, or the cause of its having none."""
    times_ms, faults = read_times(encode(values), time_format, zone)
    return [next((cause for cause in faults if faults[cause][at]), time) for at, time in enumerate(times_ms.tolist())]


@given(MOMENTS)
def test_spellings_with_a_zone(moment):
    exact = [moment.isoformat(), str(moment), f"{moment:%Y%m%dT%H%M%S,%f%z}", f"{moment:%F %T.%f000 %z} CET"]
    assert read(exact) == [ms(moment)] * 4
    to_seconds = [format_datetime(moment), f"{moment:%d/%b/%Y:%T %z}", f"{moment:%a %b %d %Y %T GMT%z} (Some Time)"]
    assert read(to_seconds) == [ms(moment.replace(microsecond=0))] * 3


@given(MOMENTS, st.sampled_from(["", " %H:%M", ", %I:%M:%S %p", "T%H"]))
@pytest.mark.parametrize(
    "date", ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%A, %B %d, %Y", "%d %B %Y"]
)
def test_spellings_of_people(date, moment, clock):
    text = moment.strftime(date + clock)
    assert read([text, f" {text.upper()}\r"]) == [ms(datetime.strptime(text, date + clock))] * 2


@pytest.mark.parametrize(
    ("value", "iso"),
    [
        ("2024-1-2 9:05", "2024-01-02T09:05"),
        ("2 Sept 2024 3pm", "2024-09-02T15:00"),
        ("Tue Jan  2 10:00:00 2024", "2024-01-02T10:00"),
        ("Tue Jan 2 10:00:00 UTC 2024", "2024-01-02T10:00"),
        ("2024-01-02T10:00:00+01:00[Europe/Paris]", "2024-01-02T09:00"),
        ("2024-01-02 10:00:00.5-03", "2024-01-02T13:00:00.500"),
        ("2016-12-31t23:59:60z", "2016-12-31T23:59:59"),
        (20240102, "2024-01-02"),
        ("20240102", "2024-01-02"),
        (20240102103000, "2024-01-02T10:30"),
    ],
)
def test_examples(value, iso):
    assert read([value]) == [ms(datetime.fromisoformat(iso))]


@given(st.integers(3 * 10**17, 9 * 10**18))
def test_the_unit_of_each_number_is_judged_by_its_size(ns):
    time_ms, seconds = ns // 10**6, ns // 10**9
    numbers = [ns, ns // 1_000, time_ms, time_ms + 0.5, time_ms / 1_000]
    assert read([*numbers, *map(str, numbers), f"{seconds}.{ns % 10**9:09}"]) == [time_ms] * 11
    assert read([seconds, str(seconds)]) == [seconds * 1_000] * 2


@given(st.integers(-(10**12), 10**12))
def test_a_unit_that_is_set_holds_for_any_size(time_ms):
    for unit, number in {"s": time_ms / 1_000, "ms": time_ms, "us": time_ms * 1_000, "ns": time_ms * 10**6}.items():
        assert read([number, str(number)], f"epoch_{unit}") == [time_ms] * 2


@pytest.mark.parametrize(
    ("cause", "values"),
    [
        ("is missing", [None, "", " ", "-"]),
        ("%d/%m/%Y or %m/%d/%Y", ["01/02/2024", "13/2/2024 10:00", "1/2/24", "01-02-2024", "1.2.24"]),
        ("epoch_s", [0, -1, 2024, 45293, "45293.5", 202401021030, 10**10]),
        (
            "not a valid",
            ["2023-02-29", "2024-13-01", "2024-01-02T24:00", "2024-01-02 13:00 PM", 20241301, "2024112T10"],
        ),
        ("not a valid", ["2024-01-02 10:00 CST", "2024-01-02 10-15", "2024-01-02T10:00+1", "2024-01-02x", "Jan 2024"]),
        ("not a valid", ["9" * 19, "9" * 40, 2**63, 10**30, True, [1], {}, "1.7E+12", "2024-01-02 10:00Z+"]),
    ],
)
def test_what_has_no_single_reading_is_not_guessed(cause, values):
    assert [value for value, found in zip(values, read(values), strict=True) if cause not in str(found)] == []


@given(MOMENTS)
@pytest.mark.parametrize(
    "layout", ["%d/%m/%Y", "%m/%d/%y %I:%M %p", "%Y%m%d%H%M%S", "%Y-%j %H:%M:%S.%f%z", "%a %d %B %Y %%", "%Y年%m月"]
)
def test_a_format_reads_as_strptime_does(layout, moment):
    text = moment.strftime(layout)
    assert read([text, text + "x"], layout) == [
        ms(datetime.strptime(text, layout)),
        "is not a valid time in the format that was set",
    ]


def test_a_format_reads_integers_too():
    assert read([2024, "2024"], "%Y") == [ms(datetime(2024, 1, 1))] * 2


@given(st.lists(st.datetimes(datetime(1975, 1, 1), datetime(2500, 1, 1))), st.integers(0, 3 * 86_400))
@pytest.mark.parametrize(
    ("zone", "near_a_change"),
    [
        ("Europe/Berlin", datetime(2024, 3, 30)),
        ("America/Sao_Paulo", datetime(2018, 2, 16)),
        ("Australia/Lord_Howe", datetime(2050, 4, 2)),
        ("Pacific/Apia", datetime(2011, 12, 29)),
    ],
)
def test_local_times(zone, near_a_change, moments, seconds):
    moments = moments + [near_a_change + timedelta(seconds=(seconds + 1_800 * n) % 259_200) for n in range(144)]
    found = read([*map(str, moments), "2024-01-02T00:00Z", 1_700_000_000], zone=zone)
    assert found == [ms(it.replace(tzinfo=ZoneInfo(zone), fold=0)) for it in moments] + [
        1_704_153_600_000,
        1_700_000_000_000,
    ]


@settings(max_examples=300)
@given(MOMENTS, st.lists(st.tuples(st.integers(0, 18), st.sampled_from("0123459")), max_size=3))
def test_damaged_iso_times_are_judged_as_python_does(moment, changes):
    letters = list(moment.isoformat())
    for at, digit in changes:
        letters[at] = digit if letters[at].isdigit() else letters[at]
    text = "".join(letters)
    try:
        expected = ms(datetime.fromisoformat(text))
    except ValueError:
        assert isinstance(read([text])[0], str) or text.startswith("0000")
    else:
        assert read([text]) == [expected]


@given(st.lists(st.text("0129-/:.T Z+Janpm", max_size=24) | st.binary() | st.floats()))
def test_a_value_is_read_the_same_whatever_its_neighbours(values):
    assert read(values, zone="Asia/Tokyo") == [read([value], zone="Asia/Tokyo")[0] for value in values]


def test_digits_beyond_the_microsecond_round_down_before_1970_too():
    assert read(["-83.686000865", "-83.686000000", "83.686999999"], "epoch_s") == [-83_687, -83_686, 83_686]
