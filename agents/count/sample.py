"""A dry run of count on the newest records of a source."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..extract.rows import Rows
from ..wire.blocks import Block, Partition, Reader, read_range
from ..wire.bundles import Bundle
from .task import OUTCOMES, Counting, outcomes_of

_RECORDS = 5000
_PARTITIONS = 32


@dataclass
class Sample:
    outcomes: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(OUTCOMES, 0)))
    rows: dict[str, list[Rows]] = field(default_factory=dict)  # by ranking
    rejects: Counter[tuple[str | None, str]] = field(default_factory=Counter)  # by ranking and reason
    examples: dict[tuple[str | None, str], tuple[Partition, int]] = field(default_factory=dict)  # with the offset
    records_per_ms: float = 0
    value_bytes: int = 0

    def add(self, counting: Counting, block: Block, now_ms: int) -> None:
        extraction = counting.extract(Bundle([block]), now_ms)
        self.outcomes.update(outcomes_of(len(block), extraction))
        self.value_bytes += len(block.values.column.packed())
        for name, rows in extraction.rows.items():
            self.rows.setdefault(name, []).append(rows)
        for rejects in extraction.rejects:
            self.rejects[rejects.ranking, rejects.reason] += len(rejects.records)
            self.examples[rejects.ranking, rejects.reason] = (block.partition, int(block.offsets[rejects.records[0]]))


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
            sample.records_per_ms += len(times_ms) / (int(np.ptp(times_ms)) or 1000) * len(filled) / len(chosen)
    return sample
