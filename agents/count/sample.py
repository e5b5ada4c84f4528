"""A dry run of count on the newest records of a source."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..extract.rows import Rows
from ..wire.blocks import Block, Partition, Reader, read_range
from ..wire.definition import Definition
from .task import OUTCOMES, Counting, outcomes_of

_RECORDS = 5000
_PARTITIONS = 32
_COUNTER_BYTES = 7  # beside the item
_FILTER_BYTES = 16  # for each unit of capacity
_PANE_BYTES = 100  # beside the counters and the group


@dataclass
class Sample:
    outcomes: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(OUTCOMES, 0)))
    rows: dict[str, list[Rows]] = field(default_factory=dict)  # by ranking
    rejects: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # by ranking and reason
    examples: dict[tuple[str | None, str], tuple[Partition, int]] = field(default_factory=dict)  # with the offset
    records_per_ms: float = 0

    def add(self, counting: Counting, block: Block, now_ms: int) -> None:
        extraction = counting.extract(block, now_ms)
        self.outcomes.update(outcomes_of(block, extraction))
        for name, rows in extraction.rows.items():
            self.rows.setdefault(name, []).append(rows)
        for rejects in extraction.rejects:
            self.rejects[rejects.ranking, rejects.reason] += len(rejects.records)
            self.examples[rejects.ranking, rejects.reason] = (block.partition, int(block.offsets[rejects.records[0]]))

    def storage_bytes(self, definition: Definition) -> int | None:
        """Roughly what a full history of panes takes if the sample's rate holds."""
        parts = [rows for rows in self.rows.get(definition.name, []) if len(rows.items)]
        if not parts:
            return None
        count = sum(len(rows.items) for rows in parts)
        item_bytes = sum(len(rows.items.packed()) for rows in parts) / count
        groups = len({group for rows in parts if rows.groups is not None for group in rows.groups.to_list()}) or 1
        pane_ms = definition.windows.pane_ms or definition.history_ms
        rows_per_sketch = self.records_per_ms * pane_ms * count / self.outcomes.total() / groups
        if 10 * (distinct := len({item for rows in parts for item in rows.items.to_list()})) < count:
            rows_per_sketch = min(rows_per_sketch, distinct)  # the sample has seen about all items
        sketch_bytes = _PANE_BYTES + min(rows_per_sketch, definition.capacity) * (item_bytes + _COUNTER_BYTES)
        sketch_bytes += _FILTER_BYTES * definition.capacity if rows_per_sketch > definition.capacity else 0
        return int(sketch_bytes * groups * max(1, definition.history_ms // pane_ms))


def take_sample(counting: Counting, reader: Reader, logs: Mapping[Partition, range], now_ms: int) -> Sample:
    filled = [partition for partition, log in logs.items() if log]
    chosen = filled[:: -(-len(filled) // _PARTITIONS)] if filled else []
    sample = Sample()
    for partition in chosen:
        blocks = [
            block for block in read_range(reader, partition, logs[partition][-_RECORDS // len(chosen) :]) if len(block)
        ]
        for block in blocks:
            sample.add(counting, block, now_ms)
        if blocks:
            times_ms = np.concatenate([block.timestamps_ms for block in blocks])
            sample.records_per_ms += len(times_ms) / max(1000, int(np.ptp(times_ms))) * len(filled) / len(chosen)
    return sample
