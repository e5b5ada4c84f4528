"""The messages that one merge partition has read and not yet merged, in their order."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple

from ..wire.messages import Delivery, Message, Reset
from ..wire.packing import unpack

_IN_MEMORY_BYTES = 2**20


class _OnDisk(NamedTuple):
    first_offset: int
    last_offset: int
    size: int


class Waiting:
    """A queue of messages. The first megabyte stays in memory, and the rest goes to a scratch file."""

    def __init__(self, new_file: Callable[[], IO[bytes]]) -> None:
        self._new_file = new_file
        self._file: IO[bytes] | None = None
        self._entries: deque[Delivery | _OnDisk] = deque()
        self._read_at = self._write_at = 0
        self.size_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def next_reset(self) -> Reset | None:
        """The next message if it is a reset, or else None."""
        message = self._entries and self.first().message
        return message if isinstance(message, Reset) else None

    def resume_offset(self, next_offset: int) -> int:
        """Where reading would have to start again so as to lose nothing."""
        return min([next_offset, *(entry.first_offset for entry in self._entries)])

    def add(self, delivery: Delivery) -> None:
        self.size_bytes += len(delivery.packed)
        if self.size_bytes <= _IN_MEMORY_BYTES:
            self._entries.append(delivery)
            return
        self._file = self._file or self._new_file()
        self._file.seek(self._write_at)
        self._write_at += self._file.write(delivery.packed)
        self._entries.append(_OnDisk(delivery.first_offset, delivery.last_offset, len(delivery.packed)))

    def first(self) -> Delivery:
        if isinstance(entry := self._entries[0], _OnDisk):
            assert self._file, "it stays open until the queue is empty"
            self._file.seek(self._read_at)
            packed, self._read_at = self._file.read(entry.size), self._read_at + entry.size
            entry = self._entries[0] = Delivery(entry.first_offset, entry.last_offset, packed, unpack(packed, Message))
        return entry

    def drop_first(self) -> None:
        self.size_bytes -= len(self.first().packed)
        self._entries.popleft()
        if not self._entries:
            self.close()

    def close(self) -> None:
        file, self._file, self._read_at, self._write_at = self._file, None, 0, 0
        if file:
            with suppress(OSError):  # of writing what nobody will read, to a full disk
                file.close()
