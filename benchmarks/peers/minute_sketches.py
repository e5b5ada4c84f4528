"""What the Quix Streams and Faust jobs count with: a DataSketches sketch per open minute, in memory.

Keeping it in their state stores would cost them a serialization per event or per commit, which they are spared.
"""

from collections import defaultdict
from typing import Any

from datasketches import frequent_items_error_type, frequent_strings_sketch  # pyright: ignore[reportMissingImports]


class MinuteSketches:
    def __init__(self, partitions: int) -> None:
        self._sketches: dict[int, Any] = defaultdict(lambda: frequent_strings_sketch(12))
        self._newest_ms = [0] * partitions

    def add(self, partition: int, time_ms: int, url: str) -> list[dict[str, Any]]:
        """Returns the top 100 of each minute that every partition has now passed."""
        start_ms = time_ms - time_ms % 60_000
        self._sketches[start_ms].update(url)
        if start_ms <= self._newest_ms[partition]:
            return []
        self._newest_ms[partition] = start_ms
        closed = [start_ms for start_ms in self._sketches if start_ms < min(self._newest_ms)]
        return [row for start_ms in closed for row in self._close(start_ms)]

    def _close(self, start_ms: int) -> list[dict[str, Any]]:
        sketch = self._sketches.pop(start_ms)
        return [
            {"start_ms": start_ms, "total": sketch.total_weight, "item": url, "lower": lower, "count": upper}
            for url, _, lower, upper in sketch.get_frequent_items(frequent_items_error_type.NO_FALSE_NEGATIVES)[:100]
        ]
