"""A top is the first k items of a sketch, with their bounds. These types hand tops to Python code."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from ..items.codec import decode_all
from ..native.column import Column, Floats, Ints, Mask

Number = int | float

_SIGNIFICANT_DIGITS = 11


class Entry(msgspec.Struct, frozen=True, gc=False):
    """The true count of `item` lies in `[lower, count]`. `guaranteed` says that it surely belongs in the top K."""

    item: Any
    count: Number
    error: Number
    lower: Number
    guaranteed: bool


class Ranked(msgspec.Struct, frozen=True, gc=False):
    """This is one top as Python values."""

    total: Number
    unlisted_max: Number  # the most that any item outside `entries` can have
    entries: list[Entry]


class Tops(NamedTuple):
    """These are the tops of several runs, as arrays. Top `i` has the entries from `runs[i]` up to `runs[i + 1]`."""

    items: Column
    counts: Floats
    lowers: Floats
    guaranteed: Mask
    runs: Ints
    totals: list[Number]
    unlisted_max: list[Number]

    @classmethod
    def of(cls, items: Column, counts: Floats, errors: Floats, runs: Ints, totals: Floats, unlisted: Floats) -> Self:
        counts, lowers, unlisted = tidy(counts, counts), tidy(counts - errors, counts), tidy(unlisted, unlisted)
        guaranteed = lowers >= np.repeat(unlisted, runs[1:] - runs[:-1])
        return cls(items, counts, lowers, guaranteed, runs, plain(tidy(totals, totals)), plain(unlisted))

    def each(self) -> list[Ranked]:
        numbers = plain(self.counts), plain(tidy(self.counts - self.lowers, self.counts)), plain(self.lowers)
        entries = list(map(Entry, decode_all(self.items), *numbers, self.guaranteed.tolist()))
        lists = (entries[start:stop] for start, stop in pairwise(self.runs.tolist()))
        return list(map(Ranked, self.totals, self.unlisted_max, lists))


def tidy(values: Floats, sums: Floats) -> Floats:
    """Rounds away float noise: each fraction keeps 11 significant digits of its sum, and at least two decimals."""
    fractional = values != np.floor(values)
    if not fractional.any():
        return values
    digits = np.floor(np.log10(np.maximum(np.abs(sums), 1e-280))) + 1
    scale = 10.0 ** np.maximum(2, _SIGNIFICANT_DIGITS - digits)
    return np.where(fractional, np.round(values * scale) / scale, values)


def plain(values: Floats) -> list[Number]:
    """Returns Python numbers, the whole ones as integers."""
    if (values == np.floor(values)).all() and (np.abs(values) < 2.0**63).all():
        return values.astype(np.int64).tolist()
    return [int(value) if value.is_integer() else value for value in values.tolist()]
