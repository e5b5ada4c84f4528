"""Quickselect finds the largest values without sorting them. Numba's `np.partition` makes counting 50% slower."""

import numpy as np

from ..native.column import Floats
from ..native.compiler import compiled, inlined


@compiled
def threshold(values: Floats, wanted: int, seed: int) -> tuple[float, int]:
    """Returns the least of the `wanted` largest values, and how many of those equal it.

    Each round counts the values above a pivot, then keeps the side that holds the answer. Neither loop branches.
    """
    if wanted == 0:
        return np.inf, 0
    candidates, scratch = values, np.empty(len(values))
    while True:
        seed, drawn = draw(seed, len(candidates))
        pivot = candidates[drawn]
        above = equal = 0
        for at in range(len(candidates)):
            above += candidates[at] > pivot
            equal += candidates[at] == pivot
        if above < wanted <= above + equal:
            return pivot, wanted - above
        side = 1.0  # keeps the values above the pivot, as -1 keeps those below
        if wanted > above:
            side, wanted = -1.0, wanted - above - equal
        size = np.uint64(0)
        for at in range(len(candidates)):
            scratch[size] = value = candidates[at]
            size += np.uint64(value * side > pivot * side)
        candidates = scratch[:size]


@inlined
def draw(seed: int, below: int) -> tuple[int, int]:
    """Returns the next seed and a number in `range(below)`. With random pivots, no traffic can force the worst case."""
    seed = seed * 6364136223846793005 + 1442695040888963407
    return seed, (seed >> 33 & 0x7FFFFFFF) * below >> 31
