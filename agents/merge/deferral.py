"""Decides when merge defers its flush.

In a backlog that changes many panes, each flush would write them again, or log deltas as large. So the partials pile up
until a window closes. Results wait for at most a tenth of the age that their events have already.
"""

from ..panes.ledger import Ledger
from ..wire.messages import Message, Partial, Progress, Reset
from ..wire.packing import pack, unpack

_FEW_SKETCHES = 64
_SHARE_OF_LAG = 0.1
_LONGEST_MS = 15_000


class Deferral:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.start_over()

    def start_over(self) -> None:
        """Forgets the messages that have been noted. Call it once all of them are merged."""
        self._urgent, self._sketches, self._since_ms = False, 0, 0
        self._sources: set[str] = set()
        self._ahead: Ledger | None = None  # in a backlog, the ledger as it will be once all that waits is merged

    def note(self, message: Message, now_ms: int) -> None:
        if self._ahead is None and self._is_in_a_backlog(message):
            self._ahead = unpack(pack(self._ledger), Ledger)
        if self._ahead is not None:
            before = _first_open_windows(self._ahead)
            self._ahead.note(message)
            self._urgent |= before != _first_open_windows(self._ahead)
        self._urgent |= isinstance(message, Reset)
        if isinstance(message, Partial):
            self._urgent |= message.definition.alert is not None
            self._since_ms = self._since_ms if self._sketches else now_ms
            self._sketches += len(message.sketches)
            self._sources.add(message.definition.source)

    def lasts(self, now_ms: int) -> bool:
        if self._ahead is None or self._urgent or self._sketches <= _FEW_SKETCHES:
            return False
        return abs(now_ms - self._since_ms) < min(_allowance_ms(self._ahead, source) for source in self._sources)

    def _is_in_a_backlog(self, message: Message) -> bool:
        if isinstance(message, Progress):
            return any(mark.behind for mark in message.marks)
        source = isinstance(message, Partial) and self._ledger.sources.get(message.definition.source)
        return bool(source and source.behind)


def _allowance_ms(ledger: Ledger, source_name: str) -> float:
    source = ledger.sources.get(source_name)
    if not (source and source.behind and source.pace):
        return 0
    return min(_LONGEST_MS, _SHARE_OF_LAG * (ledger.clock_ms - source.pace[0]))


def _first_open_windows(ledger: Ledger) -> list[int]:
    return [state.first_open for state in ledger.rankings.values()]
