"""Hit rates of the result cache's policies on a real trace, beside the ideal one, with and without a scan."""

import heapq
import itertools
import lzma
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from tests.support.real_data import FOLDER
from topstream.agents.serve.cache.policies import make_policy
from topstream.config.settings import Cache

TRACE = FOLDER / "web07.trace.xz"
SIZES = (100, 500, 2_000)
POLICIES = ("lru", "slru", "sieve")
SCANNED_PER_REQUEST = 3


def with_scan(trace: Sequence[int]) -> list[int]:
    """After each request come keys that are never asked for again. They are negative."""
    once = itertools.count(-1, -1)
    return [key for request in trace for key in (request, *itertools.islice(once, SCANNED_PER_REQUEST))]


def hits(policy: str, size: int, keys: Sequence[int]) -> Iterator[bool]:
    cache = make_policy(Cache.model_validate({"policy": policy, "max_entries": size}), lambda *_: None)
    for key in keys:
        yield (hit := cache.get(key) is not None)
        if not hit:
            cache.put(key, True, 1)


def ideal_hits(size: int, keys: Sequence[int]) -> Iterator[bool]:
    """Knows the future, and drops the key that is needed last, which may be the new one."""
    next_uses, seen = [0] * len(keys), {}
    for position in reversed(range(len(keys))):
        next_uses[position], seen[keys[position]] = seen.get(keys[position], len(keys)), position
    held, furthest = set(), []  # the heap's outdated entries lie in the past, and so never come to its top
    for key, next_use in zip(keys, next_uses, strict=True):
        yield key in held
        held.add(key)
        heapq.heappush(furthest, (-next_use, key))
        if len(held) > size:
            held.remove(heapq.heappop(furthest)[1])


def main() -> None:
    if not TRACE.exists():
        sys.exit(f"{TRACE} is missing: set TOPSTREAM_DATA to a folder that has it")
    trace = np.frombuffer(lzma.decompress(TRACE.read_bytes()), ">u4").tolist()
    print("| Entries | Scan | LRU | SLRU | SIEVE | Ideal |\n|---:|---|---:|---:|---:|---:|")
    for (scan, keys), size in itertools.product({"no": trace, "yes": with_scan(trace)}.items(), SIZES):
        runs = [*(hits(policy, size, keys) for policy in POLICIES), ideal_hits(size, keys)]
        print(f"| {size:,} | {scan} | {' | '.join(f'{sum(run) / len(trace):.1%}' for run in runs)} |")


if __name__ == "__main__":
    main()
