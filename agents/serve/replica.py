"""Serve's copy of all panes: the stores, the cache over them, and their outlines, kept in step."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat

from ...config.settings import Settings
from ..failures import UnavailableError
from ..metrics.catalogue import Metrics
from ..panes.changelog import Follower
from ..panes.ledger import Ledger
from ..panes.rows import Change, Delta, Kind
from ..panes.store import PaneStore
from ..wire.blocks import Block
from ..wire.definition import define
from ..wire.packing import unpack
from .cache.covers import Scope
from .cache.results import ResultCache
from .status import Outline, RankingStatus


class Replica:
    """The panes of all partitions. Whoever uses their stores holds `compute_lock`.

    A store's outline is shown only after the cache has dropped what that outline makes stale.
    """

    def __init__(self, settings: Settings, metrics: Metrics, compute_lock: threading.Lock) -> None:
        self.cache, self.compute_lock = ResultCache(settings.cache, metrics), compute_lock
        self.stores: Mapping[int, PaneStore] = {}  # a new mapping after every `open` and `close`
        self.ready = False
        self.damage: Exception | None = None  # as a query found it
        self._configured = {
            name: define(name, each, settings.meaning(name)) for name, each in settings.rankings.items()
        }
        self._followers: dict[int, Follower] = {}
        self._outlines: list[Outline] = []

    def open(self, stores: Mapping[int, PaneStore], now_ms: int) -> None:
        """Takes the stores of all partitions, in order. Queries wait for `ready`."""
        with self.compute_lock:
            self.stores, self.damage = dict(stores), None
            self._followers = {number: Follower(store) for number, store in stores.items()}
            self._outlines = [Outline.of(store, store.ledger(), now_ms) for store in stores.values()]

    def begin_answering(self) -> None:
        """Call it once the stores have caught up with the topic."""
        with self.compute_lock:
            for store in self.stores.values():
                store.load_tails()
            self.ready = True

    def close(self) -> None:
        """After this, no query touches the stores."""
        with self.compute_lock:
            self.ready, self.stores = False, {}
            self.cache.clear()

    def follow(self, block: Block, now_ms: int) -> None:
        number = block.partition.number
        with self.compute_lock:
            ready, before = self.ready, self._outlines[number].ledger
            try:
                changes = self._followers[number].follow(block, now_ms)
                ledger = _ledger_after(before, changes)
            except BaseException:
                self.ready, self.stores = False, {}  # the store may hold half of the block
                raise
            if ready:
                self.cache.invalidate(_changed_scopes(changes, number))
                for name, state in before.rankings.items():
                    if name not in ledger.rankings or ledger.rankings[name].definition != state.definition:
                        self.cache.clear(name)
            self._outlines[number] = Outline.of(self.stores[number], ledger, now_ms)

    def names(self) -> list[str]:
        return sorted({name for outline in self._current() for name in outline.ledger.rankings} | set(self._configured))

    def status_of(self, name: str) -> RankingStatus | None:
        """A configured ranking that merge has yet to hear of stands as an empty one."""
        outlines = self._current()
        known = [state.definition for outline in outlines if (state := outline.ledger.rankings.get(name))]
        if len({definition.fingerprint for definition in known}) > 1:
            raise UnavailableError(f"{name} is being reset")
        definition = known[0] if known else self._configured.get(name)
        return definition and RankingStatus(definition, outlines)

    def _current(self) -> list[Outline]:
        outlines = self._outlines.copy()
        if not self.ready:
            raise UnavailableError("the pane stores are catching up with Kafka")
        return outlines


def _ledger_after(ledger: Ledger, changes: Sequence[Change]) -> Ledger:
    """A block can end between an expired pane's tombstone and the ledger that tells of the new floor."""
    for change in changes:
        key, value = change.key, change.value
        if key.kind == Kind.LEDGER and value:
            ledger = unpack(value, Ledger)
        elif key.kind == Kind.PANE and value is None and (state := ledger.rankings.get(key.ranking)):
            state.floor_pane = max(state.floor_pane, key.number + 1)
    return ledger


def _changed_scopes(changes: Sequence[Change], partition: int) -> Iterator[tuple[str, Scope, int]]:
    for change in changes:
        if (key := change.key).kind in (Kind.PANE, Kind.FULL):
            yield key.ranking, key.group if key.kind == Kind.PANE else partition, key.number
            yield key.ranking, None, key.number
        elif key.kind == Kind.DELTA and change.value:
            delta = unpack(change.value, Delta)
            yield from zip(repeat(key.ranking), delta.groups, delta.panes)
            yield from zip(repeat(key.ranking), repeat(None), set(delta.panes))
