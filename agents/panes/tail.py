"""The tail: the deltas that their panes' rows don't hold yet, sorted by pane and group and kept in memory.

A flush logs most of what it takes as one *delta*. Only now and then does it *checkpoint* a pane, which writes the row
again with all of the pane's deltas merged in. A row holds every delta up to its own revision, so a pane is its row plus
the deltas of later revisions. That stays true whatever compaction removes, and in whatever order rows are read.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import msgspec

from ..wire.keys import PaneKey
from .rows import Delta, RowHead

_PANE_OVERHEAD_BYTES = 300  # what Python needs for each pending pane, beside its sketches


class Pending(msgspec.Struct, gc=False):
    """The sketches that one group's pane has got since its row was written."""

    since: int  # the revision of the oldest
    row_size: int
    sketches: bytearray  # end to end
    events: int = 0


class Tail:
    """One ranking's tail in one partition."""

    def __init__(self) -> None:
        self.pending: dict[PaneKey, Pending] = {}  # in the order of `since`
        self.groups_by_pane: Counter[int] = Counter()
        self.delta_sizes: dict[int, int] = {}  # of the DELTA rows, by revision, oldest first
        self.size_bytes = 0  # in memory

    def add(
        self, revision: int, size: int, delta: Delta, heads_of: Callable[[list[PaneKey]], Mapping[PaneKey, RowHead]]
    ) -> None:
        """Takes a DELTA row, less the sketches that their panes' rows hold already, or whose panes were deleted."""
        self.delta_sizes[revision] = size
        keys, pending = list(map(PaneKey, delta.panes, delta.groups)), self.pending
        panes = list(map(pending.get, keys))
        if cold := [key for key, pane in zip(keys, panes, strict=True) if pane is None]:
            self._begin(cold, heads_of(cold), revision)
            panes = [pane or pending.get(key) for key, pane in zip(keys, panes, strict=True)]
        added_bytes = 0
        for pane, events, sketch in zip(panes, delta.events, delta.sketches, strict=True):
            if pane is not None:
                pane.sketches += sketch
                pane.events += events
                added_bytes += len(sketch)
        self.size_bytes += added_bytes

    def drop(self, key: PaneKey) -> None:
        """Forgets a pane's sketches, because its row has been written again or deleted."""
        if pane := self.pending.pop(key, None):
            self.size_bytes -= memory_of(pane)
            self.groups_by_pane[key.pane] -= 1
            if not self.groups_by_pane[key.pane]:
                del self.groups_by_pane[key.pane]

    def spent_deltas(self) -> Iterator[tuple[int, int]]:
        """The revision and size of each DELTA row that no pane needs any more."""
        oldest = next(iter(self.pending.values()), None)
        for revision, size in self.delta_sizes.items():
            if oldest and revision >= oldest.since:
                return
            yield revision, size

    def _begin(self, keys: list[PaneKey], heads: Mapping[PaneKey, RowHead], revision: int) -> None:
        for key in keys:
            if (head := heads.get(key)) and head.revision < revision and key not in self.pending:
                self.pending[key] = Pending(revision, head.size, bytearray())
                self.groups_by_pane[key.pane] += 1
                self.size_bytes += _PANE_OVERHEAD_BYTES


def memory_of(pane: Pending) -> int:
    return len(pane.sketches) + _PANE_OVERHEAD_BYTES
