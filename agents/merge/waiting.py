"""The messages that one merge partition has read and not yet merged, in their order."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple

from ..wire.messages import Delivery, Message, Reset
from ..wire.packing import unpack


class _Entry(NamedTuple):
    first_offset: int
    last_offset: int
    size: int
    reset: Reset | None


class Waiting:
    """A queue of messages in a scratch file, which starts afresh each time that the last one is taken."""

    def __init__(self, new_file: Callable[[], IO[bytes]]) -> None:
        self._new_file, self._file = new_file, new_file()
        self._entries: deque[_Entry] = deque()
        self._start = self._end = 0
        self._first: Delivery | None = None

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def size_bytes(self) -> int:
        return self._end - self._start

    @property
    def next_reset(self) -> Reset | None:
        """The next message if it is a reset, or else None."""
        return self._entries[0].reset if self._entries else None

    def resume_offset(self, next_offset: int) -> int:
        """Where reading would have to start again so as to lose nothing."""
        return min([next_offset, *(entry.first_offset for entry in self._entries)])

    def add(self, delivery: Delivery) -> None:
        self._file.seek(self._end)
        self._end += self._file.write(delivery.packed)
        reset = delivery.message if isinstance(delivery.message, Reset) else None
        self._entries.append(_Entry(delivery.first_offset, delivery.last_offset, len(delivery.packed), reset))

    def first(self) -> Delivery:
        if self._first is None:
            entry = self._entries[0]
            self._file.seek(self._start)
            packed = self._file.read(entry.size)
            self._first = Delivery(entry.first_offset, entry.last_offset, packed, unpack(packed, Message))
        return self._first

    def drop_first(self) -> None:
        self._start, self._first = self._start + self._entries.popleft().size, None
        if not self._entries:
            self.close()
            self._file, self._start, self._end = self._new_file(), 0, 0

    def close(self) -> None:
        with suppress(OSError):  # of writing what nobody will read, to a full disk
            self._file.close()
