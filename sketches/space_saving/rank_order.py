"""Rank order: lower bound descending, then count, then item. For compiled code only.

Most counters tie on their numbers, and items often share a long start. So each counter is first turned into five
words that compare as it does, with no branch for the processor to guess.
"""

from typing import Any

import numpy as np

from ..native.column import Ints
from ..native.compiler import compiled, inlined
from ..native.memory import float_bits, load8, load64, sorts_before, swap_bytes

_WORDS = 5


@compiled
def first_in_rank(table: Any, order: Ints, k: int) -> Ints:
    """The first k of some counters. A quicksort that leaves all behind them unsorted, with seeded pivots."""
    keys, counts, errors, seed = table.keys, table.counts, table.errors, table.seed
    words = np.empty((table.size, _WORDS), np.uint64)
    for index in order.view(np.uint64):
        words[index, 0], words[index, 1] = ~float_bits(counts[index] - errors[index]), ~float_bits(counts[index])
        for word in range(2, _WORDS):
            words[index, word] = _word_at(keys[index].address, keys[index].length, 8 * (word - 2))
    rows, stops = order.view(np.uint64), np.empty(len(order) + 1, np.int64)  # of the stretches yet to be sorted
    start, stop, depth = 0, len(order), 0
    while start < min(k, len(order)):
        if stop - start <= 1:
            depth -= 1
            start, stop = stop + 1, stops[max(depth, 0)]
            continue
        seed, drawn = draw(seed, int(stop - start))
        pivot, split = rows[start + drawn], np.uint64(start)
        rows[start + drawn] = rows[stop - 1]
        bar = (words[pivot, 0], words[pivot, 1], words[pivot, 2], words[pivot, 3], words[pivot, 4])
        for at in range(np.uint64(start), np.uint64(stop - 1)):
            row = rows[at]
            before, differ = _compare(words, row, bar)
            if not differ:
                before = sorts_before(keys[row].address, keys[row].length, keys[pivot].address, keys[pivot].length)
            rows[at], rows[split] = rows[split], row
            split += np.uint64(before)
        rows[stop - 1], rows[split] = rows[split], pivot
        stops[depth], stop, depth = stop, np.int64(split), depth + 1
    return order[:k]


@inlined
def draw(seed: int, below: int) -> tuple[int, int]:
    """The next seed, and a number at random."""
    seed = seed * 6364136223846793005 + 1442695040888963407
    return seed, (seed >> 33 & 0x7FFFFFFF) * below >> 31


@inlined
def _word_at(address: int, length: int, start: int) -> int:
    """Eight bytes of an item, big-endian, with zeros past its end."""
    if length >= 8:
        beyond = max(0, start + 8 - length)
        return swap_bytes(load64(address + start - beyond)) << 8 * (beyond & 7) & -(beyond < 8)
    word = 0
    for at in range(start, length):
        word |= load8(address + at) << 56 - 8 * at
    return word


@inlined
def _compare(words: Any, row: Any, bar: Any) -> tuple[bool, bool]:
    """Whether a row's words are less than the bar's, and whether they differ at all."""
    less = more = 0
    for word in range(_WORDS):
        less = 2 * less + (words[row, word] < bar[word])
        more = 2 * more + (words[row, word] > bar[word])
    return less > more, less != more
