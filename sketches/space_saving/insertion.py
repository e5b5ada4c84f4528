"""Insertion counts the rows of a column into a table, in steps, and cuts the table whenever it fills."""

from typing import Any

from ..native.column import Floats, Ints
from ..native.compiler import compiled
from .eviction import cut
from .table import add_rows, reserve, working_limit

_STEP_ROWS = 512


@compiled
def insert(table: Any, data: int, offsets: Ints, weights: Floats, row: int, stop: int) -> None:
    """Counts the rows from `row` up to `stop`. The other arguments are as for `add_rows`."""
    limit = working_limit(table.capacity)
    while row < stop:
        reserve(table, 1)
        room = min(limit, len(table.counts) - 1) - table.size  # so that a step fits even if all its items are new
        end = min(stop, row + min(_STEP_ROWS, room))
        add_rows(table, data, offsets[row : end + 1], weights[row:end])
        table.total += weights[row:end].sum() if len(weights) else end - row
        if table.size >= limit - limit // 16:  # any fuller, and the steps would get very short
            cut(table)
        row = end
