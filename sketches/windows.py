"""Windows are made of panes, which are slices of event time. This module converts between times and their numbers.

Pane `p` covers `[pane_start_ms(p), pane_start_ms(p + 1))`. Window `w` is made of the panes in `panes_of(w)`.
"""

import math
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
MAX_PANES = 168  # in a window; a late event changes that many windows, each a merge of that many panes
MAX_SIZE_MS = 366 * DAY_MS
# Event times lie in the years 1000 to 8999, so that any window around one can be printed.
MIN_TIME_MS = -30_610_224_000_000
MAX_TIME_MS = 221_845_392_000_000 - 1

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_MONDAY_MS = 4 * DAY_MS
_MILLISECOND = timedelta(milliseconds=1)
_REFERENCE_DAY_MS = 1_735_689_600_000  # 2025-01-01, whose UTC offset aligns panes of equal length


class Windows(msgspec.Struct, frozen=True, dict=True):
    """A half-open window of `size_ms` starts every `step_ms`. Both are 0 for one window over all time."""

    size_ms: int = 0
    step_ms: int = 0
    timezone: str | None = None

    def __post_init__(self) -> None:
        if self.size_ms == self.step_ms == 0:
            return
        if not 0 < self.step_ms <= self.size_ms <= MAX_SIZE_MS:
            raise ValueError("a window needs 0 < step <= size <= 366d")
        if self.size_ms // self.pane_ms > MAX_PANES:
            raise ValueError(f"a window may be made of at most {MAX_PANES:,} panes: choose a longer step")
        whole_hours = self.pane_ms % HOUR_MS == 0 and DAY_MS % self.pane_ms == 0
        if self.timezone and not (HOUR_MS % self.pane_ms == 0 or whole_hours or self.pane_ms % DAY_MS == 0):
            raise ValueError("with a timezone, size and step must be whole days, or divide a day or an hour evenly")

    @cached_property
    def endless(self) -> bool:
        return self.size_ms == 0

    @cached_property
    def hopping(self) -> bool:
        return self.size_ms != self.step_ms

    @cached_property
    def pane_ms(self) -> int:
        """A pane is this long, except where the clocks change."""
        return math.gcd(self.size_ms, self.step_ms)

    def pane_start_ms(self, pane: int) -> int:
        local_ms = pane * self.pane_ms + self._origin_ms
        if self.timezone is None:
            return local_ms
        return local_ms - utc_offset_ms(self.timezone, _REFERENCE_DAY_MS if self._even else local_ms)

    def panes_at(self, times_ms: NDArray[np.int64]) -> NDArray[np.int64]:
        if self.endless:
            return np.zeros(len(times_ms), np.int64)
        if self._even:
            return (times_ms - self.pane_start_ms(0)) // self.pane_ms
        reach = DAY_MS // self.pane_ms + 1
        in_utc = np.unique((times_ms - self._origin_ms) // self.pane_ms)  # the true panes are within a day of these
        near = np.unique(in_utc[:, None] + np.arange(-reach, reach + 1))
        starts_ms = [self.pane_start_ms(pane) for pane in near.tolist()]
        return near[np.searchsorted(starts_ms, times_ms, side="right") - 1]

    def pane_at(self, time_ms: int) -> int:
        if self._even and not self.endless:
            return (time_ms - self.pane_start_ms(0)) // self.pane_ms
        return int(self.panes_at(np.array([time_ms]))[0])

    def panes_of(self, window: int) -> range:
        first = window * self._panes_per_step
        return range(first, first + self._panes_per_window)

    def windows_of(self, pane: int) -> range:
        """Returns the windows that hold a pane."""
        return range((pane - self._panes_per_window) // self._panes_per_step + 1, pane // self._panes_per_step + 1)

    def first_unfinished(self, time_ms: int) -> int:
        """Returns the oldest window that ends after this time."""
        return self.windows_of(self.pane_at(time_ms)).start

    def end_ms(self, window: int) -> int:
        return self.pane_start_ms(self.panes_of(window).stop)

    @cached_property
    def _even(self) -> bool:
        """Says whether all panes have one length. In a time zone, those of over an hour follow the wall clock."""
        return self.timezone is None or self.pane_ms <= HOUR_MS

    @cached_property
    def _panes_per_window(self) -> int:
        return self.size_ms // self.pane_ms if self.hopping else 1

    @cached_property
    def _panes_per_step(self) -> int:
        return self.step_ms // self.pane_ms if self.hopping else 1

    @cached_property
    def _origin_ms(self) -> int:
        return _FIRST_MONDAY_MS if self.timezone and self.step_ms % (7 * DAY_MS) == 0 else 0


def iso_time(time_ms: int) -> str:
    """Returns ISO 8601 in UTC, with milliseconds only where there are some."""
    day, clock_ms = divmod(time_ms, DAY_MS)
    return _iso_day(day) + _iso_clock(clock_ms)


@lru_cache(maxsize=16)
def _iso_day(day: int) -> str:
    return (_EPOCH + timedelta(day)).date().isoformat()


@lru_cache(maxsize=2048)  # holds the minutes of a day
def _iso_clock(clock_ms: int) -> str:
    clock = (_EPOCH + clock_ms * _MILLISECOND).time()
    return f"T{clock.isoformat('milliseconds' if clock_ms % 1000 else 'seconds')}Z"


@lru_cache(maxsize=4096)
def utc_offset_ms(timezone: str, local_ms: int) -> int:
    wall_clock = (_EPOCH + local_ms * _MILLISECOND).replace(tzinfo=ZoneInfo(timezone))
    return (wall_clock.utcoffset() or timedelta()) // _MILLISECOND
