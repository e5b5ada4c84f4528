"""Each ranking's newest window as a table that keeps itself up to date."""

import heapq
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

import msgspec
from rich.console import Group, RenderableType
from rich.live import Live
from rich.segment import Segments
from rich.text import Text

from ...agents.wire.snapshots import Snapshot, read_snapshot
from ...config.printable import printable
from .subscription import start_of
from .tables import SnapshotTable, stdout_console

_GROUPS_SHOWN = 2
_ROWS_SHOWN = 20
_REDRAW_S = 0.25
_REPRINT_S = 2  # into a pipe, where old tables stay


class LiveTables:
    """The display of `tail` and `demo`. It redraws in place on a terminal, and prints again and again into a pipe."""

    def __init__(self, heading: str) -> None:
        self._heading = heading
        self._console = stdout_console()
        self._live = Live(console=self._console, auto_refresh=False, vertical_overflow="crop")
        self._newest: dict[str, dict[bytes, Snapshot]] = {}  # by ranking and group, all of one window
        self._shown_s, self._changed = 0.0, False

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def set_heading(self, heading: str) -> None:
        self._heading, self._changed, self._shown_s = heading, True, 0.0

    def show(self, values: Iterable[bytes]) -> None:
        """Takes new snapshots as JSON, and redraws if something has changed and the last drawing is old enough."""
        for value in values:
            self._note(read_snapshot(value))
        if self._changed and time.monotonic() > self._shown_s + (_REDRAW_S if self._live.is_started else _REPRINT_S):
            self._shown_s, self._changed = time.monotonic(), False
            if self._live.is_started:
                self._live.update(self._render(), refresh=True)
            else:
                self._console.print(self._render())

    def _note(self, snapshot: Snapshot) -> None:
        """Keeps a snapshot if it is of the ranking's newest window. A newer window replaces all groups."""
        groups = self._newest.get(snapshot.ranking, {})
        start = start_of(snapshot)
        shown_start = start_of(next(iter(groups.values()))) if groups else start
        if snapshot.part > 1 or start < shown_start:
            return
        groups = self._newest[snapshot.ranking] = groups if start == shown_start else {}
        groups[msgspec.json.encode(snapshot.group)] = snapshot
        self._changed = True

    def _render(self) -> RenderableType:
        parts: list[RenderableType] = [Text(self._heading, style="bold")]
        for _, groups in sorted(self._newest.items()):
            for snapshot in heapq.nlargest(_GROUPS_SHOWN, groups.values(), key=lambda each: each.total):
                parts += ["", self._table(snapshot)]
            if len(groups) > _GROUPS_SHOWN:
                parts.append(Text(f"and {len(groups) - _GROUPS_SHOWN:,} smaller groups", style="dim"))
        return Group(*parts) if self._newest else Group(*parts, "Waiting for the first snapshot")

    def _table(self, snapshot: Snapshot) -> RenderableType:
        """Renders one table now and not lazily, so that a record with impossible figures spoils only its own."""
        entries = snapshot.items[:_ROWS_SHOWN]
        if all(0 <= entry.lower <= entry.count for entry in entries):
            with suppress(ArithmeticError, RecursionError, ValueError):
                return Segments(self._console.render(SnapshotTable(msgspec.structs.replace(snapshot, items=entries))))
        return Text(f"{printable(snapshot.ranking)}: the newest snapshot can't be shown", style="dim")
