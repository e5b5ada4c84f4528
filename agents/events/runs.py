"""Decoding many records in one library call, without letting a bad one cost its neighbours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...sketches.column import Bytes, Column
from .verdicts import DECODED

_RECORDS_PER_RUN = 128  # enough to hide the cost of a call, and few enough that a bad record repeats little work


@dataclass(frozen=True, slots=True)
class RunParser:
    """Records must be in a form where none can give less than one object, or reach into the next."""

    many: Callable[[memoryview], Sequence[Any]]  # fails as a whole
    one: Callable[[bytes], Any]
    verdicts: Mapping[type[Exception], int]  # by the exact type of what these raise

    def parse(self, records: Column, verdicts: Bytes) -> list[Any]:
        """An object for each good record. `records` are those with the verdict DECODED, which bad ones lose."""
        data, errors = records.data.data, tuple(self.verdicts)
        objects: list[Any] = []
        refused: dict[int, int] = {}
        firsts = [*range(0, len(records), _RECORDS_PER_RUN), len(records)]
        starts = records.offsets[firsts].tolist()
        for first, end, start, stop in zip(firsts, firsts[1:], starts, starts[1:], strict=False):
            try:
                run = self.many(data[start:stop])
            except errors:
                run = ()
            if len(run) == end - first:
                objects += run
                continue
            one = self.one
            for row, record in enumerate(records.slice(first, end).to_list(), first):
                try:
                    objects.append(one(record))
                except errors as error:
                    refused[row] = self.verdicts[type(error)]
        if refused:
            verdicts[np.flatnonzero(verdicts == DECODED)[list(refused)]] = list(refused.values())
        return objects
