"""Finding the largest counters without sorting them all. For compiled code only."""

from typing import Any

import numpy as np

from .column import Floats, Ints
from .compiler import compiled, inlined
from .memory import sorts_before

_SAMPLE = 32


@compiled
def threshold(values: Floats, wanted: int, seed: int) -> tuple[float, int]:
    """The least of the `wanted` largest values, and how many of them equal it.

    Quickselect that only counts, which the processor does several values at a time, and then keeps the side that
    holds the answer. Pivots are seeded, as the values follow traffic that an attacker may shape.
    """
    if wanted == 0:
        return np.inf, 0
    left, scratch = values, np.empty(len(values))
    while True:
        pivot, seed = _pivot(left, wanted, seed)
        above = equal = 0
        for at in range(len(left)):
            above += left[at] > pivot
            equal += left[at] == pivot
        if above < wanted <= above + equal:
            return pivot, wanted - above
        side = 1.0 if wanted <= above else -1.0
        wanted -= 0 if wanted <= above else above + equal
        size = np.uint64(0)
        for at in range(len(left)):
            scratch[size] = value = left[at]
            size += np.uint64(value * side > pivot * side)
        left = scratch[:size]


@compiled
def _pivot(values: Floats, wanted: int, seed: int) -> tuple[float, int]:
    """The value in a sample that stands where the answer should, or just beyond it on the longer side."""
    size = _SAMPLE if len(values) > 16 * _SAMPLE else 1
    sample = np.empty(size)
    for drawn in range(size):
        seed = seed * 6364136223846793005 + 1442695040888963407
        sample[drawn] = values[(seed >> 33 & 0x7FFFFFFF) * len(values) >> 31]
    rank = max(0, wanted * size // len(values) + (2 if 2 * wanted < len(values) else -2))
    best = np.inf
    for value in sample:
        above = 0
        for other in sample:
            above += other > value
        best = min(best, value) if above <= rank else best
    return best, seed


@compiled
def leaders(table: Any, k: int, least_lower: float) -> tuple[Ints, float]:
    """The first k counters in rank order that reach a lower bound, and the most that any other item can have."""
    counts, keys = table.counts[: table.size], table.keys
    lowers = counts - table.errors[: table.size]
    k = min(k, np.count_nonzero(lowers >= least_lower))
    heap = np.arange(k)  # the counter that ranks last is at the root
    for parent in range(k // 2 - 1, -1, -1):
        _sift_down(heap, parent, k, lowers, counts, keys)
    unlisted_max = 0.0
    for cell in table.cells:
        unlisted_max = cell if cell > unlisted_max else unlisted_max
    for index in range(k, table.size):
        left_out = index
        if k and _ranks_before(index, heap[0], lowers, counts, keys):
            left_out, heap[0] = heap[0], index
            _sift_down(heap, 0, k, lowers, counts, keys)
        unlisted_max = max(unlisted_max, counts[left_out])
    for last in range(k - 1, 0, -1):
        heap[0], heap[last] = heap[last], heap[0]
        _sift_down(heap, 0, last, lowers, counts, keys)
    return heap, unlisted_max


@inlined
def _ranks_before(left: int, right: int, lowers: Floats, counts: Floats, keys: Any) -> bool:
    if lowers[left] != lowers[right]:
        return lowers[left] > lowers[right]
    if counts[left] != counts[right]:
        return counts[left] > counts[right]
    return sorts_before(keys[left].address, keys[left].length, keys[right].address, keys[right].length)


@compiled
def _sift_down(heap: Ints, parent: int, size: int, lowers: Floats, counts: Floats, keys: Any) -> None:
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and _ranks_before(heap[child], heap[child + 1], lowers, counts, keys):
            child += 1
        if not _ranks_before(heap[parent], heap[child], lowers, counts, keys):
            return
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child
