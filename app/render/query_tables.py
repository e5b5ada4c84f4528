"""The API's answers as tables in a terminal."""

import json
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from ...config.printable import printable
from .tables import SnapshotTable, item_text, title_of


def answer_table(endpoint: str, body: bytes) -> RenderableType:
    fields = json.loads(body)
    answer: Any = SimpleNamespace(**{"part": 1, "parts": 1} | fields)  # the Snapshot type would load Numba
    if endpoint == "top":
        answer.items = [SimpleNamespace(**entry) for entry in answer.items]
        parts = [SnapshotTable(answer)]
    else:
        parts = [Text(title_of(answer), "bold"), *(_movers(answer) if endpoint == "movers" else _item(answer))]
    return Group(*parts, _note(f"as of: {answer.as_of or 'unknown'}, watermark: {answer.watermark or 'none yet'}"))


def _movers(answer: Any) -> Iterator[RenderableType]:
    baseline = answer.baseline
    lacking = "  incomplete" if baseline["incomplete"] else ""
    yield _note(f"against {baseline['start']} to {baseline['end']}  total {baseline['total']:,}{lacking}")
    for direction in ("rising", "falling"):
        rows = [
            (
                item_text(mover["item"]),
                _interval(mover["change_lower"], mover["change_upper"], "+,"),
                _interval(mover["baseline_lower"], mover["baseline_upper"]),
                _interval(mover["lower"], mover["upper"]),
                "yes" if mover["certain"] else "no",
            )
            for mover in getattr(answer, direction)
        ]
        yield _table([direction, "change", "before", "now", "certain"], rows) if rows else _note(f"none {direction}")


def _item(answer: Any) -> Iterator[RenderableType]:
    yield Text(f"{item_text(answer.item)}: {_interval(answer.lower, answer.upper)}")
    steps = [step for step in answer.steps if step["total"]]
    rows = [(printable(step["start"]), _interval(step["lower"], step["upper"]), f"{step['total']:,}") for step in steps]
    if rows:
        yield _table(["from", "count", "of total"], rows)


def _interval(lower: float, upper: float, form: str = ",") -> str:
    return f"{lower:{form}}" if lower == upper else f"{lower:{form}} to {upper:{form}}"


def _table(headings: list[str], rows: list[Any]) -> Table:
    numbers = (Column(heading, justify="right", no_wrap=True) for heading in headings[1:])
    table = Table(Column(headings[0], overflow="fold"), *numbers, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _note(text: str) -> Text:
    return Text(printable(text), "dim")
