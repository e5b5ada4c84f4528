"""These functions handle many stored sketches in one call, so that a group or a pane costs no Python.

A *run* is a stretch of consecutive rows or sketches that becomes one sketch. In an array `runs`, run `i` reaches from
`runs[i]` up to `runs[i + 1]`. Reading a damaged sketch raises DamagedError.

In a run of more than one sketch, several may lie end to end in one string of bytes. That saves Python objects.
"""

import secrets
from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from ..native.column import Bytes, Column, Floats, Ints
from ..native.compiler import BYTES, FLOAT, FLOATS, INT, INTS, compiled, kernel
from ..native.memory import address_of, move, with_room
from .eviction import bring_to_rest, cut
from .insertion import insert
from .rank_order import top_counters
from .ranked import Ranked, Tops, tidy
from .stored import absorb, is_cut_to, stored_length, write
from .table import bounds, items_size, new_table

SEED = secrets.randbits(63)  # for hash slots and pivots; secret, since attackers choose the items
_ROUND_DOWN = 1 - 1e-15  # in floats 0.07 * 100 is above 7, yet 7 of 100 must reach a share of 0.07
NO_WEIGHTS = np.empty(0)

Runs = Sequence[Sequence[bytes]]


def sketch_runs(
    items: Column, weights: Floats | None, runs: Ints, capacity: int, earlier: Sequence[bytes] = ()
) -> Column:
    """Returns a stored sketch of each run of items. It goes on from that run's `earlier` sketch, if there is one."""
    weights, bases = NO_WEIGHTS if weights is None else weights, Column.of(earlier)
    return Column(*_sketch(items.data, items.offsets, weights, runs, capacity, SEED, bases.data, bases.offsets))


def merge_runs(sketches: Runs, capacity: int) -> list[bytes]:
    """Merges each run into one sketch, cut to `capacity`. A lone sketch that needs no cut is returned unread."""
    to_merge = [len(run) != 1 or not is_cut_to(run[0], capacity) for run in sketches]
    merged = iter(Column(*_merge(*_flatten(list(compress(sketches, to_merge))), capacity, SEED)).to_list())
    return [next(merged) if is_merged else run[0] for run, is_merged in zip(sketches, to_merge, strict=True)]


def top_runs(sketches: Runs, capacity: int, k: int, at_least: float = 0, share: float = 0) -> Tops:
    """Returns each run's top k, among the items whose lower bound reaches `at_least` and `share` of the total."""
    data, offsets, *numbers = _rank(*_flatten(sketches), capacity, SEED, k, at_least, share)
    return Tops.of(Column(data, offsets), *numbers)


def rank_runs(sketches: Runs, capacity: int, k: int, at_least: float = 0, share: float = 0) -> list[Ranked]:
    """Returns what `top_runs` does, as Python values."""
    return top_runs(sketches, capacity, k, at_least, share).each()


def held_items(sketch: bytes, capacity: int) -> Column:
    """Returns every item that has a counter."""
    return Column(*_rank(*_flatten([[sketch]]), capacity, SEED, len(sketch), 0, 0)[:2])


def bound_runs(sketches: Runs, capacity: int, items: Column) -> tuple[Floats, Floats]:
    """Returns the lower and the upper bounds of some items in each run, indexed by `[run, item]`."""
    lower, upper = _bound(*_flatten(sketches), capacity, SEED, items.data, items.offsets)
    return tidy(lower, upper), tidy(upper, upper)


def sort_into_runs(codes: Ints, distinct: int) -> tuple[Ints, Ints]:
    """Returns the stable order that sorts codes in `range(distinct)`, and a run for each code that occurs."""
    order, runs = _counting_sort(codes, distinct)
    return order, runs[np.diff(runs, prepend=-1) > 0]


def _flatten(sketches: Runs) -> tuple[Bytes, Ints, Ints]:
    column = Column.of(list(chain.from_iterable(sketches)))
    return column.data, column.offsets, np.cumsum([0, *map(len, sketches)], dtype=np.int64)


@kernel(INTS, INT)
def _counting_sort(codes: Ints, distinct: int) -> tuple[Ints, Ints]:
    runs = np.zeros(distinct + 2, np.int64)  # `runs[code + 1]` moves from the start of that code's run to its end
    for code in codes:
        runs[code + 2] += 1
    for code in range(distinct):
        runs[code + 2] += runs[code + 1]
    order = np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        order[runs[code + 1]] = row
        runs[code + 1] += 1
    return order, runs[:-1]


@compiled
def _merged(data: Bytes, offsets: Ints, first: int, stop: int, capacity: int, seed: int) -> Any:
    table = new_table(capacity, seed, 0)
    for row in range(first, stop):
        at, end = address_of(data) + offsets[row], address_of(data) + offsets[row + 1]
        while True:
            length = stored_length(at, end)
            absorb(table, at, length)
            if (at := at + length) == end:
                break
    return table


@kernel(BYTES, INTS, FLOATS, INTS, INT, INT, BYTES, INTS)
def _sketch(
    data: Bytes, offsets: Ints, weights: Floats, runs: Ints, capacity: int, seed: int, bases: Bytes, base_offsets: Ints
) -> tuple[Bytes, Ints]:
    buffer, ends = np.empty(0, np.uint8), np.zeros(len(runs), np.int64)
    for run in range(len(runs) - 1):
        table = new_table(capacity, seed, runs[run + 1] - runs[run])
        if run + 1 < len(base_offsets) and base_offsets[run] < base_offsets[run + 1]:
            absorb(table, address_of(bases) + base_offsets[run], base_offsets[run + 1] - base_offsets[run])
        insert(table, address_of(data), offsets, weights, runs[run], runs[run + 1])
        bring_to_rest(table)
        buffer, ends[run + 1] = write(table, buffer, ends[run])
    return buffer[: ends[-1]], ends


@kernel(BYTES, INTS, INTS, INT, INT)
def _merge(data: Bytes, offsets: Ints, runs: Ints, capacity: int, seed: int) -> tuple[Bytes, Ints]:
    buffer, ends = np.empty(0, np.uint8), np.zeros(len(runs), np.int64)
    for run in range(len(runs) - 1):
        table = _merged(data, offsets, runs[run], runs[run + 1], capacity, seed)
        cut(table)
        buffer, ends[run + 1] = write(table, buffer, ends[run])
    return buffer[: ends[-1]], ends


@kernel(BYTES, INTS, INTS, INT, INT, INT, FLOAT, FLOAT)
def _rank(
    data: Bytes, offsets: Ints, runs: Ints, capacity: int, seed: int, k: int, at_least: float, share: float
) -> tuple[Any, ...]:
    """Returns the two arrays of the listed items, and then the other arguments of `Tops.of`."""
    most = min(k * (len(runs) - 1), len(data) // 3)  # a stored counter takes three bytes or more
    items, item_ends = np.empty(0, np.uint8), np.zeros(most + 1, np.int64)
    counts, errors = np.empty(most), np.empty(most)
    totals, unlisted, entry_runs = np.empty(len(runs) - 1), np.empty(len(runs) - 1), np.zeros(len(runs), np.int64)
    entry = 0
    for run in range(len(runs) - 1):
        table = _merged(data, offsets, runs[run], runs[run + 1], capacity, seed)
        top, unlisted[run] = top_counters(table, k, max(at_least, share * table.total * _ROUND_DOWN))
        items = with_room(items, item_ends[entry], items_size(table, 0))
        for index in top:
            key = table.keys[index]
            move(address_of(items) + item_ends[entry], key.address, key.length)
            counts[entry], errors[entry] = table.counts[index], table.errors[index]
            item_ends[entry + 1] = item_ends[entry] + key.length
            entry += 1
        totals[run], entry_runs[run + 1] = table.total, entry
    return items, item_ends[: entry + 1], counts[:entry], errors[:entry], entry_runs, totals, unlisted


@kernel(BYTES, INTS, INTS, INT, INT, BYTES, INTS)
def _bound(
    data: Bytes, offsets: Ints, runs: Ints, capacity: int, seed: int, items: Bytes, item_offsets: Ints
) -> tuple[Floats, Floats]:
    shape = (len(runs) - 1, len(item_offsets) - 1)
    lower, upper = np.empty(shape), np.empty(shape)
    for run in range(shape[0]):
        table = _merged(data, offsets, runs[run], runs[run + 1], capacity, seed)
        for item in range(shape[1]):
            start, length = address_of(items) + item_offsets[item], item_offsets[item + 1] - item_offsets[item]
            lower[run, item], upper[run, item] = bounds(table, start, length)
    return lower, upper
