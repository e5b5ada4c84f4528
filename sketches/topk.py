"""`TopK` is the sketch for Python programs. It keeps one table in memory between calls."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from .damage import DamagedError
from .items import codec
from .items.arrays import encode_array, is_text
from .items.format import MAX_DEPTH, OBJECT
from .limits import MAX_CAPACITY, MAX_WEIGHT
from .native.column import Bytes, Column, Floats, Ints
from .native.compiler import BYTES, FLOATS, INT, INTS, kernel
from .native.memory import address_of
from .space_saving.bulk import NO_WEIGHTS, SEED, held_items, rank_runs
from .space_saving.eviction import bring_to_rest, cut
from .space_saving.insertion import insert
from .space_saving.ranked import Entry, Number, plain, tidy
from .space_saving.stored import absorb, checked_capacity, write
from .space_saving.table import TABLE, bounds, new_table, own_items


class TopK:
    """A TopK finds the heaviest items of a stream, with a number of counters that depends on `capacity` alone.

    With total weight N and capacity m (the smallest that was merged in), under any weights and merges: the bounds
    hold for every item, no error exceeds 2N/m, and with at most m distinct items every error is 0.
    """

    def __init__(self, capacity: int = 1000) -> None:
        if not 1 <= operator.index(capacity) <= MAX_CAPACITY:
            raise ValueError(f"capacity must be from 1 to {MAX_CAPACITY:,}, not {capacity}")
        self._capacity = int(capacity)
        self._table = _new(self._capacity, SEED)

    @property
    def capacity(self) -> int:
        return self._capacity

    @property
    def total(self) -> Number:
        """The sum of all weights."""
        total = np.array([_total(self._table)])
        return plain(tidy(total, total))[0]

    def update(self, items: Iterable[Any], weights: Any = None) -> None:
        """Counts a list, NumPy array or Arrow array of items. A call that raises has counted nothing.

        An item is text, a number, a boolean, None, or a list of these. A weight lies in [0, 2^53].
        """
        if isinstance(items, str | bytes | dict):
            raise TypeError(f"items must be a list or an array of items, not one {type(items).__name__}")
        values: Any = items if isinstance(items, Sequence | np.ndarray | pa.Array | pa.ChunkedArray) else list(items)
        weights = NO_WEIGHTS if weights is None else _checked_weights(weights, len(values))
        chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
        columns = [_checked_items(chunk) for chunk in chunks]  # all are checked before any is counted
        for column in columns:
            _insert(self._table, column.data, column.offsets, weights[: len(column)])
            weights = weights[len(column) :]

    def merge(self, other: "TopK") -> None:
        """Adds what another sketch has seen. The capacities may differ; this one keeps its own."""
        if not isinstance(other, TopK):
            raise TypeError(f"a TopK merges with a TopK, not with {type(other).__name__}")
        _merge(self._table, np.frombuffer(other.to_bytes(), np.uint8))

    def top(self, k: int = 10) -> list[Entry]:
        """Returns at most k entries, by lower bound, then count, then item."""
        if operator.index(k) < 0:
            raise ValueError(f"k must not be negative, but is {k}")
        return rank_runs([[self.to_bytes()]], self._capacity, min(k, 2 * MAX_CAPACITY))[0].entries

    def bounds(self, item: Any) -> tuple[Number, Number]:
        """Returns the least and the most that any item can have, whether it is listed or not."""
        found = np.array(_bounds(self._table, _checked_items([item]).packed()))
        lower, upper = plain(tidy(found, found[1:]))
        return lower, upper

    def to_bytes(self) -> bytes:
        return _write(self._table).tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Loads what `to_bytes` gave. Damaged bytes raise DamagedError, which is a ValueError."""
        stored = np.frombuffer(data, np.uint8)
        sketch = cls(_capacity_of(stored))
        _absorb(sketch._table, stored)
        if not codec.are_canonical(held_items(data, sketch._capacity)):
            raise DamagedError("the sketch holds bytes that are no item")
        return sketch

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"TopK(capacity={self._capacity}, total={self.total})"


def _checked_items(values: Any) -> Column:
    items = codec.encode(values) if isinstance(values, Sequence) else encode_array(values)
    if not is_text(values) and OBJECT in codec.tags(items):
        raise TypeError(f"an item is text, a number, a boolean, None, or a list of these at most {MAX_DEPTH} deep")
    return items


def _checked_weights(weights: Any, rows: int) -> Floats:
    checked = np.ascontiguousarray(weights, np.float64)
    if checked.shape != (rows,):
        raise ValueError(f"{rows} items need {rows} weights, not {checked.size}")
    if rows and not 0 <= checked.min() <= checked.max() <= MAX_WEIGHT:
        row = np.argmin((checked >= 0) & (checked <= MAX_WEIGHT))
        raise ValueError(f"a weight must be a number from 0 to 2^53, but weights[{row}] is {checked[row]}")
    return checked


@kernel(INT, INT)
def _new(capacity: int, seed: int) -> Any:
    return new_table(capacity, seed, 0)


@kernel(TABLE)
def _total(table: Any) -> float:
    return table.total


@kernel(TABLE, BYTES, INTS, FLOATS)
def _insert(table: Any, data: Bytes, offsets: Ints, weights: Floats) -> None:
    insert(table, address_of(data), offsets, weights, 0, len(offsets) - 1)
    bring_to_rest(table)
    own_items(table)


@kernel(BYTES)
def _capacity_of(stored: Bytes) -> int:
    return checked_capacity(address_of(stored), len(stored))


@kernel(TABLE, BYTES)
def _absorb(table: Any, stored: Bytes) -> None:
    absorb(table, address_of(stored), len(stored))
    own_items(table)


@kernel(TABLE, BYTES)
def _merge(table: Any, stored: Bytes) -> None:
    absorb(table, address_of(stored), len(stored))
    cut(table)
    own_items(table)


@kernel(TABLE, BYTES)
def _bounds(table: Any, item: Bytes) -> tuple[float, float]:
    return bounds(table, address_of(item), len(item))


@kernel(TABLE)
def _write(table: Any) -> Bytes:
    buffer, used = write(table, np.empty(0, np.uint8), 0)
    return buffer[:used]
