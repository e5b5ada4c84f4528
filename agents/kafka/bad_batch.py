"""Finds the offsets of a batch that librdkafka can't read. Its error tells only where the batch starts."""

from typing import Any

from .read_failures import SAME_DAMAGE_FETCHES


class BadBatch:
    """The reader fetches from `probe` and shows us the first message, until `is_gone` or there are `offsets`.

    The first probes fetch the batch again, which cures a fault in transit. The later ones search for its end: a fetch
    from any offset within the batch brings the same error. Their steps double, and then halve.
    """

    def __init__(self, event: Any, offset: int, end_offset: int, *, is_stored: bool) -> None:
        """`offset` is where reading stands, and `end_offset` the partition's high watermark."""
        self.code: int = event.error().code()
        self.is_gone = False
        self._error = _identity(event)
        self._sightings = SAME_DAMAGE_FETCHES if is_stored else 1
        self._offset = offset
        self._first = self._inside = max(offset, event.offset() or 0)
        self._outside = max(end_offset, self._first + 1)

    @property
    def probe(self) -> int:
        if not self._is_stored:
            return self._offset
        return min(self._inside + 1 + self._inside - self._first, (self._inside + self._outside) // 2)

    @property
    def offsets(self) -> range | None:
        return range(self._first, self._outside) if self._is_stored and self._inside + 1 == self._outside else None

    @property
    def _is_stored(self) -> bool:
        return self._sightings >= SAME_DAMAGE_FETCHES

    def note(self, message: Any) -> None:
        is_same = message.error() is not None and _identity(message) == self._error
        if not self._is_stored:
            self._sightings += 1
            self.is_gone = not is_same
        elif is_same:
            self._inside = self.probe
        else:
            self._outside = self.probe


def _identity(event: Any) -> tuple[int, str]:
    """The text holds the checksum of what arrived, so it differs if other bytes are damaged."""
    return event.offset(), event.error().str()
