"""Finding the largest counters without sorting them all. For compiled code only."""

from typing import Any

import numpy as np

from .column import Floats, Ints
from .compiler import compiled, inlined
from .memory import address_of, sorts_before


@compiled
def threshold(values: Floats, size: int, wanted: int, seed: int) -> tuple[float, int]:
    """The least of the `wanted` largest values, and how many of them equal it. Shuffles the values.

    Quickselect with seeded pivots, as the values follow traffic that an attacker may shape.
    """
    if wanted == 0:
        return np.inf, 0
    low, high = 0, size
    while True:
        seed = seed * 6364136223846793005 + 1442695040888963407
        pivot = values[low + ((seed >> 33 & 0x7FFFFFFF) * (high - low) >> 31)]
        above = _bring_forward(values, low, high, np.nextafter(pivot, np.inf))
        if wanted <= above:
            high = above
            continue
        low = _bring_forward(values, above, high, pivot)
        if wanted <= low:
            return pivot, wanted - above


@inlined
def _bring_forward(values: Floats, low: int, high: int, at_least: float) -> int:
    """Moves the values that reach `at_least` to the front, without a branch. Returns where they end."""
    front = np.uint64(low)
    for at in range(np.uint64(low), np.uint64(high)):
        value = values[at]
        values[at] = values[front]
        values[front] = value
        front += np.uint64(value >= at_least)
    return np.int64(front)  # pyright: ignore[reportReturnType]


@compiled
def leaders(table: Any, k: int, least_lower: float) -> tuple[Ints, float]:
    """The first k counters in rank order that reach a lower bound, and the most that any other item can have."""
    counters, stored = table.counters, address_of(table.item_bytes)
    reaching = 0
    for counter in counters[: table.size]:
        reaching += counter.count - counter.error >= least_lower
    k = min(k, reaching)
    heap = np.arange(k)  # the counter that ranks last is at the root
    for parent in range(k // 2 - 1, -1, -1):
        _sift_down(heap, parent, k, counters, stored)
    unlisted_max = 0.0
    for cell in table.cells:
        unlisted_max = max(unlisted_max, cell)
    for index in range(k, table.size):
        left_out = index
        if k and _ranks_before(counters[index], counters[heap[0]], stored):
            left_out, heap[0] = heap[0], index
            _sift_down(heap, 0, k, counters, stored)
        unlisted_max = max(unlisted_max, counters[left_out].count)
    for last in range(k - 1, 0, -1):
        heap[0], heap[last] = heap[last], heap[0]
        _sift_down(heap, 0, last, counters, stored)
    return heap, unlisted_max


@inlined
def _ranks_before(left: Any, right: Any, stored: int) -> bool:
    left_lower, right_lower = left.count - left.error, right.count - right.error
    if left_lower != right_lower:
        return left_lower > right_lower
    if left.count != right.count:
        return left.count > right.count
    return sorts_before(stored + left.start, left.length, stored + right.start, right.length)


@compiled
def _sift_down(heap: Ints, parent: int, size: int, counters: Any, stored: int) -> None:
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and _ranks_before(counters[heap[child]], counters[heap[child + 1]], stored):
            child += 1
        if not _ranks_before(counters[heap[parent]], counters[heap[child]], stored):
            return
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child
