"""Range queries by HTTP over full one-minute panes, beside ClickHouse merging the same minutes. Needs no broker."""

import argparse
import json
import multiprocessing
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
from aiohttp import web
from numpy.typing import NDArray

from topstream.agents.metrics.catalogue import Metrics
from topstream.agents.panes.folder import StoreFolder
from topstream.agents.panes.ledger import Ledger, RankingState
from topstream.agents.panes.rows import LEDGER_KEY, Change, Key, Kind, pane_value
from topstream.agents.runtime.clock import now_ms
from topstream.agents.serve.replica import Replica
from topstream.agents.wire.definition import define
from topstream.agents.wire.keys import NO_GROUP, partition_of
from topstream.agents.wire.packing import pack
from topstream.app.http.api import add_api
from topstream.app.http.guard import add_guard
from topstream.config.loading import parse_settings
from topstream.sketches.items.codec import encode
from topstream.sketches.space_saving.bulk import sketch_runs

from .peers.running import HERE, python_peer

EVENTS_PER_PANE, DISTINCT, DAY = 4_000, 1_000_000, 1_440
FIRST_PANE = 28_333_440  # a midnight
PEER_SAMPLES = 10
SETTINGS = parse_settings(
    {
        "id": "benchmark",
        "kafka": {"bootstrap.servers": "unused:9092"},
        "sources": {"requests": {"topics": ["requests"]}},
        "rankings": {"urls": {"source": "requests", "item": "url"}},
    }
)
DEFINITION = define("urls", SETTINGS.rankings["urls"], SETTINGS.meaning("urls"))

Ranks = NDArray[np.int32]  # a row of events for each minute
Range = tuple[int, int]


def make_ranks(days: int) -> Ranks:
    """Log-uniform, which is close to Zipf with exponent 1: a minute has twice as many items as a pane can hold."""
    random, ranks = np.random.default_rng(1), np.empty((days * DAY, EVENTS_PER_PANE), np.int32)
    for hour in np.split(ranks, 24 * days):
        hour[:] = DISTINCT ** random.random(hour.shape) - 1
    return ranks


def fill(folder: Path, ranks: Ranks) -> None:
    """Writes the pane stores as serve would have, and the same events for ClickHouse."""
    urls = encode([f"/products/{rank}" for rank in range(DISTINCT)])
    schema = pa.schema({"minute": pa.uint32(), "rank": pa.int32()})
    with closing(_stores(folder)) as opened, parquet.ParquetWriter(folder / "events.parquet", schema) as events:
        stores = opened.open_only(range(SETTINGS.topics.partitions), now_ms())
        for first in range(0, len(ranks), 60):
            hour, minutes = ranks[first : first + 60].ravel(), np.arange(first, first + 60)
            events.write_table(pa.table([minutes.repeat(EVENTS_PER_PANE), hour], schema=schema))
            runs = np.arange(61) * EVENTS_PER_PANE
            sketches = sketch_runs(urls.take(hour.astype(np.int64)), None, runs, DEFINITION.capacity).to_list()
            values = [pane_value(now_ms(), EVENTS_PER_PANE, sketch) for sketch in sketches]
            keys = [Key(Kind.PANE, "urls", FIRST_PANE + minute, NO_GROUP) for minute in minutes.tolist()]
            stores[partition_of("urls", NO_GROUP, len(stores))].apply(list(map(Change, keys, values)))
        for store in stores.values():
            store.apply([Change(LEDGER_KEY, pack(Ledger(rankings={"urls": RankingState(DEFINITION)})))])
            store.commit(0, now_ms(), at_end=True)


def _stores(folder: Path) -> StoreFolder:
    return StoreFolder(folder / "serve", "", tombstone_ms=86_400_000)


def _serve(folder: Path, listener: socket.socket) -> None:
    metrics, application = Metrics(), web.Application()
    replica = Replica(SETTINGS, metrics, threading.Lock())
    replica.open(_stores(folder).open_only(range(SETTINGS.topics.partitions), now_ms()), now_ms())
    replica.ready = True
    add_guard(application, SETTINGS.http)
    add_api(application, replica, now_ms, metrics)
    web.run_app(application, sock=listener, print=None, access_log=None)


@contextmanager
def server(folder: Path) -> Iterator[HTTPConnection]:
    """The API in a process of its own, with an empty cache."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(folder, listener))
        process.start()
        try:
            with closing(HTTPConnection(*listener.getsockname(), timeout=120)) as connection:
                connection.request("GET", "/api/v1/rankings")
                connection.getresponse().read()
                yield connection
        finally:
            process.terminate()
            process.join()


def ask(connection: HTTPConnection, ranks: Ranks, ranges: list[Range], cache: str) -> list[float]:
    """The seconds of each. Every total is checked, and the bounds of the first few answers."""
    seconds = []
    for start, stop in ranges:
        began_s = time.perf_counter()
        times = f"from={(FIRST_PANE + start) * 60_000}&to={(FIRST_PANE + stop) * 60_000}"
        connection.request("GET", f"/api/v1/rankings/urls/top?{times}")
        reply = connection.getresponse()
        answer = json.load(reply)
        seconds.append(time.perf_counter() - began_s)
        right = (reply.getheader("X-Cache"), answer.get("total")) == (cache, (stop - start) * EVENTS_PER_PANE)
        for entry in answer["items"] if right and len(seconds) <= 3 else ():
            exact = np.count_nonzero(ranks[start:stop] == int(entry["item"].rpartition("/")[2]))
            right &= entry["lower"] <= exact <= entry["count"]
        if not right:
            raise SystemExit(f"wrong answer for {times}, which should be a {cache}: {answer}")
    return seconds


def ask_clickhouse(folder: Path, cases: list[list[Range]]) -> list[list[float]]:
    """In its own process, so without the cost of HTTP."""
    arguments = ["events.parquet", f"({DEFINITION.k}, {DEFINITION.capacity})"]
    arguments.append(json.dumps([each for ranges in cases for each in ranges]))
    command = [python_peer("clickhouse")[0], str(HERE / "clickhouse_ranges.py"), *arguments]
    answers = list(map(json.loads, subprocess.check_output(command, cwd=folder).splitlines()))
    if {item for _, item in answers} != {"/products/0"}:
        raise SystemExit(f"ClickHouse missed the top item: {answers}")
    seconds = iter(answer[0] for answer in answers)
    return [[next(seconds) for _ in ranges] for ranges in cases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7, choices=range(2, 32), metavar="N", help="default: 7")
    parser.add_argument("--no-peer", action="store_true", help="leave ClickHouse out")
    options = parser.parse_args()
    ranks, random = make_ranks(options.days), np.random.default_rng(2)
    hours = [(start, start + 60) for start in range(17, len(ranks) - 60, 60)]  # unaligned, so they make no spans
    starts = random.choice(len(ranks) - DAY, 200, replace=False).tolist()
    days = [(start, int(random.integers(start + DAY, len(ranks)))) for start in starts]
    cases = [  # in this order: asking for everything is what warms the spans
        ("An hour, cold", hours, "miss", "150 ms"),
        (f"All {options.days} days, cold", [(0, len(ranks))], "miss", ""),
        ("A new range of days, spans warm", days, "miss", "100 ms"),
        ("The same ranges, cached", days * 10, "hit", "5 ms"),
    ]
    with TemporaryDirectory(prefix="benchmark-") as name:
        fill(folder := Path(name), ranks)
        with server(folder) as connection:
            ours = [ask(connection, ranks, ranges, cache) for _, ranges, cache, _ in cases]
        theirs = [] if options.no_peer else ask_clickhouse(folder, [case[1][:PEER_SAMPLES] for case in cases[:3]])
    print("| Range | Queries | Median | p99 | Target p99 | ClickHouse median | Ratio |\n|---" + "|---:" * 6 + "|")
    for index, ((title, _, _, target), seconds) in enumerate(zip(cases, ours, strict=True)):
        cells = [
            title,
            f"{len(seconds):,}",
            *(f"{ms:,.1f} ms" for ms in np.percentile(seconds, [50, 99]) * 1000),
            target,
        ]
        if peer := theirs[index] if index < len(theirs) else None:
            cells += [f"{np.median(peer) * 1000:,.1f} ms", f"{np.median(peer) / np.median(seconds[: len(peer)]):.1f}×"]
        print(f"| {' | '.join(cells + [''] * (7 - len(cells)))} |")


if __name__ == "__main__":
    main()
