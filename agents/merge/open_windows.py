"""Keeps track of which open windows have changed, for their snapshots and their alerts."""

from itertools import islice

from ..panes.ledger import BEFORE_ALL, RankingState
from ..panes.rows import Pane
from ..panes.store import PaneStore
from ..panes.window_keys import held_keys
from ..wire.keys import PaneKey, WindowKey
from .arrivals import Arrivals
from .headroom import Headroom
from .turns import Turns


class OpenWindows:
    """One ranking's open windows in one partition, across flushes.

    A window is shown only once it has begun: the clock and some event have both reached its last step.
    """

    def __init__(self, store: PaneStore, state: RankingState, partitions: int, clock_ms: int, now_ms: int) -> None:
        self.state, self._store, self._name = state, store, state.definition.name
        self.turns, self.headroom = Turns(partitions, now_ms), Headroom()
        self._windows, self._alert = state.definition.windows, state.definition.alert
        self._clock_pane = self._windows.pane_at(clock_ms)
        self._refresh_from = WindowKey(BEFORE_ALL) if state.is_stale else None

    @property
    def is_stale(self) -> bool:
        return bool(self.turns or self.headroom or self._refresh_from)

    def note(self, arrivals: Arrivals, clock_ms: int, now_ms: int) -> None:
        """Takes what a flush has brought. Call it before that reaches the store."""
        if self._alert != self.state.definition.alert:
            self._alert, self.headroom, self.state.needs_refresh = self.state.definition.alert, Headroom(), True
        if self.state.needs_refresh:
            self._refresh_from, self.state.needs_refresh = WindowKey(BEFORE_ALL), False
        reached = self._advance_clock(clock_ms)
        if not (arrivals.panes or reached or self._refresh_from):
            return
        changed = {key: Pane([]) for key in reached} | arrivals.panes
        numbers = {key.pane for key in changed}
        begun = self._begun_windows(numbers)
        held = {number: self._windows.windows_of(number) for number in numbers}
        shown = {number: _overlap(windows, begun) for number, windows in held.items()}
        growth = [(WindowKey(window, key.group), pane) for key, pane in changed.items() for window in shown[key.pane]]
        self.turns.add(growth, now_ms)
        if self._alert:
            # Events ahead of the clock are judged too, in their first window, so that no timestamp hides a flood.
            if ahead := {number: windows.start for number, windows in held.items() if windows.start >= begun.stop}:
                growth += [
                    (WindowKey(ahead[key.pane], key.group), pane) for key, pane in changed.items() if key.pane in ahead
                ]
            self.headroom.use(growth)
        if self._refresh_from:
            self._refresh(self._refresh_from, begun, now_ms)

    def discard(self, key: WindowKey) -> None:
        """Forgets a window and group that has closed."""
        self.turns.discard(key)
        self.headroom.discard(key)

    def still_open(self, keys: list[WindowKey]) -> list[WindowKey]:
        """Those of some keys that the watermark has not passed. The others get a closed snapshot anyway."""
        first_open = self.state.first_open
        for key in keys:
            if key.window < first_open:
                self.discard(key)
        return [key for key in keys if key.window >= first_open]

    def _advance_clock(self, clock_ms: int) -> list[PaneKey]:
        """Returns the panes whose events came ahead of their time, which the clock has now reached."""
        panes = range(self._clock_pane + 1, self._windows.pane_at(clock_ms) + 1)
        if not panes:
            return []
        self._clock_pane = panes[-1]
        return [PaneKey(*row) for row in self._store.pane_keys(self._name, panes)]

    def _begun_windows(self, changed_panes: set[int]) -> range:
        begun_panes = [pane for pane in changed_panes if pane <= self._clock_pane]
        if self._clock_pane not in begun_panes:
            stored = self._store.newest_pane(self._name, range(BEFORE_ALL, self._clock_pane + 1))
            begun_panes.append(BEFORE_ALL if stored is None else stored)
        first_open = self.state.first_open
        return range(first_open, max(first_open, self._windows.windows_of(max(begun_panes)).start) + 1)

    def _refresh(self, start: WindowKey, begun: range, now_ms: int) -> None:
        """Queues the open snapshots from here on, whether or not they have changed, as far as the queue has room."""
        room = max(0, self.turns.room)
        held = held_keys(
            self._store, self.state.definition, max(start, WindowKey(begun.start)), begun.stop, with_quiet=False
        )
        keys = list(islice(held, room + 1))
        self._refresh_from = keys.pop() if len(keys) > room else None
        no_growth = [(key, Pane([])) for key in keys]
        self.turns.add(no_growth, now_ms)
        if self._alert:
            self.headroom.use(no_growth)


def _overlap(left: range, right: range) -> range:
    return range(max(left.start, right.start), min(left.stop, right.stop))
