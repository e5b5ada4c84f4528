"""A budget bounds the work of a flush, so that results stay fresh and the transaction ends in time.

Costs are in bytes of sketches to merge. One such byte takes a little over a nanosecond.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from ..panes.views import View

ROW_COST = 16_000  # of writing one pane or publishing one window, whatever its size
READ_COST = 2000  # of reading one pane or message, whatever its size
SKETCH_COST = 250  # of handling one sketch, whatever its size
_VIEW_BYTE_COST = 2  # many of a view's bytes are in small sketches, which are slower to merge


@dataclass
class Budget:
    limit: float
    spent: int = 0
    _spent_before: int = 0

    @property
    def left(self) -> float:
        return max(0, self.limit + self._spent_before - self.spent)

    def renewed(self) -> Self:
        """Allows the whole limit again, for the next kind of work, so that none starves another."""
        self._spent_before = self.spent
        return self

    def charged(self, views: Iterable[View]) -> Iterator[View]:
        """The same views, each paid for as it is taken."""
        for view in views:
            self.spent += ROW_COST + _VIEW_BYTE_COST * view.size
            yield view

    def afforded(self, views: Iterable[View]) -> Iterator[View]:
        """The first views, until the budget is spent. That is always one at least, so every flush gets further."""
        for view in self.charged(views):
            yield view
            if not self.left:
                return
