"""This is the decoder for lines of text. Their fields are the named groups of a regular expression."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ...config.patterns import group_names
from ...sketches.native.ascii import CR, LF
from ...sketches.native.column import Bytes, Column, Ints
from ...sketches.native.compiler import BYTES, INTS, kernel
from .arrow import as_mask, as_strings, pc
from .events import Events, Values
from .paths import EACH, Part, gathered, one_each
from .reject_reasons import DECODED, NO_MATCH, events_of, reason_for_size
from .text_bytes import as_text


class TextDecoder:
    """A text decoder matches each record against one pattern. It uses Arrow's RE2, which takes linear time."""

    def __init__(self, pattern: str, paths: Sequence[str]) -> None:
        self._groups = {path: path.removesuffix(EACH) for path in paths}
        self._pattern = _capturing_only(pattern, self._groups.values())

    def decode(self, values: Column) -> Events:
        stops, reasons = _line_ends(values.data, values.offsets)
        lines = as_text(values, values.offsets[:-1], stops)
        matches = pc.extract_regex_span(as_strings(lines), self._pattern)
        reasons[(reasons == DECODED) & as_mask(matches.is_null())] = NO_MATCH
        records = np.flatnonzero(reasons == DECODED)
        matches, starts = matches.take(records), lines.offsets[records]
        return events_of({path: self._values(path, lines, starts, matches) for path in self._groups}, reasons)

    def _values(self, path: str, lines: Column, line_starts: Ints, matches: Any) -> Values:
        """Cuts one group out of the lines. It is null where it took no part in the match."""
        if self._groups[path] not in matches.type.names:
            return gathered(path, [], len(matches))
        group = matches.field(self._groups[path])
        events = np.flatnonzero(as_mask(group.is_valid()))
        starts_in_line, sizes = group.flatten().to_numpy().reshape(-1, 2).T
        starts = line_starts[events] + starts_in_line
        return gathered(path, [Part(one_each(path, as_text(lines, starts, starts + sizes)), events)], len(matches))


def _capturing_only(pattern: str, names: Collection[str]) -> str:
    """Makes the pattern capture only the groups of these names, because RE2 can be much faster with few."""
    for name in set(group_names(pattern)).difference(names):
        plain, count = re.subn(rf"\(\?P?<{name}>", "(?:", pattern)
        pattern = plain if count == 1 else pattern  # with more, one is quoted text that only looks like a group
    return pattern


@kernel(BYTES, INTS)
def _line_ends(data: Bytes, offsets: Ints) -> tuple[Ints, Bytes]:
    """Where each record stops without its line end, and its reject reason. A rejected record is cut to nothing."""
    stops = np.empty(len(offsets) - 1, np.int64)
    reasons = np.empty(len(stops), np.uint8)
    for row in range(len(stops)):
        start, stop = offsets[row], offsets[row + 1]
        for line_end in (LF, CR):
            if start < stop and data[stop - 1] == line_end:
                stop -= 1
        reasons[row] = reason_for_size(stop - start)
        stops[row] = stop if reasons[row] == DECODED else start
    return stops, reasons
