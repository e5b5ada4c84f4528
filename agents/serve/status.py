"""A ranking's status over all partitions: its watermark, its history and its gaps.

These parts of an answer can change while its panes do not, so they are never cached.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

from ..panes.ledger import Ledger, RankingState
from ..panes.store import ALL_NUMBERS, PaneStore
from ..wire.definition import Definition


class Held(NamedTuple):
    """The numbers of the oldest and the newest pane that one store holds of one ranking."""

    oldest: int
    newest: int
    newest_begun: int | None  # events may be a little ahead of the clock


class Outline(NamedTuple):
    """A summary of one store, kept in memory so that the event loop can read it without the compute lock."""

    ledger: Ledger
    held: dict[str, Held]

    @classmethod
    def of(cls, store: PaneStore, ledger: Ledger, now_ms: int) -> Self:
        held = {}
        for name, state in ledger.rankings.items():
            if (newest := store.newest_pane(name)) is not None:
                current = state.definition.windows.pane_at(now_ms)
                begun = newest if newest <= current else store.newest_pane(name, range(ALL_NUMBERS.start, current + 1))
                held[name] = Held(store.panes(name, ALL_NUMBERS, limit=1)[0], newest, begun)
        return cls(ledger, held)


class RankingStatus:
    """One ranking at one moment. Partitions learn of a new ranking, or of a reset, at different times."""

    def __init__(self, definition: Definition, outlines: Sequence[Outline]) -> None:
        self.definition, self._ledgers = definition, [outline.ledger for outline in outlines]
        self._states = [ledger.state_of(definition) or RankingState(definition) for ledger in self._ledgers]
        self._held = [outline.held[definition.name] for outline in outlines if definition.name in outline.held]
        self._known_everywhere = all(ledger.state_of(definition) for ledger in self._ledgers)

    @property
    def partitions(self) -> int:
        return len(self._ledgers)

    @property
    def watermark_ms(self) -> int | None:
        times_ms = [state.watermark_ms for state in self._states if state.watermark_ms is not None]
        return min(times_ms) if len(times_ms) == len(self._states) else None

    @property
    def as_of_ms(self) -> int | None:
        return min(ledger.clock_ms for ledger in self._ledgers) or None

    @property
    def revision(self) -> int:
        return sum(ledger.revision + 1 for ledger in self._ledgers)

    @property
    def stored_panes(self) -> range:
        """The numbers of the stored panes, from the oldest to the newest. It is empty if there are none."""
        if not self._held:
            return range(0)
        return range(min(held.oldest for held in self._held), max(held.newest for held in self._held) + 1)

    def newest_window(self, now_ms: int) -> range:
        """The panes of the newest window that has begun and holds data. Of hopping ones, the first to hold its pane."""
        return self.definition.windows.panes_of(self._newest_begun(now_ms))

    def newest_full_window(self, now_ms: int) -> range:
        """No newer than the last window whose end the watermark has passed, or the clock while there is none."""
        windows, watermark_ms = self.definition.windows, self.watermark_ms
        if windows.endless:
            return self.newest_window(now_ms)
        filling = windows.first_unfinished(now_ms if watermark_ms is None else watermark_ms)
        return windows.panes_of(min(self._newest_begun(now_ms), filling - 1))

    def is_closed(self, panes: range) -> bool:
        first_open = min(state.first_open for state in self._states)
        return panes.stop <= self.definition.windows.panes_of(first_open - 1).stop

    def has_passed(self, panes: range) -> bool:
        """Whether every partition has been read to the end of these panes, so that only late events can follow."""
        watermark_ms = self.watermark_ms
        return watermark_ms is not None and watermark_ms >= self.definition.windows.pane_start_ms(panes.stop)

    def begins_before_first_event(self, panes: range) -> bool:
        return self._first_ms is None or self.definition.windows.pane_start_ms(panes.start) < self._first_ms

    def has_a_pane_before_first_event(self, panes: range) -> bool:
        return bool(panes) and (self._first_ms is None or panes.start < self.definition.windows.pane_at(self._first_ms))

    def lacks_some_of(self, panes: range) -> bool:
        if self._held and not self._known_everywhere:
            return True
        return bool(panes) and any(panes.start < each.floor_pane or each.missed_some_of(panes) for each in self._states)

    @cached_property
    def _first_ms(self) -> int | None:
        """The time of the source's first event. For history that was stored without it, the oldest pane stands in."""
        oldest_ms = self.definition.windows.pane_start_ms(self.stored_panes.start) if self._held else None
        return min((state.first_ms for state in self._states if state.first_ms is not None), default=oldest_ms)

    def _newest_begun(self, now_ms: int) -> int:
        windows = self.definition.windows
        begun = (held.newest_begun for held in self._held if held.newest_begun is not None)
        return windows.windows_of(max(begun, default=windows.pane_at(now_ms))).start
