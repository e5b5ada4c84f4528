"""The ledger is all that one merge partition knows besides its panes. Each flush writes it last."""

import msgspec

from ...sketches.windows import MIN_TIME_MS
from ..wire.definition import Definition
from ..wire.keys import WindowKey
from ..wire.messages import Message, Partial, Progress, Reset
from ..wire.records import MAX_VALUE_BYTES
from .watermark import SourceState, Span

BEFORE_ALL = -(2**52)  # lower than the number of any pane or window
_FIRST_KEY = WindowKey(BEFORE_ALL)
_MAX_GAPS = 32


class RankingState(msgspec.Struct):
    """How far one ranking has got in one merge partition."""

    definition: Definition
    watermark_ms: int | None = None
    # Closed snapshots have been published for everything below this window and group.
    closed_below: WindowKey = _FIRST_KEY
    floor_pane: int = BEFORE_ALL  # the one after the newest expired pane
    gaps_ms: list[Span] = []  # spans of event time in which the ranking may have missed events, in order
    firing: int = 0  # how many alerts are firing
    has_parts: bool = False  # some snapshot was too large for one record
    is_stale: bool = True  # some open snapshots or alerts may be out of date, so a new owner goes through all
    needs_refresh: bool = False  # all open snapshots are to be published again
    refreshed_ms: int = 0  # when all open snapshots were last due, by count's clock
    first_ms: int | None = None  # the time of its source's first event, before which nothing is known

    @property
    def first_open(self) -> int:
        """The oldest window that the watermark has not closed."""
        if self.watermark_ms is None or self.definition.windows.endless:
            return BEFORE_ALL
        time_ms = max(MIN_TIME_MS, self.watermark_ms - self.definition.grace_ms)
        first_untouched = self.closed_below.window + bool(self.closed_below.group)  # a longer grace opens nothing again
        return max(self.definition.windows.first_unfinished(time_ms), first_untouched)

    @property
    def first_open_pane(self) -> int:
        """The oldest pane that the watermark has not passed by `grace`. Only late events change older ones."""
        if self.watermark_ms is None or self.definition.windows.endless:
            return BEFORE_ALL
        return self.definition.windows.pane_at(max(MIN_TIME_MS, self.watermark_ms - self.definition.grace_ms))

    def missed_some_of(self, panes: range) -> bool:
        windows = self.definition.windows
        if windows.endless or not self.gaps_ms:
            return bool(self.gaps_ms)
        start_ms, end_ms = windows.pane_start_ms(panes.start), windows.pane_start_ms(panes.stop)
        return any(first_ms < end_ms and start_ms <= last_ms for first_ms, last_ms in self.gaps_ms)

    def precedes_first_event(self, pane: int) -> bool:
        return self.first_ms is not None and pane < self.definition.windows.pane_at(self.first_ms)

    def note_loss(self, span: Span) -> None:
        """Events of these times are missing. If that is news for a pane, the open snapshots have to say so."""
        first, last = map(self.definition.windows.pane_at, span)
        is_known = last - first < 2 and all(self.missed_some_of(range(pane, pane + 1)) for pane in (first, last))
        self.needs_refresh |= not is_known
        self._add_gap(span)

    def _add_gap(self, span: Span) -> None:
        """Overlapping gaps become one, and so do the oldest when there are too many."""
        spans = sorted([*self.gaps_ms, span])
        self.gaps_ms = spans[:1]
        for first_ms, last_ms in spans[1:]:
            if first_ms <= self.gaps_ms[-1][1] or (len(spans) > _MAX_GAPS and first_ms == spans[1][0]):
                self.gaps_ms[-1] = (self.gaps_ms[-1][0], max(self.gaps_ms[-1][1], last_ms))
            else:
                self.gaps_ms.append((first_ms, last_ms))

    def advance(self, time_ms: int, newest_ms: int) -> None:
        """Moves the watermark, at most far enough to close the one empty window after the newest event."""
        windows = self.definition.windows
        if not windows.endless:
            quiet_window = windows.windows_of(windows.pane_at(newest_ms)).stop
            time_ms = min(time_ms, windows.end_ms(quiet_window) + self.definition.grace_ms)
        self.watermark_ms = time_ms if self.watermark_ms is None else max(self.watermark_ms, time_ms)


class Ledger(msgspec.Struct):
    applied_offset: int = -1  # of the last chunk of the last message taken from `<id>.partials`
    resume_offset: int = 0  # lower, if the chunks of later messages began before it
    revision: int = -1
    clock_ms: int = 0  # count's, in its last message
    sources: dict[str, SourceState] = {}
    rankings: dict[str, RankingState] = {}
    resets: dict[str, int] = {}  # by ranking
    # Of a partial that was too large for one flush: its last offset, and how many of its sketches have been merged.
    half_taken: tuple[int, int] = (-1, 0)
    partials_id: str = ""  # of the topic that the offsets belong to
    lost_partials: bool = False  # some vanished before they were merged, and no report has come since
    least_chunk_bytes: int = MAX_VALUE_BYTES  # that any value on `<id>.panes` was cut to

    def attach(self, partials_id: str, end_offset: int) -> None:
        """Ties the offsets to the partials topic as it is now. If it was created again, they start over."""
        is_new = self.partials_id != partials_id if self.partials_id else self.resume_offset > end_offset
        if is_new:
            self.applied_offset, self.resume_offset, self.half_taken = -1, 0, (-1, 0)
            self.note_lost_partials()
        self.partials_id = partials_id

    def note_lost_partials(self) -> None:
        self.lost_partials = True
        for source in self.sources.values():
            for partition in source.all_partitions():
                partition.reports_lost = True

    def note(self, message: Message) -> None:
        match message:
            case Partial(definition, clock_ms, forwarded=False):
                self.clock_ms = clock_ms
                self._learn(definition)
            case Progress():
                self._note_progress(message)
            case Reset(ranking):
                self._forget(ranking)
            case _:
                pass

    def state_of(self, definition: Definition) -> RankingState | None:
        """None if the name is unknown, or belongs to a ranking that means something else."""
        state = self.rankings.get(definition.name)
        return state if state and state.definition.fingerprint == definition.fingerprint else None

    def _learn(self, definition: Definition) -> None:
        if state := self.state_of(definition):
            state.definition = definition
        elif definition.name not in self.rankings:
            state = self.rankings[definition.name] = RankingState(definition)
            source = self.sources.get(definition.source)
            if source and source.newest_ms is not None:
                state.note_loss((MIN_TIME_MS, source.newest_ms))

    def _note_progress(self, progress: Progress) -> None:
        self.clock_ms = progress.clock_ms
        for definition in progress.definitions:
            self._learn(definition)
        if self.lost_partials:
            self.lost_partials = False
            for state in self.rankings.values():
                since_ms = MIN_TIME_MS if state.watermark_ms is None else state.watermark_ms
                state.note_loss((min(since_ms, self.clock_ms), self.clock_ms))
        source = self.sources.setdefault(progress.source, SourceState(progress.partition_counts))
        skipped = source.note(progress)
        read = [mark.span_ms for mark in progress.marks if mark.span_ms]
        time_ms = source.time_reached_ms(self.clock_ms)
        counted = {definition.name for definition in progress.definitions if self.state_of(definition)}
        for state in self._rankings_of(progress.source):
            state.needs_refresh |= state.first_ms != source.first_ms
            state.first_ms = source.first_ms
            for span in skipped if state.definition.name in counted else skipped + read:
                state.note_loss(span)
            if time_ms is not None and source.newest_ms is not None:
                state.advance(time_ms, source.newest_ms)

    def _forget(self, ranking: str) -> None:
        self.resets[ranking] = self.resets.get(ranking, 0) + 1
        state = self.rankings.pop(ranking, None)
        source = state and self.sources.get(state.definition.source)
        if state and source and not self._rankings_of(state.definition.source):
            for partition in source.all_partitions():
                partition.discarded, partition.newest_ms, partition.idle_until_ms = True, None, None

    def _rankings_of(self, source: str) -> list[RankingState]:
        return [state for state in self.rankings.values() if state.definition.source == source]
