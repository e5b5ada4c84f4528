"""Count and merge with no broker, for input that ends: all windows stay open until it has."""

import sqlite3
from collections.abc import Iterator

from ...config.settings import Ranking
from ..count.partials import PartialBuilder
from ..extract.rows import Rows
from ..merge.arrivals import Arrivals
from ..merge.checkpoints import Checkpoint, Checkpoints
from ..panes.ledger import RankingState
from ..panes.store import ALL_NUMBERS, PaneStore
from ..panes.views import batches, snapshots_of, views
from ..panes.window_keys import held_keys
from ..wire.definition import define
from ..wire.keys import WindowKey
from ..wire.messages import Partial
from ..wire.snapshots import Encoded


class OfflineRanking:
    """Takes rows in any order of time. Panes that outgrow SQLite's cache go to a temporary file."""

    def __init__(self, name: str, ranking: Ranking) -> None:
        self._state = RankingState(define(name, ranking, meaning=None))
        self._builder = PartialBuilder(self._state.definition, partitions=1)
        database = sqlite3.connect("")
        database.executescript("PRAGMA cache_size = -65536; PRAGMA journal_mode = OFF")
        self._store = PaneStore(database)

    def add(self, rows: Rows) -> None:
        self._builder.add(rows)
        if self._builder.full:
            self._drain()

    def snapshots(self, now_ms: int) -> Iterator[Encoded]:
        """A closed snapshot of each window and group that holds anything, oldest first."""
        self._drain()
        definition = self._state.definition
        keys = held_keys(self._store, definition, WindowKey(ALL_NUMBERS.start), ALL_NUMBERS.stop, with_quiet=False)
        all_views = views(self._store, self._state, keys)
        for batch in batches(all_views):
            yield from snapshots_of(batch, definition, first_open=ALL_NUMBERS.stop, revision=0, now_ms=now_ms)

    def _drain(self) -> None:
        for _, partial in self._builder.drain(now_ms=0):
            self._merge(partial)

    def _merge(self, partial: Partial) -> None:
        arrivals = Arrivals(self._store, self._state, partitions=1)
        arrivals.add(partial)
        due = [Checkpoint(key, pane, pane.row_size + pane.size) for key, pane in arrivals.panes.items()]
        for changes in Checkpoints(self._store, self._state, clock_ms=0).write(due):
            self._store.apply(changes)
        self._store.apply(arrivals.full_marks())
        if overflow := arrivals.overflow(clock_ms=0):
            self._merge(overflow)
