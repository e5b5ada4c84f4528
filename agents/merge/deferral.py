"""Decides when merge defers its flush.

A flush writes each changed pane whole. In a backlog that changes many, they would soon be written again, so the
partials pile up until a window closes. Results wait for at most a tenth of the age that their events have already.
"""

from ..panes.ledger import Ledger
from ..wire.messages import Message, Partial, Reset
from ..wire.packing import pack, unpack

_FEW_SKETCHES = 64
_SHARE_OF_LAG = 0.1
_LONGEST_MS = 15_000


class Deferral:
    def __init__(self, ledger: Ledger) -> None:
        self._ahead: Ledger = unpack(pack(ledger), Ledger)  # as it will be once all that waits is merged
        self.start_over()

    def start_over(self) -> None:
        """Forgets the messages that have been noted. Call it once all of them are merged."""
        self._urgent, self._sketches, self._since_ms = False, 0, 0
        self._sources: set[str] = set()

    def note(self, message: Message, now_ms: int) -> None:
        before = self._first_open_windows()
        self._ahead.note(message)
        self._urgent |= isinstance(message, Reset) or before != self._first_open_windows()
        if isinstance(message, Partial):
            self._urgent |= message.definition.alert is not None
            self._since_ms = self._since_ms if self._sketches else now_ms
            self._sketches += len(message.sketches)
            self._sources.add(message.definition.source)

    def lasts(self, now_ms: int) -> bool:
        if self._urgent or self._sketches <= _FEW_SKETCHES:
            return False
        return abs(now_ms - self._since_ms) < min(map(self._allowance_ms, self._sources))

    def _allowance_ms(self, source_name: str) -> float:
        source = self._ahead.sources.get(source_name)
        if not (source and source.behind and source.pace):
            return 0
        return min(_LONGEST_MS, _SHARE_OF_LAG * (self._ahead.clock_ms - source.pace[0]))

    def _first_open_windows(self) -> list[int]:
        return [state.first_open for state in self._ahead.rankings.values()]
