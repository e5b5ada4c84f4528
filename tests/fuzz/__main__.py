"""Runs fuzz targets side by side, each in a process of its own, so that a failure or a crash stops no other."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from traceback import format_exception

from tests.fuzz.targets import TARGETS, fuzz, prepare_process
from topstream.sketches.native.compiler import CHECKED


def passes(target, seconds, seed):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare_process) as process:
        run = process.submit(fuzz, target, seconds, seed)
    if failure := run.exception():
        print(f"{target}: FAILED with seed {seed}\n{''.join(format_exception(failure))}", flush=True)
    else:
        print(f"{target}: {run.result():,} cases, no failure", flush=True)
    return failure is None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=f"all by default: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time, for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many targets run at once")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no such target: {', '.join(sorted(unknown))}")
    print(f"Checked mode is {'on' if CHECKED else 'off'}.", flush=True)
    with ThreadPoolExecutor(options.jobs) as jobs:
        results = list(jobs.map(lambda target: passes(target, options.seconds, options.seed), options.targets))
    sys.exit(0 if all(results) else 1)
