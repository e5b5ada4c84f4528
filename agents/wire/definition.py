"""A ranking as merge and serve know it. It travels with the partials, so merge needs no settings."""

import hashlib

import msgspec

from ...config.settings import Ranking
from ...sketches.windows import Windows


class Definition(msgspec.Struct, frozen=True):
    name: str
    source: str
    fingerprint: str  # of what the counts mean; all else here may change between restarts
    windows: Windows
    group_names: tuple[str, ...]
    k: int
    capacity: int
    grace_ms: int
    history_ms: int
    max_groups: int
    gauge_ranks: int = 0
    gauge_groups: int = 0
    gauge_items: bool = False
    alert: tuple[float, float] | None = None  # at_least and share; 0 for one that is not set


def define(name: str, ranking: Ranking, meaning: object) -> Definition:
    return Definition(
        name=name,
        source=ranking.source,
        fingerprint=hashlib.sha256(msgspec.json.encode(meaning, order="sorted")).hexdigest()[:16],
        windows=ranking.window,
        group_names=ranking.group_names,
        k=ranking.k,
        capacity=ranking.capacity,
        grace_ms=ranking.grace_ms,
        history_ms=ranking.history_ms,
        max_groups=ranking.max_groups,
        gauge_ranks=ranking.metrics.ranks,
        gauge_groups=ranking.metrics.groups,
        gauge_items=ranking.metrics.item_labels,
        alert=(ranking.alert.at_least or 0, ranking.alert.share or 0) if ranking.alert else None,
    )
