"""Decides what a flush logs as a delta, and which panes it checkpoints. `panes/tail.py` explains both words.

Writing a pane costs its whole size, so it waits until the pane's deltas are as large. What is written then stays in
proportion to the events. A pane is written sooner when it is new, when it has closed, or when the tail is too large.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...sketches.space_saving.bulk import merge_runs
from ..panes.ledger import RankingState
from ..panes.rows import Change, Delta, Key, Kind, Pane, pane_value
from ..panes.store import PaneStore
from ..panes.tail import memory_of
from ..panes.views import batches
from ..wire.keys import PaneKey
from ..wire.packing import pack
from .budget import ROW_COST, Budget

_LEAST_PENDING_BYTES = 20_000  # a smaller pane costs as much to write
_LOG_PER_TAIL = 3  # one quiet group would otherwise keep every later delta on the topic
_LEAST_DELTA_BYTES = 32_000  # what a delta counts for, so that small ones are not too many
_WRITE_COST = 8  # of a byte that is merged, stored and sent, against one that is only merged


class Checkpoint(NamedTuple):
    """A pane that is to be written, with the sketches that this flush brought for it."""

    key: PaneKey
    arrived: Pane
    size: int  # in bytes, with the row and the tail


class Checkpoints:
    """One ranking's writes to its panes in one flush."""

    def __init__(self, store: PaneStore, state: RankingState, clock_ms: int) -> None:
        self._store, self._state, self._clock_ms = store, state, clock_ms
        self._name, self._tail = state.definition.name, store.tail(state.definition.name)

    def add(self, arrived: Mapping[PaneKey, Pane], revision: int, budget: Budget) -> Iterator[list[Change]]:
        """The changes that put these sketches on the topic. Apply each list before taking the next."""
        due, delta, first_open_pane = [], Delta([], [], [], []), self._state.first_open_pane
        for key, pane in arrived.items():
            pending = self._tail.pending.get(key)
            unwritten = pane.size + (len(pending.sketches) if pending else 0)
            is_ripe = (unwritten >= _LEAST_PENDING_BYTES and unwritten >= pane.row_size) or key.pane < first_open_pane
            if not pane.row_size or (is_ripe and budget.left):
                due.append(Checkpoint(key, pane, pane.row_size + unwritten))
                budget.spent += ROW_COST + due[-1].size - pane.size if pane.row_size else 0  # new ones are paid for
            else:
                delta.add(key, pane)
        yield from self.write(due)
        if delta.sketches:
            yield [Change(Key(Kind.DELTA, self._name, revision), pack(delta))]

    def catch_up(self, limit_bytes: int, all_tails_bytes: int, budget: Budget) -> Iterator[list[Change]]:
        """Checkpoints what is overdue, as far as the budget allows, and deletes the deltas that are then spent.

        The partition's tails, which now take `all_tails_bytes`, share the limit in proportion to their sizes.
        """
        due = []
        for key in self._overdue(limit_bytes, all_tails_bytes):
            if not budget.left:
                break
            pending = self._tail.pending[key]
            due.append(Checkpoint(key, Pane([]), pending.row_size + len(pending.sketches)))
            budget.spent += ROW_COST + _WRITE_COST * due[-1].size
        yield from self.write(due)
        spent = self._tail.spent_deltas()
        yield [Change(Key(Kind.DELTA, self._name, revision), None, size) for revision, size in spent]

    def write(self, due: list[Checkpoint]) -> Iterator[list[Change]]:
        """The new rows of these panes, in lists. Each list frees the sketches that it was made of."""
        for batch in batches(due):
            old_keys = [each.key for each in batch if each.arrived.row_size or not each.arrived.sketches]
            stored = dict(zip(old_keys, self._store.values(self._name, old_keys), strict=True))
            olds = [stored.get(each.key) or Pane([]) for each in batch]
            runs = [old.sketches + each.arrived.sketches for old, each in zip(olds, batch, strict=True)]
            changes = []
            for each, old, sketch in zip(batch, olds, merge_runs(runs, self._state.definition.capacity), strict=True):
                value = pane_value(self._clock_ms, old.events + each.arrived.events, sketch)
                changes.append(Change(Key(Kind.PANE, self._name, each.key.pane, each.key.group), value, old.row_size))
                each.arrived.sketches.clear()
            yield changes

    def _overdue(self, limit_bytes: int, all_tails_bytes: int) -> Iterator[PaneKey]:
        """The panes that have closed, and the oldest others while the tail or its deltas on the topic are too large."""
        tail, first_open_pane = self._tail, self._state.first_open_pane
        has_closed = min(tail.groups_by_pane, default=first_open_pane) < first_open_pane
        excess_bytes = tail.size_bytes * (1 - limit_bytes / max(limit_bytes, all_tails_bytes))
        first_kept = self._first_delta_to_keep(_LOG_PER_TAIL * limit_bytes)
        for key, pending in tail.pending.items():
            if excess_bytes > 0 or pending.since < first_kept or key.pane < first_open_pane:
                excess_bytes -= memory_of(pending)
                yield key
            elif not has_closed:
                return

    def _first_delta_to_keep(self, room_bytes: int) -> int:
        for revision, size in reversed(self._tail.delta_sizes.items()):
            if (room_bytes := room_bytes - max(size, _LEAST_DELTA_BYTES)) < 0:
                return revision + 1
        return 0
