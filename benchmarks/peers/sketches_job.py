"""ClickHouse's `approx_top_k` (in chDB, one thread) and DataSketches' frequent items, on a Parquet file.

The file has `number`, `text` and `part`. Takes one JSON request a line, and prints one JSON answer for each.
"""
# pyright: reportMissingImports=false

import json
import sys
import time
from typing import Any

import pyarrow.parquet as pq
from chdb.session import Session
from datasketches import frequent_items_error_type, frequent_strings_sketch

session = Session()
session.query("SET max_threads = 1, max_insert_threads = 1")


def ask(query: str) -> dict[str, Any]:
    return json.loads(str(session.query(query, "JSONEachRow")))


def load(file: str) -> None:
    session.query("DROP TABLE IF EXISTS events")
    session.query(
        "CREATE TABLE events (number Int64, text String, part Int64) ENGINE = Memory "
        f"AS SELECT number, text, part FROM file('{file}')"
    )


def speed(column: str, k: int, capacity: int) -> float:
    began_s = time.process_time()
    ask(f"SELECT approx_top_k({k}, {capacity})({column}) FROM events")
    return time.process_time() - began_s


def clickhouse(file: str, k: int, capacity: int, merged: bool) -> tuple[list[tuple[str, int, int]], int]:
    """Items with their lower and upper bounds, and the size of the state."""
    size = f"({k}, {capacity})"
    parts = f"SELECT approx_top_kState{size}(text) AS state FROM events GROUP BY part ORDER BY part"
    whole = f"SELECT approx_top_kMergeState{size}(state) AS state FROM ({parts})"
    state = f"SELECT approx_top_kState{size}(text) AS state FROM events"
    found = ask(
        f"SELECT finalizeAggregation(state) AS top, length(toString(state)) AS size FROM ({whole if merged else state})"
    )
    return [(row["item"], int(row["count"]) - int(row["error"]), int(row["count"])) for row in found["top"]], int(
        found["size"]
    )


def datasketches(file: str, k: int, capacity: int, merged: bool) -> tuple[list[tuple[str, int, int]], int]:
    """Its capacity is three quarters of a power of two: it gets the smallest that is no less than ours."""
    log_size, table = (capacity * 4 // 3).bit_length(), pq.read_table(file)
    parts: dict[int, Any] = {}
    for text, part in zip(table["text"].to_pylist(), table["part"].to_pylist(), strict=True):
        if (key := part if merged else 0) not in parts:
            parts[key] = frequent_strings_sketch(log_size)
        parts[key].update(text)
    whole = parts.pop(0)
    for sketch in parts.values():
        whole.merge(sketch)
    rows = whole.get_frequent_items(frequent_items_error_type.NO_FALSE_NEGATIVES)[:k]
    return [(item, lower, upper) for item, _, lower, upper in rows], len(whole.serialize())


for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(
        json.dumps({each.__name__: each for each in (load, speed, clickhouse, datasketches)}[name](*arguments)),
        flush=True,
    )
