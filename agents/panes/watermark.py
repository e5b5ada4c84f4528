"""How far a source has got in event time, judged from count's reports alone."""

from itertools import groupby
from operator import attrgetter

import msgspec

from ...sketches.windows import MIN_TIME_MS
from ..wire.messages import Mark, Progress

Span = tuple[int, int]


class PartitionState(msgspec.Struct, omit_defaults=True, gc=False):
    """What the reports have said of one source partition."""

    next_offset: int = 0
    newest_ms: int | None = None
    idle_until_ms: int | None = None
    behind: bool = False
    topic_id: str = ""
    quiet_through_ms: int | None = None  # the source's newest event time when this partition was last idle
    skipped: bool = False  # offsets were skipped, and no event has come since to show up to which time
    reports_lost: bool = False  # later reports may have vanished with their partials, so more may have been counted
    discarded: bool = False  # all that was counted of it has been reset, so it may be read again

    def note(self, mark: Mark, clock_ms: int, pace: Span | None) -> None:
        self.next_offset, self.idle_until_ms, self.behind = mark.next_offset, mark.idle_until_ms, mark.behind
        self.topic_id, self.reports_lost, self.discarded = mark.topic_id or self.topic_id, False, False
        if mark.idle_until_ms is not None and pace:
            self.quiet_through_ms = pace[0]
        if mark.span_ms:
            time_ms = min(mark.span_ms[1], clock_ms)  # a window can't be complete before its end has come
            if self.newest_ms is None or time_ms > self.newest_ms:
                self.newest_ms = time_ms

    def note_skips(self, mark: Mark, clock_ms: int) -> Span | None:
        """The event times of the records that count passed over before this report, once they are known."""
        read_from = self.next_offset if mark.read_from is None else mark.read_from
        if read_from != self.next_offset:  # going back is right only after a reset
            self.skipped |= read_from > self.next_offset or not self.discarded
        if mark.skipped_through_ms is not None or (self.topic_id != mark.topic_id and self.topic_id and mark.topic_id):
            self.skipped = True
        if not self.skipped:
            return None
        ends_ms = (mark.skipped_through_ms, mark.first_ms, clock_ms if mark.at_end else None)
        if (through_ms := next((time_ms for time_ms in ends_ms if time_ms is not None), None)) is None:
            return None
        self.skipped = False
        since_ms = max(MIN_TIME_MS if each is None else each for each in (self.newest_ms, self.quiet_through_ms))
        return min(since_ms, through_ms), max(since_ms, through_ms)


class SourceState(msgspec.Struct):
    first_partition_counts: dict[str, int]  # what `start` applied to
    partition_counts: dict[str, int] = {}
    partitions: dict[str, dict[int, PartitionState]] = {}  # by topic; also those that have left the source
    newest_ms: int | None = None  # of all events
    pace: Span | None = None  # the newest event time that has really come, and the clock when it was reported
    # The earliest time among the partitions' first events. Format version 1 may have events and lack this.
    first_ms: int | None = None

    @property
    def behind(self) -> bool:
        """Whether count is working through a backlog."""
        return any(state.behind for topic in self.partition_counts for state in self.partitions.get(topic, {}).values())

    def all_partitions(self) -> list[PartitionState]:
        return [state for by_number in self.partitions.values() for state in by_number.values()]

    def note(self, progress: Progress) -> list[Span]:
        """Takes in a report. Returns the spans of event time that it shows to have been skipped."""
        self.partition_counts = progress.partition_counts
        skipped, clock_ms, newest_ms = [], progress.clock_ms, None
        for topic, marks in groupby(progress.marks, attrgetter("topic")):
            states = self.partitions.setdefault(topic, {})
            for mark in marks:
                state = states.get(mark.number) or states.setdefault(mark.number, PartitionState())
                if span := state.note_skips(mark, clock_ms):
                    skipped.append(span)
                if mark.span_ms:
                    if state.newest_ms is None:
                        self._note_first_event(mark.span_ms[0] if mark.first_ms is None else mark.first_ms, newest_ms)
                    if newest_ms is None or mark.span_ms[1] > newest_ms:
                        newest_ms = mark.span_ms[1]
                state.note(mark, clock_ms, self.pace)
        if newest_ms is not None:
            self._note_newest(newest_ms, clock_ms)
        return skipped

    def _note_first_event(self, time_ms: int, newest_in_report_ms: int | None) -> None:
        is_first_of_all = self.newest_ms is None and newest_in_report_ms is None
        if is_first_of_all or (self.first_ms is not None and time_ms < self.first_ms):
            self.first_ms = time_ms

    def _note_newest(self, time_ms: int, clock_ms: int) -> None:
        self.newest_ms = time_ms if self.newest_ms is None else max(self.newest_ms, time_ms)
        if self.pace is None or min(time_ms, clock_ms) > self.pace[0]:
            self.pace = (min(time_ms, clock_ms), clock_ms)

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
