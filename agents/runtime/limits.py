"""How much an agent may write: in one record, which the brokers decide, and in one flush, which it learns."""

from dataclasses import dataclass

from ..wire.records import MAX_VALUE_BYTES

_FIRST_FLUSH_BYTES, _LEAST_FLUSH_BYTES, _MOST_FLUSH_BYTES = 4 * 2**20, 32 * 2**10, 32 * 2**20
# A transaction times out after 15 s, so a flush that takes a third of that is a warning.
_QUICK_MS, _AIMED_MS, _SLOW_MS = 1500, 3000, 5000


@dataclass
class WriteLimits:
    """The limits of one session. Under a quota or on a slow link, flushes shrink until they commit in time."""

    value_bytes: int = MAX_VALUE_BYTES
    flush_bytes: int = _FIRST_FLUSH_BYTES

    @property
    def is_tight(self) -> bool:
        """Whether flushes have had to shrink."""
        return self.flush_bytes < _FIRST_FLUSH_BYTES

    def note_flush(self, sent_bytes: int, took_ms: int, *, was_urgent: bool) -> None:
        """Adapts to a flush, committed or not. Only one that used all of its limit shows that more would work."""
        if took_ms > _SLOW_MS:
            self.flush_bytes = max(_LEAST_FLUSH_BYTES, min(self.flush_bytes, sent_bytes) * _AIMED_MS // took_ms)
        elif took_ms < _QUICK_MS and was_urgent:
            self.flush_bytes = min(_MOST_FLUSH_BYTES, self.flush_bytes * 3 // 2)
