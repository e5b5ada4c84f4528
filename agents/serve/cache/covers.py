"""Which cache entries depend on a pane, found at a cost that the other entries don't raise.

A range of panes is filed under the two halves of the smallest aligned block that holds it, by how far it reaches
from the middle. A pane lies in one half on each level, and there the ranges that reach it are the end of a list.
"""

import itertools
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ...panes.ledger import BEFORE_ALL

Scope = bytes | int | None  # one group's panes; one partition's FULL marks; all of a ranking
_Half = tuple[int, int]  # a level, and a pane shifted by it

_LEVELS = (-BEFORE_ALL).bit_length()


class Cover(NamedTuple):
    scope: Scope
    panes: range


class Covers:
    def __init__(self) -> None:
        self._serials = itertools.count()  # they keep keys from being compared
        self._filed: dict[Hashable, tuple[str, Sequence[Cover], int]] = {}
        self._halves: dict[tuple[str, Scope], dict[_Half, list[tuple[int, int, Hashable]]]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def add(self, key: Hashable, ranking: str, covers: Sequence[Cover]) -> None:
        self._filed[key] = (ranking, covers, serial := next(self._serials))
        for scope, half, reach in _filings(covers):
            insort(self._halves.setdefault((ranking, scope), {}).setdefault(half, []), (reach, serial, key))

    def remove(self, key: Hashable) -> None:
        ranking, covers, serial = self._filed.pop(key)
        for scope, half, reach in _filings(covers):
            halves = self._halves[ranking, scope]
            del halves[half][bisect_left(halves[half], (reach, serial))]
            if not halves[half]:
                del halves[half]
            if not halves:
                del self._halves[ranking, scope]

    def covering(self, ranking: str, scope: Scope, pane: int) -> set[Hashable]:
        keys = set()
        if halves := self._halves.get((ranking, scope)):
            for level in range(_LEVELS):
                half, reach = _half_and_reach(level, pane)
                if filed := halves.get(half):
                    keys.update(key for _, _, key in filed[bisect_left(filed, (reach,)) :])
        return keys

    def all_of(self, ranking: str | None) -> list[Hashable]:
        """With None, of every ranking."""
        return [key for key, filed in self._filed.items() if ranking in (None, filed[0])]


def _filings(covers: Sequence[Cover]) -> Iterator[tuple[Scope, _Half, int]]:
    for scope, panes in covers:
        if panes:
            level = max(1, ((panes[0] - BEFORE_ALL) ^ (panes[-1] - BEFORE_ALL)).bit_length()) - 1
            yield from ((scope, *_half_and_reach(level, end)) for end in {panes[0], panes[-1]})


def _half_and_reach(level: int, pane: int) -> tuple[_Half, int]:
    shifted = (pane - BEFORE_ALL) >> level
    return (level, shifted), pane if shifted & 1 else -pane
