"""Snapshots as tables in a terminal. Nothing that an item holds can move the cursor or pass for another item."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from ...config.printable import printable

if TYPE_CHECKING:  # these load Numba, which a command that only prints has no need of
    from ...agents.wire.snapshots import Snapshot
    from ...sketches.space_saving.ranked import Entry

_LOOKS_LIKE_JSON = re.compile(r'(null|true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|["\[].*|)', re.DOTALL)
_MIN_BAR_CELLS, _MAX_BAR_CELLS, _MIN_ITEM_CELLS = 8, 30, 8
_PIPE_CELLS = 1_000_000
_DIM, _CERTAIN, _UNCERTAIN = Style(dim=True), Style(color="cyan"), Style(color="yellow")


def item_text(item: Any) -> str:
    """An item as it is shown: plain text as it is, and as JSON whatever else it is or could be taken for."""
    if isinstance(item, str) and item.isprintable() and item == item.strip() and not _LOOKS_LIKE_JSON.fullmatch(item):
        return item
    return printable(json.dumps(item, ensure_ascii=False), quote=json.dumps)


def stdout_console() -> Console:
    """A console on stdout. In a pipe it has no right margin, so that each item stays on one line for `grep`."""
    return Console(width=None if sys.stdout.isatty() else _PIPE_CELLS, highlight=False, markup=False, emoji=False)


@dataclass(frozen=True, slots=True)
class SnapshotTable:
    """A snapshot as a table that fits any width by folding long items. rich's own Table is too slow for thousands."""

    snapshot: "Snapshot"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(_encodable(title_of(self.snapshot), options), Style(bold=True), overflow="fold")
        entries = self.snapshot.items
        if not entries:
            yield Text("no items", _DIM)
            return
        yield from _rows(entries, options)
        if any(entry.error or not entry.guaranteed for entry in entries):
            _, error, mark = _symbols(options)
            legend = f"{error} error: the count may be too high by this much; {mark} surely belongs in this list"
            yield Text(legend, _DIM, overflow="fold")


def title_of(snapshot: "Snapshot") -> str:
    group = (
        "all other groups" if name == "$overflow" else f"{name}={item_text(value)}"
        for name, value in snapshot.group.items()
    )
    parts = [snapshot.ranking, *group, f"{snapshot.start} to {snapshot.end}" if snapshot.start else "all time"]
    parts += [snapshot.status, f"total {snapshot.total:,}"]
    parts += [f"part {snapshot.part} of {snapshot.parts}"] if snapshot.parts > 1 else []
    parts += ["incomplete"] if snapshot.incomplete else []
    return "  ".join(map(printable, parts))


def _rows(entries: list["Entry"], options: ConsoleOptions) -> Iterator[Segment]:
    """The heading and a line for each entry: rank, item, bar, count and error. Items get room before bars do."""
    certain, uncertain, mark = _symbols(options)
    ranks = _aligned("#", [str(rank) for rank in range(1, len(entries) + 1)])
    counts = _aligned("count", [f"{entry.count:,}" for entry in entries])
    errors = _aligned("error", [f"{entry.error:,}" for entry in entries])
    items = ["item", *(_encodable(item_text(entry.item), options) for entry in entries)]

    room = options.max_width - len(f"{ranks[0]}      {counts[0]}  {errors[0]} {mark}")
    widest = max(map(cell_len, items))
    item_cells = min(widest, max(room - _MIN_BAR_CELLS, _MIN_ITEM_CELLS))
    bar_cells = max(0, min(room - item_cells, _MAX_BAR_CELLS))
    scale = bar_cells / (max(entry.count for entry in entries) or 1)

    for entry, rank, item, count, error in zip([None, *entries], ranks, items, counts, errors, strict=True):
        first, *rest = chop_cells(item, item_cells) if cell_len(item) > item_cells else [item]
        lower, upper = (round(entry.lower * scale), round(entry.count * scale)) if entry else (0, 0)
        style = None if entry else _DIM
        yield Segment(f"{rank}  {set_cell_size(first, item_cells)}  ", style)
        yield Segment(certain * lower, _CERTAIN)
        yield Segment(uncertain * (upper - lower), _UNCERTAIN)
        yield Segment(" " * (bar_cells - upper) + f"  {count}  {error}", style)
        yield Segment(f" {mark}\n" if entry and entry.guaranteed else "\n")
        yield from (Segment(f"{'':{len(rank)}}  {line}\n") for line in rest)


def _aligned(heading: str, cells: list[str]) -> list[str]:
    width = max(map(len, [heading, *cells]))
    return [cell.rjust(width) for cell in [heading, *cells]]


def _symbols(options: ConsoleOptions) -> tuple[str, str, str]:
    """A bar's certain part, its error, and the mark of a guaranteed item."""
    return ("#", "-", "*") if options.ascii_only else ("█", "░", "✓")


def _encodable(text: str, options: ConsoleOptions) -> str:
    return text.encode(options.encoding, "backslashreplace").decode(options.encoding)
