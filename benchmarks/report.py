"""What the benchmarks have in common on the command line and in their output."""

import argparse
import json
import os
import platform
import statistics
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict
from pathlib import Path

from .exact import WrongResultError
from .measure import Measurement


def case_options(description: str | None, names: Collection[str]) -> argparse.ArgumentParser:
    def chosen(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in names]:
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)}: not among {', '.join(names)}")
        return text.split(",")

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", type=chosen, default=list(names), metavar="NAME,...", help=", ".join(names))
    parser.add_argument("--broker", metavar="HOST:PORT", help="keeps the backlogs for next time; default: start one")
    parser.add_argument("--out", type=Path, metavar="FILE.json", help="gets every measurement")
    return parser


def common_options(description: str | None, names: Collection[str], events: int, runs: int) -> argparse.ArgumentParser:
    parser = case_options(description, names)
    parser.add_argument("--events", type=int, default=events, metavar="N", help=f"default: {events}")
    parser.add_argument("--runs", type=int, default=runs, metavar="N", help=f"default: {runs}; 0 only fills the topics")
    return parser


def machine() -> str:
    return f"{platform.platform()}, {os.cpu_count()} cores"


def print_markdown(headings: list[str], rows: list[list[str]]) -> None:
    """All columns but the first are aligned to the right."""
    rule = ["---", *["---:"] * (len(headings) - 1)]
    print("\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *rows]))


class Results:
    """Measurements by name. A failed run costs its own name's figures and the exit status, not the other runs."""

    def __init__(self, file: Path | None) -> None:
        self.runs: dict[str, list[Measurement]] = {}
        self.failures: dict[str, str] = {}
        self._file = file

    def add(self, name: str, run: Callable[[], Measurement]) -> None:
        if name in self.failures:
            return
        try:
            self.runs.setdefault(name, []).append(measurement := run())
            print(f"{name}: {measurement.per_cpu_s:,.0f} events per CPU-second, {measurement}", file=sys.stderr)
        except (WrongResultError, RuntimeError) as error:
            self.runs.pop(name, None)
            self.failures[name] = str(error)
            print(f"{name} FAILED: {error}", file=sys.stderr)
        if self._file:
            runs = {name: list(map(asdict, runs)) for name, runs in self.runs.items()}
            report = {"machine": machine(), "runs": runs, "failures": self.failures}
            self._file.write_text(json.dumps(report, indent=1))

    def speed(self, name: str) -> float:
        return statistics.median(run.per_cpu_s for run in self.runs[name])

    def print_table(self, headings: list[str], cells: Callable[[str], list[str]]) -> None:
        """`cells` gives a name's first cell and its last ones. The exit status is 1 after a failure."""
        shared = ["Events per CPU-second", "Spread", "Events per second", "Peak memory", "Events measured", "Check"]
        rows = [[cells(name)[0], *self._figures(name), *cells(name)[1:]] for name in self.runs]
        print_markdown([headings[0], *shared, *headings[1:]], rows)
        if self.failures:
            sys.exit(f"failed: {', '.join(self.failures)}")

    def _figures(self, name: str) -> Iterable[str]:
        runs = self.runs[name]
        speeds = [run.per_cpu_s for run in runs]
        yield f"{self.speed(name):,.0f}"
        yield f"{min(speeds) / self.speed(name) - 1:+.0%} {max(speeds) / self.speed(name) - 1:+.0%}"
        yield f"{statistics.median(run.per_s for run in runs):,.0f}"
        yield f"{statistics.median(run.peak_bytes for run in runs) / 1e6:,.0f} MB"
        cold = "" if all(run.warm_up_events for run in runs) else ", WITH START-UP"
        whole = runs[0].events + runs[0].warm_up_events
        yield f"{statistics.median(run.events for run in runs) / 1e6:.1f} of {whole / 1e6:.1f}M{cold}"
        recalls = [run.recall for run in runs if run.recall is not None]
        yield f"passed, recall {min(recalls):.2f}" if recalls else "passed, totals only"
