"""Estimates what a worker with all roles will cost, from a sample of its events.

The constants are fitted to `benchmarks.live` on the machine that docs/benchmarks.md describes. The model takes all
groups to be equally busy, which is the dearest case.
"""

import math
from collections import Counter
from typing import NamedTuple

from ...agents.count.sample import Sample
from ...agents.wire.definition import Definition

WORKER_CORES = 0.025  # for flushing at all, however few the events are
_NS = 1e-9
_RECORD_NS, _RECORD_BYTE_NS = 200, 1.5  # to fetch and decode
_SKETCH_NS = 14_000  # for a sketch of a flush, on its way through count, merge and serve
_SNAPSHOT_NS, _READ_BYTE_NS, _WRITTEN_BYTE_NS = 60_000, 2, 8
_TAIL_BYTES = 140e6  # of deltas between two checkpoints of a pane, when the tail is at its limit
_GROUPS_WITHOUT_TURNS, _ROUND_S = 250, 21
_DISK_PER_LOG_BYTE = 5  # two stores, each with a write-ahead log
_DISK_COMMIT_S = 10  # what is written again within this time reaches the disk once
_LEAST_DISK_BYTES_PER_S = 80_000
# Each flush fetches every partition of a source, reports on it to merge, and notes it in the ledgers.
_PARTITION_NS, _PARTITION_KAFKA_BYTES, _PARTITION_DISK_BYTES = 64_000, 1_500, 130


class Rates(NamedTuple):
    cores: float
    kafka_bytes_per_s: float  # to our topics, uncompressed
    disk_bytes_per_s: float


class Estimate(NamedTuple):
    rates: Rates
    stored_bytes: float  # a full history of panes
    groups: int


class _Traffic(NamedTuple):
    """What a sample says of one ranking's rows."""

    rows_per_s: float
    groups: float
    item_bytes: float
    variety: float  # n rows hold about n ** variety distinct items (Heaps' law)

    def sketch_bytes(self, rows: float, capacity: int) -> float:
        distinct = max(1, rows) ** self.variety
        filter_bytes = 12 * capacity if distinct > 2 * capacity else 0
        return 50 + min(distinct, capacity) * (self.item_bytes + 5) + filter_bytes

    def groups_in(self, seconds: float) -> float:
        """How many groups have an event in a span of this length."""
        return self.groups * -math.expm1(-self.rows_per_s * seconds / self.groups)


def reading_rates(sample: Sample, partitions: int, flush_ms: int) -> Rates:
    """For fetching, decoding and keeping track of a source, whatever its rankings are."""
    record_bytes = sample.value_bytes / max(1, sample.outcomes.total())
    decoding_ns = sample.records_per_ms * 1000 * (_RECORD_NS + _RECORD_BYTE_NS * record_bytes)
    reports_per_s = partitions * 1000 / flush_ms
    return Rates(
        cores=(decoding_ns + reports_per_s * _PARTITION_NS) * _NS,
        kafka_bytes_per_s=reports_per_s * _PARTITION_KAFKA_BYTES,
        disk_bytes_per_s=_LEAST_DISK_BYTES_PER_S + reports_per_s * _PARTITION_DISK_BYTES,
    )


def estimate(sample: Sample, definition: Definition, flush_ms: int) -> Estimate | None:
    """What one ranking adds if the sample's rate holds. None if it counted nothing of the sample."""
    if not (traffic := _traffic_of(sample, definition)):
        return None
    windows, capacity, flush_s = definition.windows, definition.capacity, flush_ms / 1000
    pane_s, step_s = ((ms or definition.history_ms) / 1000 for ms in (windows.pane_ms, windows.step_ms))
    groups = traffic.groups_in(pane_s)
    pane_bytes = traffic.sketch_bytes(traffic.rows_per_s * pane_s / groups, capacity)
    all_panes_bytes = groups * pane_bytes

    sketches_per_s = traffic.groups_in(flush_s) / flush_s
    partial_rate = sketches_per_s * traffic.sketch_bytes(traffic.rows_per_s / sketches_per_s, capacity)
    checkpoint_rate = min(sketches_per_s * pane_bytes, partial_rate * max(1, all_panes_bytes / _TAIL_BYTES))
    log_rate = checkpoint_rate + (partial_rate if checkpoint_rate < sketches_per_s * pane_bytes else 0)

    open_per_s = sketches_per_s if groups <= _GROUPS_WITHOUT_TURNS else min(sketches_per_s, groups / _ROUND_S)
    snapshots_per_s = open_per_s + groups / step_s
    snapshot_rate = snapshots_per_s * (300 + definition.k * (traffic.item_bytes + 60))
    read_rate = snapshots_per_s * pane_bytes + len(windows.panes_of(0)) * all_panes_bytes / step_s

    work_ns = sketches_per_s * _SKETCH_NS + snapshots_per_s * _SNAPSHOT_NS + read_rate * _READ_BYTE_NS
    kafka_rate = partial_rate + log_rate + snapshot_rate
    disk_rate = _DISK_PER_LOG_BYTE * min(log_rate, all_panes_bytes / _DISK_COMMIT_S)
    return Estimate(
        rates=Rates((work_ns + kafka_rate * _WRITTEN_BYTE_NS) * _NS, kafka_rate, disk_rate),
        stored_bytes=all_panes_bytes * max(1, definition.history_ms / 1000 // pane_s),
        groups=round(traffic.groups),
    )


def _traffic_of(sample: Sample, definition: Definition) -> _Traffic | None:
    parts = sample.rows.get(definition.name, [])
    if not (items := [item for rows in parts for item in rows.items.to_list()]):
        return None
    groups = Counter(group for rows in parts if rows.groups is not None for group in rows.groups.to_list())
    seen_times = Counter(groups.values())
    unseen = seen_times[1] * (seen_times[1] - 1) / (2 * seen_times[2] + 2)  # Chao's estimator
    return _Traffic(
        rows_per_s=sample.records_per_ms * 1000 * len(items) / sample.outcomes.total(),
        groups=min(definition.max_groups, max(1, len(groups) + unseen)),
        item_bytes=sum(map(len, items)) / len(items),
        variety=math.log(len(set(items)), len(items)) if len(items) > 1 else 1,
    )
