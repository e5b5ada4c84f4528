"""How far count has got in one source partition, and whether it is idle."""

from typing import NamedTuple

import numpy as np

from ..extract.rows import Extraction
from ..wire.blocks import Block, Partition
from ..wire.bundles import Bundle
from ..wire.messages import Mark

_END_IS_FRESH_MS = 3000  # readers confirm the end about once a second, while the broker answers


class EventTimes(NamedTuple):
    """What the watermark needs of one block's valid event times."""

    first_ms: int
    oldest_ms: int
    newest_ms: int


def event_times(bundle: Bundle, extraction: Extraction) -> dict[Block, EventTimes]:
    """Has an entry for each block with a valid event time."""
    times_ms, cuts = extraction.times_ms, extraction.timed_records.searchsorted(bundle.starts)
    numbers = np.flatnonzero(cuts[1:] > cuts[:-1])
    starts = cuts[numbers]
    columns = numbers, times_ms[starts], np.minimum.reduceat(times_ms, starts), np.maximum.reduceat(times_ms, starts)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return {bundle.filled[number]: EventTimes(*times) for number, *times in rows}


class PartitionProgress:
    def __init__(self, next_offset: int, topic_id: str, now_ms: int, skipped_through_ms: int | None = None) -> None:
        self.next_offset = self._read_from = next_offset
        self._topic_id, self._skipped_through_ms = topic_id, skipped_through_ms
        self._span_ms: tuple[int, int] | None = None
        self._first_ms: int | None = None
        self._last_event_ms = now_ms  # by the clock
        self._at_end_ms: int | None = None
        self._drained, self._has_drained = True, False  # by the last block, and by any since the last report

    def note(self, block: Block, times: EventTimes | None, now_ms: int) -> None:
        if block.missed:
            self._read_from, self._first_ms = self.next_offset + block.missed, None
        self.next_offset = block.next_offset
        if times:
            oldest_ms, newest_ms = self._span_ms or (times.oldest_ms, times.newest_ms)
            self._span_ms = (min(oldest_ms, times.oldest_ms), max(newest_ms, times.newest_ms))
            self._first_ms = times.first_ms if self._first_ms is None else self._first_ms
            self._last_event_ms, self._at_end_ms = now_ms, None
        if block.at_end:
            self._at_end_ms = now_ms
        self._drained = block.drained
        self._has_drained |= self._drained

    def report(self, partition: Partition, now_ms: int, idle_ms: int, lease_ms: int) -> Mark:
        """Idle means seen at the log's end just now, with no valid event time for `idle_ms`."""
        at_end = self._at_end_ms is not None and now_ms - self._at_end_ms <= _END_IS_FRESH_MS
        idle = at_end and now_ms - self._last_event_ms >= idle_ms
        mark = Mark(
            *partition,
            self.next_offset,
            span_ms=self._span_ms,
            idle_until_ms=now_ms + lease_ms if idle else None,
            skipped_through_ms=self._skipped_through_ms,
            behind=not (self._drained or self._has_drained),
            topic_id=self._topic_id,
            read_from=self._read_from,
            first_ms=self._first_ms,
            at_end=at_end,
        )
        self._has_drained, self._read_from = False, self.next_offset
        self._span_ms = self._first_ms = self._skipped_through_ms = None
        return mark
