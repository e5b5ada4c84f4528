"""The exact answer to a question about a workload, and the check of a contestant's result against it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .events import Events, Ints, url_text
from .workload import START_MS, Workload

K = 100
LEAST_RECALL = 0.9


class WrongResultError(Exception):
    pass


class Listed(msgspec.Struct, gc=False):
    item: Any
    lower: float = 0  # the bounds, from those who promise them
    count: float = math.inf


class Top(NamedTuple):
    """What a contestant says of one window and group."""

    start_ms: int
    tenant: int  # 0 without groups
    total: float | None
    items: list[Listed]


@dataclass(frozen=True)
class Question:
    size_ms: int = 60_000
    step_ms: int = 60_000
    by_tenant: bool = False
    weights: Callable[[Events], Any] | None = None  # what each event adds to its window's total; None: 1
    of_urls: bool = True  # only then are the items checked, besides the totals


class Answer:
    """A cell numbers a window and group. `cells` are those with events, and the other arrays go by them or by key."""

    def __init__(self, workload: Workload, question: Question) -> None:
        self.question = question
        self._tenants = workload.tenants if question.by_tenant else 1
        chunks = (events for partition in range(workload.partitions) for events in workload.chunks(partition))
        keys, weights = map(np.concatenate, zip(*map(self._rows, chunks), strict=True))
        if question.weights:
            self._keys, places = np.unique(keys, return_inverse=True)
            self._counts = np.bincount(places, weights)
        else:
            self._keys, self._counts = np.unique(keys, return_counts=True)
        self.cells, firsts, distinct = np.unique(self._keys >> 32, return_index=True, return_counts=True)
        self.totals = np.add.reduceat(self._counts, firsts)
        self.lengths = np.minimum(distinct, K)
        descending = self._counts[np.lexsort((-self._counts, self._keys >> 32))]
        self._last_counts = descending[firsts + self.lengths - 1]

    def check(self, tops: list[Top]) -> float | None:
        """Raises WrongResultError, or returns the recall if the items are known. A tie for the last place is right."""
        tops = sorted(tops, key=lambda top: top[:2])
        if [self._cell(top.start_ms, top.tenant) for top in tops] != self.cells.tolist():
            raise WrongResultError(f"the {len(tops)} windows and groups are not the {len(self.cells)} with events")
        for top, total in zip(tops, self.totals.tolist(), strict=True):
            if top.total is not None and not math.isclose(top.total, total, rel_tol=1e-10):
                raise WrongResultError(f"the window at {top.start_ms} has a total of {top.total}, not {total}")
        return self._recall(tops) if self.question.of_urls else None

    def _recall(self, tops: list[Top]) -> float:
        listed = [entry for top in tops for entry in top.items]
        urls = np.array([int(entry.item.rpartition("-")[2]) for entry in listed])
        owners = np.repeat(np.arange(len(tops)), [len(top.items) for top in tops])
        keys = self.cells[owners] << 32 | urls
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        if (self._keys[places] != keys).any() or url_text(urls).to_pylist() != [entry.item for entry in listed]:
            raise WrongResultError("an item is listed that its window never saw")
        if len(np.unique(keys)) < len(keys) or max(len(top.items) for top in tops) > K:
            raise WrongResultError(f"a window lists an item twice, or more than {K}")
        counts = self._counts[places]
        for entry, count in zip(listed, counts.tolist(), strict=True):
            if not entry.lower - 1e-10 * count <= count <= entry.count + 1e-10 * count:
                raise WrongResultError(f"{entry} misses the true count of {count}")
        recall = (counts >= self._last_counts[owners]).sum() / self.lengths.sum()
        if recall < LEAST_RECALL:
            raise WrongResultError(f"the recall of the top {K} is {recall:.2f}")
        return float(recall)

    def _cell(self, start_ms: Any, tenant: Any) -> Any:
        return (start_ms - START_MS + self.question.size_ms) // self.question.step_ms * self._tenants + tenant

    def _rows(self, events: Events) -> tuple[Ints, Any]:
        """A key and a weight for each event in each window that holds it."""
        size_ms, step_ms = self.question.size_ms, self.question.step_ms
        weights = self.question.weights(events) if self.question.weights else np.ones(len(events.url), bool)
        counted = (weights > 0) & ~events.is_garbage
        starts_ms = events.time_ms - events.time_ms % step_ms - np.arange(0, size_ms, step_ms)[:, None]
        keys = self._cell(starts_ms, events.tenant % self._tenants) << 32 | events.url * self.question.of_urls
        return keys[:, counted].ravel(), np.tile(weights[counted], len(keys))
