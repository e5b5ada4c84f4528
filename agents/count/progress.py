"""How far count has got in one source partition, and whether it is idle."""

from ..blocks import Block, Partition
from ..messages import Mark

_END_IS_FRESH_MS = 3000  # readers confirm the end about once a second, while the broker answers


class PartitionProgress:
    def __init__(self, next_offset: int, now_ms: int) -> None:
        self.next_offset = self.end_offset = next_offset
        self.skipped_through_ms: int | None = None
        self._span_ms: tuple[int, int] | None = None
        self._last_event_ms = now_ms  # by the clock
        self._at_end_ms: int | None = None
        self._drained, self._has_drained = True, False  # by the last block, and by any since the last report

    def note(self, block: Block, span_ms: tuple[int, int] | None, now_ms: int) -> None:
        self.next_offset, self.end_offset = block.next_offset, block.end_offset
        if block.missed:
            self.skipped_through_ms = span_ms[0] if span_ms else now_ms
        if span_ms:
            oldest_ms, newest_ms = self._span_ms or span_ms
            self._span_ms = (min(oldest_ms, span_ms[0]), max(newest_ms, span_ms[1]))
            self._last_event_ms, self._at_end_ms = now_ms, None
        if block.at_end:
            self._at_end_ms = now_ms
        self._drained, self._has_drained = block.drained, self._has_drained or block.drained

    def report(self, partition: Partition, now_ms: int, idle_ms: int, lease_ms: int) -> Mark:
        """Idle means seen at the log's end just now, with no valid event time for `idle_ms`."""
        at_end = self._at_end_ms is not None and now_ms - self._at_end_ms <= _END_IS_FRESH_MS
        idle = at_end and now_ms - self._last_event_ms >= idle_ms
        behind = not (self._drained or self._has_drained)
        idle_until_ms = now_ms + lease_ms if idle else None
        mark = Mark(*partition, self.next_offset, self._span_ms, idle_until_ms, self.skipped_through_ms, behind)
        self._has_drained = False
        self._span_ms = self.skipped_through_ms = None
        return mark
