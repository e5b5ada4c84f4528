"""The tail: the deltas that their panes' rows don't hold yet, sorted by pane and group and kept in memory.

A flush logs most of what it takes as one *delta*. Only now and then does it *checkpoint* a pane, which writes the row
again with all of the pane's deltas merged in. A row holds every delta up to its own revision, so a pane is its row plus
the deltas of later revisions. That stays true whatever compaction removes, and in whatever order rows are read.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from ..wire.keys import PaneKey
from .rows import Delta, Pane, RowHead

_SKETCH_OVERHEAD_BYTES = 48  # what Python adds to each sketch
_PANE_OVERHEAD_BYTES = 300  # and to each pane


class Pending(Pane):
    """The sketches that one group's pane has got since its row was written."""

    since: int = 0  # the revision of the oldest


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
        cold = dict.fromkeys(key for key in keys if key not in pending)
        heads = heads_of(list(cold)) if cold else {}
        for key in cold:
            if (head := heads.get(key)) and head.revision < revision:
                pending[key] = Pending([], 0, 0, head.size, revision)
                self.groups_by_pane[key.pane] += 1
                self.size_bytes += _PANE_OVERHEAD_BYTES
        added_bytes = 0
        for pane, events, sketch in zip(map(pending.get, keys), delta.events, delta.sketches, strict=True):
            if pane is not None:
                pane.sketches.append(sketch)
                pane.events += events
                pane.size += (sketch_bytes := len(sketch) + _SKETCH_OVERHEAD_BYTES)
                added_bytes += sketch_bytes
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


def memory_of(pane: Pending) -> int:
    return pane.size + _PANE_OVERHEAD_BYTES
