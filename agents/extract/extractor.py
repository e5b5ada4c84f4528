"""Turns the decoded fields of a source's events into the rows that each of its rankings counts."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from ...config.settings import Ranking, Source
from ...sketches.items.format import NULL
from ...sketches.native.column import Ints, Mask
from ...sketches.windows import HOUR_MS, MAX_TIME_MS, MIN_TIME_MS
from ..decode.events import Events
from .ranking_rows import Selection
from .rows import Extraction, Rejects
from .typed_fields import Faults, Readings

MAX_AHEAD_MS = HOUR_MS


class Extractor:
    def __init__(self, source: Source, rankings: Mapping[str, Ranking]) -> None:
        self._time = source.time
        self._rankings = rankings
        paths = [path for ranking in rankings.values() for path in (*ranking.counted_paths, *ranking.where)]
        self.paths = tuple(dict.fromkeys([source.time.field, *paths] if source.time else paths))
        self._unseen = list(self.paths)

    def extract(self, events: Events, now_ms: int | None) -> Extraction:
        """With `now_ms=None`, as for files, no event is too far ahead."""
        readings = Readings(events, self._time)
        self._unseen = [path for path in self._unseen if (readings.tags(path) == NULL).all()]
        times_ms, faults, span_ms = self._times(events, readings, now_ms)
        untimely = _any(list(faults.values()))
        rejects = [Rejects(reason, records) for reason, records in events.undecodable.items() if len(records)]
        undecodable = sum(len(reject.records) for reject in rejects)
        rejects += [Rejects(reason, events.records[mask]) for reason, mask in faults.items()]

        selections = {name: Selection(ranking, readings, untimely) for name, ranking in self._rankings.items()}
        refused = list(faults.values())
        for name, selection in selections.items():
            rejects += [Rejects(reason, events.records[mask], name) for reason, mask in selection.faults.items()]
            refused += selection.faults.values()

        counted, rejected = _outcomes([it.counted_events() for it in selections.values()], refused, len(readings))
        rows = {name: selection.rows(times_ms) for name, selection in selections.items()}
        first_ms = int(times_ms[0 if untimely is None else untimely.argmin()]) if span_ms else None
        filtered = len(readings) - counted - rejected
        return Extraction(rows, rejects, counted, rejected + undecodable, filtered, span_ms, first_ms)

    def unseen_paths(self) -> list[str]:
        """The fields that no event has had a value for so far: all of them, before the first event."""
        return list(self._unseen)

    def _times(
        self, events: Events, readings: Readings, now_ms: int | None
    ) -> tuple[Ints, Faults, tuple[int, int] | None]:
        """Each event's time, the events that have no valid one, and the span of the others."""
        if self._time:
            name, earliest_ms, too_early = f"the time in {self._time.field}", MIN_TIME_MS, "is before the year 1000"
            times_ms, causes = readings.times(self._time.field)
        elif events.timestamps_ms is not None:
            name, earliest_ms, too_early = "the record's timestamp", 0, "is missing or negative"
            times_ms, causes = events.timestamps_ms, {}
        else:
            return np.zeros(len(readings), np.int64), {}, None
        latest_ms = MAX_TIME_MS if now_ms is None else now_ms + MAX_AHEAD_MS
        too_late = "is after the year 8999" if now_ms is None else "is more than 1 hour ahead of the clock"

        unread = _any(list(causes.values()))
        span_ms = _span(times_ms, unread)
        if span_ms and not earliest_ms <= span_ms[0] <= span_ms[1] <= latest_ms:
            read = True if unread is None else ~unread
            causes = causes | {too_early: read & (times_ms < earliest_ms), too_late: read & (times_ms > latest_ms)}
            span_ms = _span(times_ms, _any(list(causes.values())))
        return times_ms, {f"{name} {cause}": mask for cause, mask in causes.items() if mask.any()}, span_ms


def _any(masks: list[Mask]) -> Mask | None:
    return reduce(np.logical_or, masks) if masks else None


def _span(times_ms: Ints, left_out: Mask | None) -> tuple[int, int] | None:
    times_ms = times_ms if left_out is None else times_ms.compress(~left_out)
    return (int(times_ms.min()), int(times_ms.max())) if len(times_ms) else None


def _outcomes(counted_by: list[Mask | None], refused: list[Mask], events: int) -> tuple[int, int]:
    """How many events some ranking counted, and how many of the others were rejected. None stands for all events."""
    masks = [mask for mask in counted_by if mask is not None]
    if len(masks) < len(counted_by):
        return events, 0
    counted = reduce(np.logical_or, masks, np.zeros(events, np.bool_))
    count = int(np.count_nonzero(counted))
    return count, int(np.count_nonzero(reduce(np.logical_or, refused, counted))) - count
