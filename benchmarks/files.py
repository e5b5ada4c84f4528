"""`topstream top` on each format and derivation, beside DuckDB's `approx_top_k` on the same file.

Both run as processes of their own, start-up included. DuckDB's exact GROUP BY checks every result.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.oracle import assert_true_to

from .events import Events
from .formats import as_combined, as_json
from .workload import Workload

SMALL_RECORDS = 1_000
_TOP = [sys.executable, "-c", "from topstream.app.cli.main import main; main()", "top"]
_DUCKDB = [sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1]).fetchall()"]
_TIMER = """
import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, time.monotonic() - start, used.ru_maxrss * 1024, file=sys.stderr)
"""
_URL_IN_LINE = r"""(SELECT regexp_extract(line, '"[A-Z]+ (\S+)', 1) AS url
    FROM read_csv('{}', columns = {{'line': 'VARCHAR'}}, delim = '\t', quote = '', header = false))"""


@dataclass(frozen=True)
class Case:
    """The options of `top`, and the same question in SQL. `approx_top_k` takes no weights, so it goes without."""

    options: tuple[str, ...] = ("--item=url",)
    file: str = "events.jsonl"
    table: str = "'{}'"
    item: str = "url"
    weight: str = "1"
    group: str = "NULL"
    where: str = "true"

    def rows(self, table: str) -> str:
        return f"SELECT {self.group} AS cell, {self.item} AS item, {self.weight} AS n FROM {table} WHERE {self.where}"


CASES = {
    "plain": Case(),
    "gzip": Case(file="events.jsonl.gz"),
    "zstd": Case(file="events.jsonl.zst"),
    "json-array": Case(file="events.json"),
    "csv": Case(file="events.csv"),
    "tsv": Case(file="events.tsv"),
    "parquet": Case(file="events.parquet"),
    "text": Case(("--item=url", "--pattern=combined"), "events.log", _URL_IN_LINE),
    "ip-prefix": Case(("--item={field: client, ip_prefix: 24}",), item=r"regexp_replace(client, '\.\d+$', '.0/24')"),
    "lower": Case(("--item={field: url, lower: true}",), item="lower(url)"),
    "extract": Case(("--item={field: url, extract: '^/[^/]*'}",), item="regexp_extract(url, '^/[^/]*')"),
    "composite": Case(("--item=method", "--item=url"), item="[method, url]"),
    "elements": Case(("--item=tags[]",), item="unnest(tags)"),
    "weights": Case(("--item=url", "--weight=price", "--weight=quantity"), weight="price * quantity"),
    "where": Case(("--item=url", "--where=status<500", "--where=method=GET"), where="status < 500 AND method = 'GET'"),
    "windows": Case(("--item=url", "--time=time", "--window=1m"), group="epoch_ms(time::TIMESTAMP) // 60000 * 60000"),
    "group-by": Case(("--item=url", "--group-by=tenant"), group="tenant"),
}


class Usage(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_bytes: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=5_000_000, metavar="N")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="the median counts")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    options = parser.parse_args()
    cases = {name: CASES[name] for name in ("plain", *options.only)}

    print("| Case | Records per CPU-second | To DuckDB | To plain | Peak memory | DuckDB's | Small file |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    with TemporaryDirectory() as large, TemporaryDirectory() as small:
        for folder, records in (large, options.records), (small, SMALL_RECORDS):
            _write(Path(folder), records, {case.file for case in cases.values()})
        plain_s = 0.0
        for name, case in cases.items():
            _top(case, Path(small))  # compiles what this case needs
            runs = [
                (_top(case, Path(large)), _duckdb(case, Path(large)), _top(case, Path(small)))
                for _ in range(options.runs)
            ]
            ours, theirs, quick = (
                Usage(*map(statistics.median, zip(*it, strict=True))) for it in zip(*runs, strict=True)
            )
            plain_s = plain_s or ours.cpu_s
            print(
                f"| {name} | {options.records / ours.cpu_s:,.0f} | {theirs.cpu_s / ours.cpu_s:.2f}× "
                f"| {plain_s / ours.cpu_s:.2f}× | {ours.peak_bytes / 1e6:,.0f} MB | {theirs.peak_bytes / 1e6:,.0f} MB "
                f"| {quick.wall_s:.2f} s |",
                flush=True,
            )


def _write(folder: Path, records: int, names: set[str]) -> None:
    """The Parquet file is always written: exact counts come from it."""
    workload = Workload(events=records, partitions=1, span_ms=3_600_000)
    schema = _table(next(workload.chunks(0))).schema
    with ExitStack() as stack:
        parquet = stack.enter_context(pq.ParquetWriter(folder / "events.parquet", schema))
        streamed = names - {"events.parquet", "events.json", "events.csv", "events.tsv"}
        files = {name: stack.enter_context(pa.output_stream(str(folder / name))) for name in streamed}
        for events in workload.chunks(0):
            parquet.write_table(_table(events))
            for name, file in files.items():
                file.write(b"\n".join([*(as_combined if name == "events.log" else as_json)(events).to_pylist(), b""]))
    copies = {"events.json": "FORMAT json, ARRAY true", "events.csv": "DELIMITER ','", "events.tsv": "DELIMITER '\t'"}
    for name in names & copies.keys():
        columns = "*" if name == "events.json" else "* EXCLUDE tags"
        duckdb.sql(f"COPY (SELECT {columns} FROM '{folder}/events.parquet') TO '{folder / name}' ({copies[name]})")


def _table(events: Events) -> pa.Table:
    fields = events.fields()
    return pa.table(fields | {"tags": fields["tags"].dictionary_decode()})


def _top(case: Case, folder: Path) -> Usage:
    usage, output = _timed([*_TOP, str(folder / case.file), *case.options, "--json"])
    exact: dict[Any, Counter[Any]] = defaultdict(Counter)
    rows = case.rows(f"'{folder}/events.parquet'")
    for cell, item, count in duckdb.execute(f"SELECT cell, item, sum(n) FROM ({rows}) GROUP BY ALL").fetchall():
        exact[cell][tuple(item) if isinstance(item, list) else item] = count
    for snapshot in map(json.loads, output.splitlines()):
        start = snapshot["start"]
        cell = datetime.fromisoformat(start).timestamp() * 1_000 if start else snapshot["group"].get("tenant")
        assert_true_to(snapshot, exact.pop(cell))
    assert not exact, f"no snapshot of {list(exact)}"
    return usage


def _duckdb(case: Case, folder: Path) -> Usage:
    """On one thread, where it spends the least CPU."""
    rows = case.rows(case.table.format(folder / case.file))
    grouping = "" if case.group == "NULL" else "GROUP BY cell"
    return _timed([*_DUCKDB, f"SET threads = 1; SELECT approx_top_k(item, 10) FROM ({rows}) {grouping}"])[0]


def _timed(command: list[str]) -> tuple[Usage, str]:
    """A small process starts the command, since a child's peak memory starts from its parent's."""
    result = subprocess.run([sys.executable, "-c", _TIMER, *command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return Usage(*map(float, result.stderr.split()[-3:])), result.stdout


if __name__ == "__main__":
    main()
