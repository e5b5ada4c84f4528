"""The leaders of the newest windows as Prometheus gauges. They are made at each scrape, so none goes stale."""

import hashlib
import heapq
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from ..wire.definition import Definition
from ..wire.snapshots import Encoded

TOP_GAUGES = (
    ("topstream_top_count", "ranking window group rank item", "The most that the item at this rank has"),
    ("topstream_top_lower", "ranking window group rank item", "The least that the item at this rank has"),
    ("topstream_top_weight", "ranking window group", "The window's total"),
    ("topstream_top_unlisted_max", "ranking window group", "The most that any item outside the top K has"),
)
MAX_SERIES = 2000  # for one gauge, ranking and window status, whatever the settings ask for
_MAX_LABEL_CHARACTERS = 200
_DIGEST_CHARACTERS = 32  # enough that nobody can find two values with the same label

Leaders = Sequence[tuple[Definition, Encoded]]


class TopGauges(Collector):
    def __init__(self) -> None:
        self._by_partition: Mapping[int, Leaders] = {}

    def show(self, by_partition: Mapping[int, Leaders]) -> None:
        self._by_partition = by_partition

    def collect(self) -> Iterator[Metric]:
        # Prometheus keeps the suffix _count for histograms, so that gauge goes out with no type.
        count, lower, weight, unlisted = families = [
            Metric(name, meaning, "unknown" if name.endswith("_count") else "gauge") for name, _, meaning in TOP_GAUGES
        ]
        seen = set()
        for definition, encoded in self._heaviest_groups():
            snapshot = json.loads(encoded.json)  # msgspec refuses the longest integers that count accepts
            labels = {"ranking": definition.name, "window": encoded.status, "group": _group_label(encoded.group)}
            # During a reset, two partitions can hold different rankings of one name. A scrape may list no series twice.
            if (series := tuple(labels.values())) in seen:
                continue
            seen.add(series)
            weight.add_sample(weight.name, labels, snapshot["total"])
            unlisted.add_sample(unlisted.name, labels, snapshot["unlisted_max"])
            for rank, entry in enumerate(snapshot["items"][: min(definition.gauge_ranks, MAX_SERIES)], start=1):
                ranked = labels | {"rank": str(rank)}
                if definition.gauge_items:
                    ranked["item"] = _label(entry["item"])
                count.add_sample(count.name, ranked, entry["count"])
                lower.add_sample(lower.name, ranked, entry["lower"])
        yield from families

    def _heaviest_groups(self) -> Iterator[tuple[Definition, Encoded]]:
        candidates = defaultdict(list)
        for leaders in self._by_partition.values():
            for definition, snapshot in leaders:
                candidates[definition.name, snapshot.status].append((definition, snapshot))
        for leaders in candidates.values():
            definition = leaders[0][0]
            most = min(definition.gauge_groups, max(1, MAX_SERIES // min(definition.gauge_ranks, definition.k)))
            yield from heapq.nlargest(most, leaders, key=lambda leader: leader[1].total)


def _group_label(group: Mapping[str, Any]) -> str:
    if "$overflow" in group or not group:
        return _label(group) if group else ""
    return _label(next(iter(group.values())) if len(group) == 1 else list(group.values()))


def _label(value: Any) -> str:
    """A label that no other value has. A long one is cut, and ends in a digest of the whole value.

    A cut label is longer than any whole one, so that nobody can send it as a value and share its series.
    """
    text = _spelled(value)
    if len(text) < _MAX_LABEL_CHARACTERS:
        return text
    ending = "…" + hashlib.sha256(json.dumps(value).encode()).hexdigest()[:_DIGEST_CHARACTERS]
    return text[: _MAX_LABEL_CHARACTERS - len(ending)] + ending


def _spelled(value: Any) -> str:
    """Text as it is, unless it could be taken for JSON; all else as JSON. So "200" and 200 stay apart."""
    if isinstance(value, str) and value.isprintable() and value:
        try:
            msgspec.json.decode(value[:_MAX_LABEL_CHARACTERS])
        except msgspec.DecodeError:
            return value
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text if text.isprintable() else json.dumps(value, separators=(",", ":"))
