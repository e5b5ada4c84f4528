"""The sketch beside ClickHouse's and DataSketches': `speed` of `TopK.update`, or `accuracy` at equal capacity."""

import argparse
import gzip
import json
import lzma
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.real_data import FOLDER
from topstream.sketches import TopK

from .events import Ints, pc
from .peers.running import python_peer

K = 100
DISTINCT = 1_000_000
PARTS = 240

Peer = Callable[..., Any]
Bounds = list[tuple[str, int, int]]


def zipf(events: int, exponent: float, seed: int = 1) -> Ints:
    cumulative = (np.arange(1, DISTINCT + 1) ** -exponent).cumsum()
    return cumulative.searchsorted(np.random.default_rng(seed).random(events) * cumulative[-1])


def streams(events: int) -> Iterator[tuple[str, Ints]]:
    yield "steady, Zipf 1.1", zipf(events, 1.1)
    yield "steady, Zipf 0.7", zipf(events, 0.7)
    yield "flat, Zipf 0.5", zipf(events, 0.5)
    yield "shifting five times, Zipf 1.1", zipf(events, 1.1) + np.arange(events) * 6 // events * DISTINCT
    late = (np.arange(events) > events * 0.8) & (np.random.default_rng(2).random(events) < 0.5)
    yield "late arrivals in the last fifth", zipf(events, 1.1) + late * DISTINCT
    if (path := FOLDER / "web07.trace.xz").exists():
        yield "product pages (web07)", np.frombuffer(lzma.decompress(path.read_bytes()), ">i4").astype(np.int64)
    if (path := FOLDER / "wikiticker-2015-09-12-sampled.json.gz").exists():
        users = [json.loads(line)["user"] for line in gzip.decompress(path.read_bytes()).splitlines()]
        yield "Wikipedia users", np.unique(users, return_inverse=True)[1]


def as_table(ranks: Ints) -> pa.Table:
    numbers = ranks * 2_654_435_761 % 2**32
    text = pc.binary_join_element_wise("/products/", pa.array(numbers).cast(pa.string()), "")
    return pa.table({"number": numbers, "text": text, "part": np.arange(len(ranks)) * PARTS // len(ranks)})


def speed(peer: Peer, file: Path, events: int) -> None:
    print("| Items | Zipf | `TopK.update`, ns | ClickHouse, ns | Ratio |\n|---|---:|---:|---:|---:|")
    for exponent in (1.3, 1.1, 0.7):
        pq.write_table(table := as_table(zipf(events, exponent)), file)
        peer("load", str(file))
        for column, name in (("text", "Arrow strings"), ("number", "integers")):
            ours, theirs = [], []
            for _ in range(7):
                began_s = time.process_time()
                sketch = TopK(1000)
                sketch.update(table[column])
                sketch.top(K)
                ours.append(time.process_time() - began_s)
                theirs.append(peer("speed", column, K, 1000))
            our_ns, their_ns = (statistics.median(times) / events * 1e9 for times in (ours, theirs))
            print(f"| {name} | {exponent} | {our_ns:.1f} | {their_ns:.1f} | {their_ns / our_ns:.2f} |", flush=True)


def topstream(table: pa.Table, capacity: int, merged: bool) -> tuple[Bounds, int]:
    whole = TopK(capacity)
    edges = np.searchsorted(table["part"], np.arange(PARTS + 1)) if merged else [0, len(table)]
    for start, stop in pairwise(edges):
        part = TopK(capacity)
        part.update(table["text"][start:stop])
        whole.merge(part)
    return [(entry.item, int(entry.lower), int(entry.count)) for entry in whole.top(K)], len(whole.to_bytes())


def accuracy(peer: Peer, file: Path, events: int) -> None:
    def cell(top: Bounds, size: int) -> str:
        """An item that ties with the true hundredth counts as found."""
        recall = sum(exact[item] >= least for item, _, _ in top) / K
        broken = sum(not lower <= exact[item] <= upper for item, lower, upper in top)
        return f"{recall:.2f} ({size / 1000:.0f} kB)" + f", {broken} BOUNDS BROKEN" * bool(broken)

    print("| Stream | Capacity | Sketches | topstream | ClickHouse | DataSketches |\n|---|---:|---:|---:|---:|---:|")
    for name, ranks in streams(events):
        pq.write_table(table := as_table(ranks), file)
        peer("load", str(file))
        exact = Counter(table["text"].to_pylist())
        least = exact.most_common(K)[-1][1]
        for capacity in (300, 20 * K):
            for merged in (False, True):
                peers = [peer(each, str(file), K, capacity, merged) for each in ("clickhouse", "datasketches")]
                cells = " | ".join(cell(*each) for each in [topstream(table, capacity, merged), *peers])
                print(f"| {name} | {capacity} | {PARTS if merged else 1} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "accuracy"])
    parser.add_argument("--events", type=int, default=3_000_000)
    options = parser.parse_args()
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(python_peer("sketches"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
    ):

        def peer(*request: object) -> Any:
            assert process.stdin and process.stdout
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        (speed if options.measure == "speed" else accuracy)(peer, Path(folder) / "events.parquet", options.events)


if __name__ == "__main__":
    main()
