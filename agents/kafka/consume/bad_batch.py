"""The search for the end of a batch that librdkafka can't read, whose error tells only where the batch starts."""

from typing import Any

from ..read_rules import SAME_DAMAGE_FETCHES


class BadBatchSearch:
    """A search by trial fetches. The reader fetches from `probe` and gives `note` the first message that arrives.

    The first probes fetch the batch again, which cures a fault in transit, and then `was_transient` is set. The later
    ones look for its end, as a fetch from any offset within it brings the same error. Their steps double and then
    halve, until `offsets` is known.
    """

    def __init__(self, event: Any, offset: int, end_offset: int, *, is_in_log: bool) -> None:
        """`offset` is where reading stands. `is_in_log` says that a fault in transit is ruled out already."""
        self.code: int = event.error().code()
        self.was_transient = False
        self._error = _identity(event)
        self._sightings = SAME_DAMAGE_FETCHES if is_in_log else 1
        self._offset = offset
        self._first = self._inside = max(offset, event.offset() or 0)  # the last offset known to be in the batch
        self._outside = max(end_offset, self._first + 1)  # the first offset known to be beyond it

    @property
    def probe(self) -> int:
        if not self._is_in_log:
            return self._offset
        return min(self._inside + 1 + self._inside - self._first, (self._inside + self._outside) // 2)

    @property
    def offsets(self) -> range | None:
        return range(self._first, self._outside) if self._is_in_log and self._inside + 1 == self._outside else None

    @property
    def _is_in_log(self) -> bool:
        return self._sightings >= SAME_DAMAGE_FETCHES

    def note(self, message: Any) -> None:
        is_same = message.error() is not None and _identity(message) == self._error
        if not self._is_in_log:
            self._sightings += 1
            self.was_transient = not is_same
        elif is_same:
            self._inside = self.probe
        else:
            self._outside = self.probe


def _identity(event: Any) -> tuple[int, str]:
    """What tells one damage from another. The error's text holds the checksum of the bytes that arrived."""
    return event.offset(), event.error().str()
