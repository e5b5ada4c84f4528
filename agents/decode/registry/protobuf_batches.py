"""Parsing many Protobuf records in one library call, without letting a bad one cost its neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from ....sketches.native.column import Bytes, Column
from ..reject_reasons import DECODED, MALFORMED_PROTOBUF

_RECORDS_PER_RUN = 128  # enough to hide the cost of a call, and few enough that a bad record repeats little work


def parse_in_runs(parse: Callable[[Any], Any], records: Column) -> tuple[list[Any], Bytes]:
    """A message for each good record, and a verdict on each record.

    Each record is one element of the repeated field `records` of what `parse` gives, so none can reach into the next.
    """
    data, verdicts = records.data.data, np.full(len(records), DECODED, np.uint8)
    messages: list[Any] = []
    firsts = [*range(0, len(records), _RECORDS_PER_RUN), len(records)]
    starts = records.offsets[firsts].tolist()
    for first, end, start, stop in zip(firsts, firsts[1:], starts, starts[1:], strict=False):
        try:
            run = parse(data[start:stop]).records[:]
        except DecodeError:
            run = ()
        if len(run) == end - first:
            messages += run
            continue
        for row, record in enumerate(records.slice(first, end).to_list(), first):
            try:
                messages.append(parse(record).records[0])
            except DecodeError:
                verdicts[row] = MALFORMED_PROTOBUF
    return messages, verdicts
