"""Keeps track of which open windows have changed, for their snapshots and their alerts."""

from collections.abc import Iterable, Mapping
from itertools import islice

from ..panes.ledger import BEFORE_ALL, RankingState
from ..panes.rows import Pane
from ..panes.store import PaneStore
from ..panes.window_keys import held_keys
from ..wire.keys import PaneKey, WindowKey
from .arrivals import Arrivals
from .headroom import Headroom
from .turns import Turns

Growth = list[tuple[WindowKey, Pane]]  # windows and groups, each with the sketches that it has gained

_NO_GROWTH = Pane([])


class OpenWindows:
    """One ranking's open windows in one partition, across flushes.

    A window is shown only once it has begun: the clock and some event have both reached its last step.
    """

    def __init__(self, store: PaneStore, state: RankingState, partitions: int, clock_ms: int, now_ms: int) -> None:
        self.state, self._store, self._name = state, store, state.definition.name
        self.turns, self.headroom = Turns(partitions, now_ms), Headroom()
        self._windows, self._alert = state.definition.windows, state.definition.alert
        self._clock_pane = self._windows.pane_at(clock_ms)
        self._refresh_from: WindowKey | None = None
        state.needs_refresh |= state.is_stale

    @property
    def is_stale(self) -> bool:
        return bool(self.turns or self.headroom or self._refresh_from or self.state.needs_refresh)

    def note(self, arrivals: Arrivals, clock_ms: int, now_ms: int) -> None:
        """Queues the windows that a flush changes or begins. Call it before the flush's panes reach the store."""
        if self._alert != self.state.definition.alert:
            self._alert, self.headroom, self.state.needs_refresh = self.state.definition.alert, Headroom(), True
        changed = dict.fromkeys(self._advance_clock(clock_ms), _NO_GROWTH) | arrivals.panes
        if not (changed or self._refresh_from or self.state.needs_refresh):
            return
        windows_of = {pane: self._windows.windows_of(pane) for pane in {key.pane for key in changed}}
        begun = self._begun_windows(windows_of.keys())
        self._refresh(begun, now_ms)
        self._queue(_growth(changed, {pane: _overlap(held, begun) for pane, held in windows_of.items()}), now_ms)
        if self._alert and (ahead := {pane: held[:1] for pane, held in windows_of.items() if held[0] >= begun.stop}):
            self._judge_ahead(_growth(changed, ahead))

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
        if reached := [PaneKey(*row) for row in self._store.pane_keys(self._name, panes)]:
            self.headroom.forget()  # what their windows gained before they began was not taken off it
        return reached

    def _queue(self, growth: Growth, now_ms: int) -> None:
        if not self.turns.add(growth, now_ms):
            self.state.needs_refresh = True
        if self._alert:
            self.headroom.use(growth)

    def _judge_ahead(self, growth: Growth) -> None:
        """Has events from ahead of the clock judged at once, in their first window, so no timestamp hides a flood."""
        for key, _ in growth:
            self.headroom.discard(key)
        self.headroom.use(growth)

    def _begun_windows(self, changed_panes: Iterable[int]) -> range:
        begun_panes = [pane for pane in changed_panes if pane <= self._clock_pane]
        if self._clock_pane not in begun_panes:
            stored = self._store.newest_pane(self._name, range(BEFORE_ALL, self._clock_pane + 1))
            begun_panes.append(BEFORE_ALL if stored is None else stored)
        first_open = self.state.first_open
        return range(first_open, max(first_open, self._windows.windows_of(max(begun_panes)).start) + 1)

    def _refresh(self, begun: range, now_ms: int) -> None:
        """Goes on queueing all open snapshots, whether or not they have changed, as far as the queue has room."""
        if self.state.needs_refresh and not self._refresh_from:
            self._refresh_from, self.state.needs_refresh = WindowKey(BEFORE_ALL), False
        if self._refresh_from:
            start, room = max(self._refresh_from, WindowKey(begun.start)), self.turns.room
            held = held_keys(self._store, self.state.definition, start, begun.stop, with_quiet=False)
            keys = list(islice(held, room + 1))
            self._refresh_from = keys.pop() if len(keys) > room else None
            self._queue([(key, _NO_GROWTH) for key in keys], now_ms)


def _growth(changed: Mapping[PaneKey, Pane], windows_of: Mapping[int, range]) -> Growth:
    return [
        (WindowKey(window, key.group), gained)
        for key, gained in changed.items()
        for window in windows_of.get(key.pane, ())
    ]


def _overlap(left: range, right: range) -> range:
    return range(max(left.start, right.start), min(left.stop, right.stop))
