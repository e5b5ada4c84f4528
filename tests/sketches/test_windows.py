from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.sketches.windows import DAY_MS, HOUR_MS, MAX_TIME_MS, MIN_TIME_MS, Windows, iso_time

MINUTE_MS = 60_000
ZONES = ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Apia"]
TIMES = st.integers(1_250_000_000_000, 1_900_000_000_000)


def start_of(windows, window):
    return windows.pane_start_ms(windows.panes_of(window).start)


def ms(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


def spans(windows, time_ms):
    return [(start_of(windows, each), windows.end_ms(each)) for each in windows.windows_of(windows.pane_at(time_ms))]


@given(st.integers(1, 12), st.integers(1, 12), st.integers(-(10**7), 10**7))
def test_hopping_windows_are_those_that_hold_the_time(size, step, time_ms):
    size_ms, step_ms = max(size, step) * 1000, min(size, step) * 1000
    starts = range((time_ms - size_ms) // step_ms * step_ms, time_ms + 1, step_ms)
    expected = [(start, start + size_ms) for start in starts if start <= time_ms < start + size_ms]
    windows = Windows(size_ms, step_ms)
    assert spans(windows, time_ms) == expected
    assert start_of(windows, windows.first_unfinished(time_ms)) == expected[0][0]


@pytest.mark.parametrize(
    ("moment", "start", "hours"),
    [
        ("2027-03-28T12:00+02:00", "2027-03-28T00:00+01:00", 23),
        ("2027-10-31T02:30+01:00", "2027-10-31T00:00+02:00", 25),
        ("2027-11-01T00:00+01:00", "2027-11-01T00:00+01:00", 24),
    ],
)
def test_a_local_day_is_one_window_when_the_clocks_change(moment, start, hours):
    assert spans(Windows(DAY_MS, DAY_MS, "Europe/Berlin"), ms(moment)) == [(ms(start), ms(start) + hours * HOUR_MS)]


@given(st.sampled_from(ZONES), TIMES)
def test_a_day_is_the_local_date_and_a_week_starts_on_monday(zone, time_ms):
    def local(at_ms):
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=at_ms)).astimezone(ZoneInfo(zone))

    ((start_ms, end_ms),) = spans(Windows(DAY_MS, DAY_MS, zone), time_ms)
    assert local(start_ms - 1).date() < local(start_ms).date() == local(time_ms).date() < local(end_ms).date()
    ((start_ms, end_ms),) = spans(Windows(7 * DAY_MS, 7 * DAY_MS, zone), time_ms)
    assert (local(start_ms).weekday(), local(start_ms - 1).weekday(), local(end_ms).weekday()) == (0, 6, 0)


@given(st.sampled_from(ZONES), st.sampled_from([MINUTE_MS, HOUR_MS, 2 * HOUR_MS, 6 * HOUR_MS, DAY_MS]), st.lists(TIMES))
def test_every_time_lies_in_its_pane(zone, size_ms, times_ms):
    windows = Windows(size_ms, size_ms, zone)
    for time_ms, pane in zip(times_ms, windows.panes_at(np.array(times_ms, np.int64)).tolist(), strict=True):
        assert windows.pane_start_ms(pane) <= time_ms < windows.pane_start_ms(pane + 1)


def test_local_hours_follow_a_zone_that_is_off_the_hour():
    assert spans(Windows(HOUR_MS, HOUR_MS, "Asia/Kolkata"), ms("2027-01-02T10:10+05:30"))[0][0] == ms(
        "2027-01-02T10:00+05:30"
    )


@pytest.mark.parametrize("time_ms", [MIN_TIME_MS, MAX_TIME_MS])
def test_the_largest_window_around_any_valid_time_can_be_printed(time_ms):
    ((start_ms, end_ms),) = spans(Windows(366 * DAY_MS, 366 * DAY_MS, "Pacific/Apia"), time_ms)
    assert iso_time(start_ms) <= iso_time(time_ms) < iso_time(end_ms)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MINUTE_MS, HOUR_MS), "step <= size"),
        ((DAY_MS, MINUTE_MS), "at most 168 panes"),
        ((420_000, 420_000, "UTC"), "evenly"),
    ],
)
def test_impossible_windows_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Windows(*arguments)


def test_iso_times_show_milliseconds_only_if_there_are_some():
    assert (iso_time(0), iso_time(1412)) == ("1970-01-01T00:00:00Z", "1970-01-01T00:00:01.412Z")
