"""Values of any size on our internal topics, as chunks that each fit in a record.

Little-endian:  version:u8  revision:i64  index:u32  count:u32  then a piece of the value, of any size.

Versions 1 and 2 have the same layout. Version 2 brought deltas, which a reader of version 1 would overlook: the number
makes it stop instead.
"""

import struct
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..failures import FatalError

VERSION = 2
_HEADER = struct.Struct("<BqII")
_LAST_POSSIBLE_VERSION = 8  # a first byte above this is somebody else's record, not a newer format


def chunk_count(size: int, chunk_bytes: int) -> int:
    return -(-size // chunk_bytes)


def split(value: bytes, chunk_bytes: int, revision: int = 0) -> list[bytes]:
    count = chunk_count(len(value), chunk_bytes)
    return [
        _HEADER.pack(VERSION, revision, index, count) + value[index * chunk_bytes : (index + 1) * chunk_bytes]
        for index in range(count)
    ]


class Whole(NamedTuple):
    """A value that has been put together."""

    first_offset: int
    value: bytes
    revision: int


@dataclass
class _Unfinished:
    first_offset: int
    revision: int
    parts: list[bytes] = field(default_factory=list)


class Assembler:
    """Puts the values of one partition together. A value whose chunks are not all there, in order, is dropped."""

    def __init__(self) -> None:
        self._unfinished: dict[Hashable, _Unfinished] = {}

    def add(self, stream: Hashable, offset: int, chunk: bytes) -> Whole | None:
        """Takes a chunk, and returns the value that it completes, if any.

        The chunks of different streams may be interleaved, but not those of one stream.
        """
        if chunk and VERSION < chunk[0] <= _LAST_POSSIBLE_VERSION:
            raise FatalError(f"a newer topstream wrote to our topics (format version {chunk[0]}): upgrade this one")
        if len(chunk) < _HEADER.size or not 1 <= chunk[0] <= VERSION:
            raise ValueError("topstream did not write it")
        _, revision, index, count = _HEADER.unpack_from(chunk)
        value = self._unfinished.pop(stream, None)
        if index == 0:
            value = _Unfinished(offset, revision)
        if value is None or (value.revision, len(value.parts)) != (revision, index):
            return None
        value.parts.append(chunk[_HEADER.size :])
        if len(value.parts) == count:
            return Whole(value.first_offset, b"".join(value.parts), revision)
        self._unfinished[stream] = value
        return None

    def discard(self, stream: Hashable) -> None:
        self._unfinished.pop(stream, None)

    def resume_offset(self, next_offset: int) -> int:
        """Where a new assembler would have to start so as to lose nothing."""
        return min((value.first_offset for value in self._unfinished.values()), default=next_offset)
