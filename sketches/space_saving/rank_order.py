"""Rank order is the order of a top: the larger lower bound first, then the larger count, then by the item's bytes."""

from typing import Any

import numpy as np

from ..native.column import Floats, Ints
from ..native.compiler import compiled, inlined
from ..native.memory import bits_float, float_bits, sorts_before
from .quickselect import draw, threshold


@compiled
def top_counters(table: Any, k: int, least_lower: float) -> tuple[Ints, float]:
    """Returns the first k counters whose lower bound reaches `least_lower`, and the most that another item can have."""
    counts = table.counts[: table.size]
    lowers = counts - table.errors[: table.size]
    if k < table.size:
        least_lower = max(least_lower, threshold(lowers, k, table.seed)[0])
    top = _first_in_order(table, lowers, np.flatnonzero(lowers >= least_lower), k)
    unlisted = counts.copy()
    for index in top:
        unlisted[index] = 0.0
    return top, max(_largest(unlisted), _largest(table.cells))


@compiled
def _first_in_order(table: Any, lowers: Floats, indexes: Ints, k: int) -> Ints:
    """Returns the first k of some counters. This quicksort leaves the others unsorted, since thousands may tie."""
    keys, counts, seed = table.keys, table.counts, table.seed
    pivots, depth = np.full(len(indexes) + 1, len(indexes)), 0  # a stack of where the pivots ahead of `first` stand
    for first in range(min(k, len(indexes))):
        while pivots[depth] > first:
            seed, drawn = draw(seed, pivots[depth] - first)
            pivot, split, last = indexes[first + drawn], first, pivots[depth] - 1
            indexes[first + drawn] = indexes[last]
            pivot_bounds, pivot_key = (lowers[pivot], counts[pivot]), keys[pivot]
            for at in range(first, last):
                index = indexes[at]
                indexes[at], indexes[split] = indexes[split], index
                split += _ranks_before((lowers[index], counts[index]), keys[index], pivot_bounds, pivot_key)
            indexes[last], indexes[split] = indexes[split], pivot
            depth += 1
            pivots[depth] = split
        depth -= 1
    return indexes[:k]


@inlined
def _ranks_before(bounds: tuple[Any, Any], key: Any, other_bounds: tuple[Any, Any], other_key: Any) -> bool:
    if bounds != other_bounds:
        return bounds > other_bounds
    return sorts_before(key.address, key.length, other_key.address, other_key.length)


@compiled
def _largest(numbers: Floats) -> float:
    """Returns the largest, or 0. Floats that aren't negative compare as their bits do, which is quicker."""
    bits = 0
    for at in range(len(numbers)):
        bits = max(bits, float_bits(numbers[at]))
    return bits_float(bits)
