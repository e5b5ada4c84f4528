"""The catalogue of metrics. The docs page is made from it."""

from typing import Any, NamedTuple, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from .top_gauges import TOP_GAUGES, TopGauges

Instrument = TypeVar("Instrument", Counter, Gauge, Histogram)

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Listing(NamedTuple):
    name: str
    kind: str
    labels: str
    meaning: str


class Metrics:
    """One worker's metrics. Counters of events rise when a transaction commits, so they count nothing twice."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.top = TopGauges()
        self.registry.register(self.top)
        self.listings = [Listing(name, "gauge", labels, meaning) for name, labels, meaning in TOP_GAUGES]
        add = self._add

        self.events = add(
            Counter, "events_total", "source outcome", "Records read: counted, filtered, rejected or tombstone"
        )
        self.rejects = add(
            Counter, "rejects_total", "source ranking reason", "Rejects; `ranking` is empty if a reject is for all"
        )
        self.missed = add(
            Counter,
            "missed_offsets_total",
            "source",
            "Offsets that were deleted before they were read, or could not be read",
        )
        self.lag = add(Gauge, "lag_records", "agent topic partition", "Offsets from the last commit to the log's end")
        self.lag_seconds = add(
            Gauge, "lag_seconds", "agent", "The time since the latest moment whose input is all done; under 5 when live"
        )
        self.unreadable_seconds = add(
            Gauge, "read_failure_seconds", "agent", "For how long one of the agent's partitions could not be fetched"
        )

        self.late = add(Counter, "late_events_total", "ranking", "Events that amended a closed window")
        self.expired = add(Counter, "expired_events_total", "ranking", "Events for panes that had left `history`")
        self.overflow = add(Counter, "overflow_events_total", "ranking", "Events of groups beyond `max_groups`")
        self.snapshots = add(Counter, "snapshots_total", "ranking status", "Snapshots published")
        self.alerts_firing = add(Gauge, "alerts_firing", "ranking", "Items whose alert is firing")
        self.watermark_delay = add(
            Gauge, "watermark_delay_seconds", "ranking", "How far the watermark is behind the newest event"
        )
        self.watermark = add(
            Gauge, "watermark_timestamp_seconds", "ranking", "The event time that all partitions have passed"
        )

        self.flush_seconds = add(
            Histogram, "flush_seconds", "agent", "How long a flush took to commit", buckets=_SECONDS
        )
        self.aborts = add(Counter, "aborts_total", "agent", "Flushes that failed and were done again")
        self.owned_partitions = add(Gauge, "owned_partitions", "agent", "Partitions that this worker's agent reads")
        self.state_bytes = add(Gauge, "state_bytes", "agent", "The size of the agent's pane stores")
        self.kafka_up = add(Gauge, "kafka_up", "", "1 while the brokers answer")

        self.cache_hits = add(Counter, "cache_hits_total", "kind", "Lookups that the result cache answered")
        self.cache_misses = add(Counter, "cache_misses_total", "kind", "Lookups that had to be computed")
        self.cache_removals = add(Counter, "cache_evictions_total", "cause", "Entries that left the result cache")
        self.cache_bytes = add(Gauge, "cache_size_bytes", "", "The weight of the result cache's entries")
        self.cache_entries = add(Gauge, "cache_entries", "", "Entries in the result cache")
        self.query_seconds = add(Histogram, "query_seconds", "endpoint", "How long an API call took", buckets=_SECONDS)

    def _add(self, kind: type[Instrument], name: str, labels: str, meaning: str, **options: Any) -> Instrument:
        self.listings.append(Listing(f"topstream_{name}", kind.__name__.lower(), labels, meaning))
        return kind(f"topstream_{name}", meaning, labels.split(), registry=self.registry, **options)

    def table(self) -> str:
        """The catalogue in Markdown."""
        rows = [
            f"| `{name}` | {kind} | {', '.join(f'`{label}`' for label in labels.split())} | {meaning} |"
            for name, kind, labels, meaning in self.listings
        ]
        return "\n".join(["| Name | Type | Labels | Meaning |", "|---|---|---|---|", *rows])
