"""What a live case has measured, and the tables of that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from topstream.app.cli.sizing import Rates

from ..report import print_markdown
from .cases import CASES


@dataclass(frozen=True)
class Delays:
    count: int
    p50_s: float
    p99_s: float
    most_s: float

    @classmethod
    def of(cls, delays_ms: Any) -> "Delays | None":
        return cls(len(delays_ms), *np.percentile(delays_ms, [50, 99, 100]) / 1_000) if len(delays_ms) else None


@dataclass
class Figures:
    """All are of the measured stretch, unless they say otherwise."""

    seconds: float = 0
    events: int = 0
    event_bytes: int = 0  # uncompressed
    cpu_s: float = 0
    peak_bytes: int = 0  # of resident memory, like the next two
    final_bytes: int = 0
    lifetime_peak_bytes: int = 0  # since the launch, so with the backlog
    minutes: list[tuple[float, int]] = field(default_factory=list)  # the share of a core, and the peak memory
    sender_late_s: float = 0  # at most; it is part of the waits for snapshots
    topic_bytes: dict[str, int] = field(default_factory=dict)  # keys and values, uncompressed
    broker_bytes: float = 0  # the same as the broker sends them: compressed, in batches, with the protocol's own
    disk_bytes: int = 0  # the kernel's `write_bytes`: pages of files, each time that they get dirty
    write_call_bytes: int = 0  # its `wchar`: all that goes through `write`, so nothing that is sent to a socket
    data_dir_bytes: int = 0  # at the end
    api: Delays | None = None  # from a probe to the answer that shows it
    alert: Delays | None = None  # from a probe to its alert
    open: Delays | None = None  # from the oldest event that is new in a snapshot to that snapshot
    closed: Delays | None = None  # from a window's end and grace to its last closed snapshot
    restart_s: float | None = None  # from kill -9 until the API shows a probe that was sent after it
    estimated: Rates | None = None  # by `topstream check`
    failure: str | None = None

    @property
    def share(self) -> float:
        return self.cpu_s / self.seconds

    @property
    def measured(self) -> Rates:
        return Rates(self.share, sum(self.topic_bytes.values()) / self.seconds, self.disk_bytes / self.seconds)


class _Row(NamedTuple):
    own: Figures
    twin: Figures | None


_Columns = dict[str, Callable[[_Row], str]]


def _megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.0f} MB"


def _ratio(size: Callable[[Figures], float]) -> Callable[[_Row], str]:
    return lambda row: f"{size(row.own) / row.own.event_bytes:.2f}×"


def _delays(delays: Delays | None, *names: str) -> str:
    return " / ".join(f"{getattr(delays, name):.2f}" for name in names) + f" s of {delays.count:,}" if delays else ""


def _estimate(rate: Callable[[Rates], float]) -> Callable[[_Row], str]:
    return lambda row: f"{rate(row.own.estimated) / rate(row.own.measured):.2f}×" if row.own.estimated else ""


_COST: _Columns = {
    "Share of a core": lambda row: f"{row.own.share:.1%}",
    "Events per CPU-second": lambda row: f"{row.own.events / row.own.cpu_s:,.0f}",
    "CPU to its twin's": lambda row: f"{row.own.share / row.twin.share:.2f}×" if row.twin else "",
    "Peak memory": lambda row: _megabytes(row.own.peak_bytes),
    "Final": lambda row: _megabytes(row.own.final_bytes),
    "Peak with the backlog": lambda row: _megabytes(row.own.lifetime_peak_bytes),
    "Totals": lambda row: "FAILED" if row.own.failure else "exact",
}
_WRITES: _Columns = {
    "Topics, to the events' bytes": _ratio(lambda own: sum(own.topic_bytes.values())),
    "Partials": _ratio(lambda own: own.topic_bytes.get("partials", 0)),
    "Panes": _ratio(lambda own: own.topic_bytes.get("panes", 0)),
    "Snapshots": _ratio(lambda own: own.topic_bytes.get("snapshots", 0)),
    "Topics, compressed": _ratio(lambda own: own.broker_bytes),
    "Local writes: pages": _ratio(lambda own: own.disk_bytes),
    "Local writes: calls": _ratio(lambda own: own.write_call_bytes),
    "`data_dir`": lambda row: _megabytes(row.own.data_dir_bytes),
}
_ESTIMATES: _Columns = {
    "Estimated CPU, to measured": _estimate(lambda rates: rates.cores),
    "Topics": _estimate(lambda rates: rates.kafka_bytes_per_s),
    "Local writes": _estimate(lambda rates: rates.disk_bytes_per_s),
}
_FRESHNESS: _Columns = {
    "API, p50 / p99": lambda row: _delays(row.own.api, "p50_s", "p99_s"),
    "Alert, p50 / p99": lambda row: _delays(row.own.alert, "p50_s", "p99_s"),
    "Open snapshot, p50 / p99 / most": lambda row: _delays(row.own.open, "p50_s", "p99_s", "most_s"),
    "Closed, most": lambda row: _delays(row.own.closed, "most_s"),
    "Restart": lambda row: f"{row.own.restart_s:.1f} s" if row.own.restart_s else "",
    "Sender late, most": lambda row: f"{row.own.sender_late_s:.2f} s",
}


def print_tables(results: dict[str, Figures]) -> None:
    measured = {name: figures for name, figures in results.items() if figures.seconds}
    rows = {name: _Row(figures, measured.get(CASES[name].twin or "")) for name, figures in measured.items()}
    writers = {name: row for name, row in rows.items() if row.own.topic_bytes}
    for columns, shown in (_COST, rows), (_WRITES, writers), (_ESTIMATES, writers), (_FRESHNESS, rows):
        cells = [[name, *(cell(row) for cell in columns.values())] for name, row in shown.items()]
        print_markdown(["Case", *columns], cells)
        print()
    by_minute = [[f"{share:.1%}, {_megabytes(peak)}" for share, peak in each.minutes] for each in measured.values()]
    print_markdown(["Minute", *measured], [[str(n), *cells] for n, cells in enumerate(zip(*by_minute, strict=True), 1)])
