"""What can be asked of ranges of panes, and the part of each answer that follows from the panes alone."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...sketches.items.codec import decode, decode_all
from ...sketches.native.column import Column, Floats, Ints
from ...sketches.space_saving.bulk import bound_runs, held_items, merge_runs, rank_runs
from ...sketches.space_saving.ranked import Number, plain, tidy
from ...sketches.windows import Windows, iso_time
from .spans import OVERFLOW_ITEM, Spans, span_sizes


class Findings(NamedTuple):
    fields: dict[str, Any]
    totals: list[Number]  # of each range
    has_panes: bool


@dataclass(frozen=True, slots=True)
class Top:
    """The top k items of a range."""

    k: int

    def answer(self, spans: Spans, panes: range) -> Findings:
        sketches = spans.sketches(panes)
        (top,) = rank_runs([sketches], spans.capacity, self.k)
        fields = {"part": 1, "parts": 1, "unlisted_max": top.unlisted_max, "items": top.entries}
        return Findings(fields, [top.total], bool(sketches))


@dataclass(frozen=True, slots=True)
class Groups:
    """The k heaviest groups of a range."""

    k: int

    def answer(self, spans: Spans, panes: range) -> Findings:
        top = Top(self.k).answer(spans, panes)
        names, groups = spans.definition.group_names, []
        for entry in map(msgspec.structs.asdict, top.fields["items"]):
            values = entry.pop("item")
            group = {OVERFLOW_ITEM: True} if values == OVERFLOW_ITEM else dict(zip(names, values, strict=True))
            groups.append({"group": group} | entry)
        return top._replace(fields={"unlisted_max": top.fields["unlisted_max"], "groups": groups})


@dataclass(frozen=True, slots=True)
class Bounds:
    """The bounds of one item, in all and step by step.

    What a user typed can have several `meanings`, such as 200 and "200". The first that the range is known to hold is
    chosen. If it holds none, the bounds are true for each.
    """

    meanings: tuple[bytes, ...]
    most_steps: int

    def answer(self, spans: Spans, panes: range) -> Findings:
        windows, items = spans.definition.windows, Column.of(self.meanings)
        edges = _step_edges(windows, panes, self.most_steps)
        lowers, uppers = np.zeros((2, len(edges) - 1, len(items)))
        totals, has_panes = np.zeros(len(edges) - 1), False
        for step, (start, stop) in enumerate(pairwise(edges)):
            if sketches := spans.sketches(range(start, stop)):
                merged, has_panes = [merge_runs([sketches], spans.capacity)], True
                (lowers[step],), (uppers[step],) = bound_runs(merged, spans.capacity, items)
                totals[step] = rank_runs(merged, spans.capacity, 0)[0].total
        held = lowers.any(axis=0)
        chosen = int(held.argmax())
        columns = np.array([lowers[:, chosen], uppers[:, chosen] if held.any() else uppers.max(axis=1), totals])
        lower, upper, total = plain(tidy(columns.sum(axis=1), columns.sum(axis=1)))
        times = [] if windows.endless else [iso_time(windows.pane_start_ms(pane)) for pane in edges]
        steps = [
            dict(zip(("start", "end", "lower", "upper", "total"), (*ends, *numbers), strict=True))
            for ends, *numbers in zip(pairwise(times), *map(plain, columns), strict=False)
        ]
        fields = {"item": decode(self.meanings[chosen]), "lower": lower, "upper": upper, "steps": steps}
        return Findings(fields, [total], has_panes)


@dataclass(frozen=True, slots=True)
class Movers:
    """The items that rose and fell most against a baseline.

    Every item with a counter in either range is a candidate. The other range bounds it, listed there or not.
    """

    k: int

    def answer(self, spans: Spans, panes: range, baseline: range) -> Findings:
        sides, capacity = [spans.sketches(panes), spans.sketches(baseline)], spans.capacity
        merged = merge_runs(sides, capacity)
        items = Column.of(sorted({item for sketch in merged for item in held_items(sketch, capacity).to_list()}))
        runs = [[sketch] for sketch in merged]
        (lower, was_lower), (upper, was_upper) = bound_runs(runs, capacity, items)
        scale = np.maximum(upper, was_upper)
        least, most = tidy(lower - was_upper, scale), tidy(upper - was_lower, scale)
        columns = {"change_lower": least, "change_upper": most, "lower": lower, "upper": upper}
        columns |= {"baseline_lower": was_lower, "baseline_upper": was_upper}

        def listed(rows: Ints) -> list[dict[str, Any]]:
            numbers = zip(*(plain(column[rows]) for column in columns.values()), strict=True)
            return [
                {"item": item, "certain": row[0] > 0 or row[1] < 0} | dict(zip(columns, row, strict=True))
                for item, row in zip(decode_all(items.take(rows)), numbers, strict=True)
            ]

        fields = {"rising": listed(self._rising(least, most)), "falling": listed(self._rising(-most, -least))}
        return Findings(fields, [side.total for side in rank_runs(runs, capacity, 0)], any(sides))

    def _rising(self, least: Floats, most: Floats) -> Ints:
        """The rows whose interval lies more above 0 than below, surest rise first."""
        order = np.lexsort((-most, -least))
        return order[(least + most)[order] > 0][: self.k]


Question = Top | Groups | Bounds | Movers


def _step_edges(windows: Windows, panes: range, most_steps: int) -> list[int]:
    """Cuts a range into steps. They are whole spans, which are cached, if that leaves a third of `most_steps`."""
    if not panes:
        return [panes.start]
    needed = -(-len(panes) // most_steps)
    unit = next(size for size in span_sizes(windows) if size <= 3 * needed)
    origin = panes.start // unit * unit
    step = -(-(panes.stop - origin) // (most_steps * unit)) * unit
    return [panes.start, *range(origin + step, panes.stop, step), panes.stop]
