"""The snapshots of one partition that the gauges show: the newest open and the newest closed window's."""

import heapq

from ..panes.ledger import Ledger, RankingState
from ..panes.store import ALL_NUMBERS, PaneStore
from ..panes.views import View, batches, snapshots_of, views
from ..wire.definition import Definition
from ..wire.keys import WindowKey
from ..wire.snapshots import Encoded


class PartitionLeaders:
    def __init__(self, store: PaneStore, ledger: Ledger, now_ms: int) -> None:
        """Starts from the store, so that a rebalance leaves no hole in the gauges until the next window."""
        self._ledger = ledger
        self._newest: dict[tuple[str, str], tuple[int, dict[bytes, Encoded]]] = {}
        for state in ledger.rankings.values():
            definition, windows = state.definition, state.definition.windows
            begun = range(ALL_NUMBERS.start, windows.pane_at(ledger.clock_ms) + 1)
            if (newest_pane := store.newest_pane(definition.name, begun)) is None:
                continue
            for window in {state.closed_below.window - 1, max(state.first_open, windows.windows_of(newest_pane).start)}:
                if windows.panes_of(window).start >= state.floor_pane:
                    groups = store.largest_groups(definition.name, windows.panes_of(window), definition.gauge_groups)
                    for batch in batches(views(store, state, [WindowKey(window, group) for group in groups])):
                        self.note(
                            state, batch, snapshots_of(batch, definition, state.first_open, ledger.revision, now_ms)
                        )

    def note(self, state: RankingState, batch: list[View], snapshots: list[Encoded]) -> None:
        definition, windows = state.definition, state.definition.windows
        if not definition.gauge_ranks:
            return
        current = windows.windows_of(windows.pane_at(self._ledger.clock_ms)).start
        for view, snapshot in zip(batch, snapshots, strict=True):
            key = (definition.name, snapshot.status)
            window, by_group = self._newest.get(key) or (view.window, {})
            if not window <= view.window <= current:
                continue
            by_group = by_group if view.window == window else {}
            if view.sketches:
                by_group[view.group] = snapshot
            if len(by_group) > 2 * definition.gauge_groups:
                by_group = dict(
                    heapq.nlargest(definition.gauge_groups, by_group.items(), key=lambda pair: pair[1].total)
                )
            self._newest[key] = (view.window, by_group)

    def current(self) -> list[tuple[Definition, Encoded]]:
        for (name, status), (window, _) in list(self._newest.items()):
            state = self._ledger.rankings.get(name)
            if not state or not state.definition.gauge_ranks or (status == "open" and window < state.first_open):
                del self._newest[name, status]
        return [
            (self._ledger.rankings[name].definition, snapshot)
            for (name, _), (_, by_group) in self._newest.items()
            for snapshot in by_group.values()
        ]
