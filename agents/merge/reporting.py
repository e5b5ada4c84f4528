"""What merge has committed, told to the metrics and the log."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..metrics.catalogue import Metrics
from .partition import MergePartition

logger = logging.getLogger(__name__)


def report(metrics: Metrics, partitions: Mapping[int, MergePartition]) -> None:
    counters = {"late": metrics.late, "expired": metrics.expired, "overflow": metrics.overflow}
    for partition in partitions.values():
        for (ranking, what), count in partition.tally.items():
            (counters[what].labels(ranking) if what in counters else metrics.snapshots.labels(ranking, what)).inc(count)
            if count and what == "expired":
                logger.warning("%d events of %s are older than its history, and are not counted", count, ranking)
            if count and what == "overflow":
                logger.warning(
                    "%s has more than max_groups groups: %d events went to the overflow group", ranking, count
                )
        partition.tally.clear()
    metrics.top.show({number: partition.leaders.current() for number, partition in partitions.items()})
    _report_rankings(metrics, partitions.values())


def withdraw(metrics: Metrics) -> None:
    """Another worker may own these partitions next, and two would then report them."""
    report(metrics, {})


def _report_rankings(metrics: Metrics, partitions: Iterable[MergePartition]) -> None:
    firing, watermarks_s, delays_s = defaultdict(list), defaultdict(list), defaultdict(list)
    for partition in partitions:
        for name, state in partition.ledger.rankings.items():
            source = partition.ledger.sources.get(state.definition.source)
            if state.definition.alert or state.firing:
                firing[name].append(state.firing)
            if state.watermark_ms is not None:
                watermarks_s[name].append(state.watermark_ms / 1000)
                if source and source.pace:
                    delays_s[name].append(max(0, source.pace[0] - state.watermark_ms) / 1000)
    for gauge, values, combine in (
        (metrics.alerts_firing, firing, sum),
        (metrics.watermark, watermarks_s, min),
        (metrics.watermark_delay, delays_s, max),
    ):
        for name in {
            sample.labels["ranking"] for family in gauge.collect() for sample in family.samples
        } - values.keys():
            gauge.remove(name)
        for name, numbers in values.items():
            gauge.labels(name).set(combine(numbers))
