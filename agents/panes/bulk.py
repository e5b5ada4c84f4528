"""SQL for many rows in each statement, since a statement costs more than a row does.

A query has `{}` where its rows go. `fields` holds them end to end, `width` to a row.
"""

import sqlite3
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

_ROWS = (64, 8, 1)  # few sizes, so that each statement is prepared once
_MOST_BYTES = 2**17  # a prepared statement keeps its last rows in memory


def select(database: sqlite3.Connection, query: str, width: int, fields: list[Any], *others: Any) -> Iterator[Any]:
    """Its results are read only as they are taken."""
    statements = _statements(query, width, fields, _ROWS[0])
    return chain.from_iterable(database.execute(sql, [*some, *others]) for sql, some in statements)


def insert(database: sqlite3.Connection, query: str, width: int, fields: list[Any], row_bytes: int = 0) -> None:
    for sql, some in _statements(query, width, fields, _MOST_BYTES // (row_bytes + 1) + 1):
        database.execute(sql, some)


def _statements(query: str, width: int, fields: list[Any], most_rows: int) -> Iterator[tuple[str, list[Any]]]:
    done = 0
    for rows in _ROWS:
        while rows <= most_rows and (stop := done + rows * width) <= len(fields):
            yield _with_rows(query, rows, width), fields[done:stop]
            done = stop


@cache
def _with_rows(query: str, rows: int, width: int) -> str:
    return query.format(",".join([f"({','.join('?' * width)})"] * rows))
