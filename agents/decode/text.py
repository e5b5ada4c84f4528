"""Lines of text to fields: the named groups of a regular expression, matched by RE2 in linear time."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...config.patterns import COMBINED, USUAL_COMBINED, group_names
from ...sketches.native.column import Bytes, Column, Ints
from ...sketches.native.compiler import BYTES, INTS, kernel
from .events import Events, Values
from .paths import gathered, one_each
from .reject_reasons import DECODED, NO_MATCH, events_of, verdict_on_size
from .text_bytes import as_text


class TextDecoder:
    def __init__(self, pattern: str, paths: Sequence[str]) -> None:
        self._groups = {path: path.removesuffix("[]") for path in paths}
        patterns = [USUAL_COMBINED, COMBINED] if pattern == COMBINED else [pattern]
        self._patterns = [_capturing_only(each, self._groups.values()) for each in patterns]

    def decode(self, values: Column) -> Events:
        stops, verdicts = _line_ends(values.data, values.offsets)
        lines = as_text(values, values.offsets[:-1], stops)
        matches = _matches(lines.to_arrow().view(pa.large_string()), *self._patterns)
        verdicts[(verdicts == DECODED) & matches.is_null().to_numpy(zero_copy_only=False)] = NO_MATCH
        records = np.flatnonzero(verdicts == DECODED)
        matches, starts = matches.take(records), lines.offsets[records]
        return events_of({path: self._values(path, lines, starts, matches) for path in self._groups}, verdicts)

    def _values(self, path: str, lines: Column, line_starts: Ints, matches: Any) -> Values:
        if self._groups[path] not in matches.type.names:
            return gathered(path, [], len(matches))
        group = matches.field(self._groups[path])
        events = np.flatnonzero(group.is_valid().to_numpy(zero_copy_only=False))
        spans = group.flatten().to_numpy()
        starts = line_starts[events] + spans[::2]
        items = as_text(lines, starts, starts + spans[1::2])
        return gathered(path, [(one_each(path, items), events)], len(matches))


def _matches(lines: Any, pattern: str, *others: str) -> Any:
    """For each line, the spans of the groups in the first pattern that matches."""
    matches = pc.extract_regex_span(lines, pattern)  # pyright: ignore
    if not others or not matches.null_count:
        return matches
    order, left = np.arange(len(lines)), np.flatnonzero(matches.is_null().to_numpy(zero_copy_only=False))
    order[left] = len(lines) + np.arange(len(left))
    return pa.concat_arrays([matches, _matches(lines.take(left), *others)]).take(order)


def _capturing_only(pattern: str, names: Collection[str]) -> str:
    """RE2 can be much faster with few groups."""
    for name in set(group_names(pattern)).difference(names):
        plain, places = re.subn(rf"\(\?P?<{name}>", "(?:", pattern)
        pattern = plain if places == 1 else pattern  # else one of them is quoted
    return pattern


@kernel(BYTES, INTS)
def _line_ends(data: Bytes, offsets: Ints) -> tuple[Ints, Bytes]:
    """Where each record stops without its line end, and a verdict on its size. A refused record is cut to nothing."""
    stops = np.empty(len(offsets) - 1, np.int64)
    verdicts = np.empty(len(stops), np.uint8)
    for row in range(len(stops)):
        start, stop = offsets[row], offsets[row + 1]
        for line_end in (0x0A, 0x0D):
            if start < stop and data[stop - 1] == line_end:
                stop -= 1
        verdicts[row] = verdict_on_size(stop - start)
        stops[row] = stop if verdicts[row] == DECODED else start
    return stops, verdicts
