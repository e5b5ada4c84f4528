"""Finding the largest counters without sorting them all. For compiled code only."""

from typing import Any

import numpy as np

from ..native.column import Floats, Ints
from ..native.compiler import compiled
from ..native.memory import bits_float, float_bits
from .rank_order import draw, first_in_rank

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
        seed, at = draw(seed, len(values))
        sample[drawn] = values[at]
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
    counts = table.counts[: table.size]
    lowers = counts - table.errors[: table.size]
    if k < table.size:
        least_lower = max(least_lower, threshold(lowers, k, table.seed)[0])
    order = first_in_rank(table, np.flatnonzero(lowers >= least_lower), k)
    unlisted = counts.copy()
    for index in order:
        unlisted[index] = 0.0
    return order, max(_largest(unlisted), _largest(table.cells))


@compiled
def _largest(numbers: Floats) -> float:
    """None is negative, so their bits compare as they do, and several at a time."""
    bits = 0
    for at in range(len(numbers)):
        bits = max(bits, float_bits(numbers[at]))
    return bits_float(bits)
