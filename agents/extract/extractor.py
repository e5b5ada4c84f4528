"""The extractor turns a block of one source's events into the rows that each of its rankings counts."""

from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np

from ...config.settings import Ranking, Source
from ...sketches.items.format import NULL
from ...sketches.native.column import Ints, Mask
from ...sketches.windows import HOUR_MS, MAX_TIME_MS, MIN_TIME_MS
from ..decode.events import Events
from .ranking_rows import RankingRows
from .rows import Extraction, Rejects
from .typed_fields import ByReason, TypedFields

MAX_AHEAD_MS = HOUR_MS


def paths_used(source: Source, rankings: Iterable[Ranking]) -> tuple[str, ...]:
    paths = [path for ranking in rankings for path in (*ranking.counted_paths, *ranking.where)]
    return tuple(dict.fromkeys([source.time.field, *paths] if source.time else paths))


class Extractor:
    """An extractor judges each event's time once for all rankings, and then lets each ranking choose its rows."""

    def __init__(self, source: Source, rankings: Mapping[str, Ranking]) -> None:
        self._time, self._rankings = source.time, rankings
        self.paths = paths_used(source, rankings.values())  # the fields that must be decoded
        self._unseen = list(self.paths)

    def extract(self, events: Events, now_ms: int | None) -> Extraction:
        """With `now_ms=None`, as for files, no event is too far ahead."""
        fields = TypedFields(events, self._time)
        self._unseen = [path for path in self._unseen if (fields.tags(path) == NULL).all()]
        times_ms, bad_times = self._times(events, fields, now_ms)
        timely = ~_union(bad_times.values(), len(fields))
        rankings = {name: RankingRows(ranking, fields, timely) for name, ranking in self._rankings.items()}

        rejects = [Rejects(reason, records) for reason, records in events.undecodable.items() if len(records)]
        rejects += [Rejects(reason, events.records[mask]) for reason, mask in bad_times.items()]
        for name, ranking in rankings.items():
            rejects += [Rejects(reason, events.records[mask], name) for reason, mask in ranking.rejected.items()]

        is_counted = _union((ranking.counted_events() for ranking in rankings.values()), len(fields))
        is_rejected = _union((mask for it in rankings.values() for mask in it.rejected.values()), len(fields))
        counted = int(np.count_nonzero(is_counted))
        filtered = int(np.count_nonzero(timely & ~(is_counted | is_rejected)))
        rejected = len(fields) - counted - filtered + sum(map(len, events.undecodable.values()))

        has_times = self._time or events.timestamps_ms is not None
        timed = slice(0) if not has_times else timely if bad_times else slice(None)  # a slice needs no copy
        rows = {name: ranking.kept_rows(times_ms) for name, ranking in rankings.items()}
        return Extraction(rows, rejects, counted, rejected, filtered, times_ms[timed], events.records[timed])

    def unseen_paths(self) -> list[str]:
        """The fields that no event has had a value for so far: all of them, before the first event."""
        return list(self._unseen)

    def _times(self, events: Events, fields: TypedFields, now_ms: int | None) -> tuple[Ints, ByReason]:
        """Each event's time, and by reject reason the events whose time is unreadable or out of range."""
        if self._time:
            name, earliest_ms, too_early = f"the time in {self._time.field}", MIN_TIME_MS, "is before the year 1000"
            times_ms, causes = fields.times(self._time.field)
        elif events.timestamps_ms is not None:
            name, earliest_ms, too_early = "the record's timestamp", 0, "is missing or negative"
            times_ms, causes = events.timestamps_ms, {}
        else:
            return np.zeros(len(fields), np.int64), {}
        latest_ms = MAX_TIME_MS if now_ms is None else now_ms + MAX_AHEAD_MS
        too_late = "is after the year 8999" if now_ms is None else "is more than 1 hour ahead of the clock"
        readable = ~_union(causes.values(), len(fields))
        causes = causes | {too_early: readable & (times_ms < earliest_ms), too_late: readable & (times_ms > latest_ms)}
        return times_ms, {f"{name} {cause}": mask for cause, mask in causes.items() if mask.any()}


def _union(masks: Iterable[Mask], events: int) -> Mask:
    return reduce(np.logical_or, masks, np.zeros(events, np.bool_))
