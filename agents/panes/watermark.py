"""How far a source has got in event time, judged from count's reports alone."""

import msgspec

from ...sketches.windows import MIN_TIME_MS
from ..messages import Progress

Span = tuple[int, int]


class PartitionState(msgspec.Struct):
    next_offset: int = 0
    newest_ms: int | None = None
    idle_until_ms: int | None = None
    behind: bool = False


class SourceState(msgspec.Struct):
    first_partition_counts: dict[str, int]  # what `start` applied to
    partition_counts: dict[str, int] = {}
    partitions: dict[str, dict[int, PartitionState]] = {}  # by topic; also those that have left the source
    newest_ms: int | None = None  # of all events
    pace: Span | None = None  # the newest event time that has really come, and the clock when it was reported

    @property
    def behind(self) -> bool:
        """Whether count is working through a backlog."""
        return any(state.behind for topic in self.partition_counts for state in self.partitions.get(topic, {}).values())

    def note(self, progress: Progress) -> list[Span]:
        """Takes in a report. Returns the spans of event time that it says were skipped."""
        self.partition_counts = progress.partition_counts
        skipped = []
        for mark in progress.marks:
            state = self.partitions.setdefault(mark.topic, {}).setdefault(mark.number, PartitionState())
            if mark.skipped_through_ms is not None:
                since_ms = MIN_TIME_MS if state.newest_ms is None else state.newest_ms
                skipped.append((min(since_ms, mark.skipped_through_ms), max(since_ms, mark.skipped_through_ms)))
            state.next_offset, state.idle_until_ms, state.behind = mark.next_offset, mark.idle_until_ms, mark.behind
            if mark.span_ms:
                self._note_time(state, mark.span_ms[1], progress.clock_ms)
        return skipped

    def _note_time(self, state: PartitionState, time_ms: int, clock_ms: int) -> None:
        self.newest_ms = time_ms if self.newest_ms is None else max(self.newest_ms, time_ms)
        time_ms = min(time_ms, clock_ms)  # a window can't be complete before its end has come
        state.newest_ms = time_ms if state.newest_ms is None else max(state.newest_ms, time_ms)
        if self.pace is None or time_ms > self.pace[0]:
            self.pace = (time_ms, clock_ms)

    def time_reached_ms(self, clock_ms: int) -> int | None:
        """The time that every partition has passed, but for the idle ones. If all are idle, time keeps its pace."""
        times_ms = []
        for topic, count in self.partition_counts.items():
            states = self.partitions.get(topic, {})
            for number in range(count):
                state = states.get(number) or PartitionState()
                if state.idle_until_ms is not None and clock_ms <= state.idle_until_ms:
                    continue
                if state.newest_ms is None:
                    return None
                times_ms.append(state.newest_ms)
        if times_ms:
            return min(times_ms)
        return None if self.pace is None else self.pace[0] + clock_ms - self.pace[1]
