"""Holds one ranking's snapshots against the events that were sent, for their totals and their delays."""

from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..events import Ints
from ..exact import WrongResultError
from .cases import Window
from .tally import PROBE_WEIGHT, Tally
from .watching import Subscriber

GRACE_MS = 5_000  # the default


class Expected(NamedTuple):
    start_ms: int
    group: int
    total: int
    closed: bool  # False: it may be either

    def is_met_by(self, newest: dict[tuple[int, int], tuple[int, bool]]) -> bool:
        total, closed = newest.get((self.start_ms, self.group), (0, False))
        return total == self.total and closed >= self.closed


class Judge:
    """`stretch` is the measured time, in epoch milliseconds."""

    def __init__(self, window: Window, events: Tally, probes: Tally, stretch: range) -> None:
        self._window, self._events, self._probes, self._stretch = window, events, probes, stretch

    def expected(self, groups: int, live: range) -> Iterator[Expected]:
        """The last snapshot of each window and group that has live events in its last step."""
        _, size_ms, step_ms = self._window
        for last_step_ms in range(live.start // step_ms * step_ms, live.stop, step_ms):
            end_ms = last_step_ms + step_ms
            active = np.flatnonzero(self._events.count(np.arange(groups), max(last_step_ms, live.start), end_ms))
            totals, closed = self._totals(end_ms - size_ms, active), end_ms + GRACE_MS < self._stretch.stop
            for group, total in zip(active.tolist(), totals.tolist(), strict=True):
                yield Expected(end_ms - size_ms, group, total, closed)

    def refuse_excess(self, arrivals: array) -> None:
        _, starts_ms, groups, totals, _, _ = _columns(arrivals)
        exact = self._totals(starts_ms, groups)
        if (wrong := np.flatnonzero((totals > exact) | (totals % PROBE_WEIGHT > exact % PROBE_WEIGHT))).size:
            row = wrong[0]
            raise WrongResultError(
                f"group {groups[row]} of the window at {starts_ms[row]} has a total of {totals[row]}, not {exact[row]}"
            )

    def waits_ms(self, arrivals: array, until_ms: int) -> Ints:
        """For each snapshot that brings events of the stretch, how long the oldest of them had waited.

        A total of n is taken to hold the group's first n events. A hopping window answers for its last step only.
        """
        heard_ms, starts_ms, groups, totals, totals_before, _ = _columns(arrivals)
        _, size_ms, step_ms = self._window
        first = self._events.place(groups, starts_ms)
        earliest = self._events.place(groups, np.maximum(starts_ms + size_ms - step_ms, self._stretch.start))
        oldest_new = np.maximum(first + totals_before % PROBE_WEIGHT, earliest)
        stop = np.minimum(first + totals % PROBE_WEIGHT, self._events.place(groups, self._stretch.stop))
        has_news = oldest_new < stop
        return np.minimum(heard_ms[has_news], until_ms) - self._events.times_ms(oldest_new[has_news])

    def closing_delays_ms(self, arrivals: array, until_ms: int) -> list[int]:
        """For each window whose end and grace the stretch holds, from then to the closed snapshot of its last group."""
        heard_ms, starts_ms, _, _, _, closes = _columns(arrivals)
        due_ms, heard_ms = starts_ms[closes > 0] + self._window.size_ms + GRACE_MS, heard_ms[closes > 0]
        held = [each for each in np.unique(due_ms).tolist() if each in self._stretch]
        return [min(int(heard_ms[due_ms == each].max()), until_ms) - each for each in held]

    def _totals(self, starts_ms: Any, groups: Ints) -> Ints:
        span = groups, starts_ms, starts_ms + self._window.size_ms
        return self._events.count(*span) + PROBE_WEIGHT * self._probes.count(*span)


def _columns(arrivals: array) -> Ints:
    return np.array(arrivals[:], np.int64).reshape(-1, Subscriber.COLUMNS).T
