"""`<id>.panes`: changes as records, and records back into a pane store.

A record's key is the MessagePack array [kind, ranking, number, group, chunk]; its value is a chunk, or a tombstone.
"""

import logging
from collections.abc import Iterable, Iterator

import msgspec

from ..blocks import Block, Partition
from ..chunks import Assembler, chunk_count, split
from ..records import Record
from .rows import Change, Key, Kind
from .store import PaneStore

logger = logging.getLogger(__name__)

_KEYS = msgspec.msgpack.Decoder(tuple[int, str, int, bytes, int])


def records_of(changes: Iterable[Change], partition: Partition, revision: int) -> Iterator[Record]:
    for key, value, old_size in changes:
        chunks: list[bytes | None] = [*split(value or b"", revision)]
        chunks += [None] * (chunk_count(old_size) - len(chunks))
        for index, chunk in enumerate(chunks):
            yield Record(*partition, msgspec.msgpack.encode((*key, index)), chunk, tracked=key.kind == Kind.LEDGER)


def changes_in(block: Block, assembler: Assembler) -> Iterator[Change]:
    """The changes that a block completes."""
    for offset, packed_key, chunk in block.records():
        try:
            *fields, index = _KEYS.decode(packed_key or b"")
            key = Key._make(fields)
            if chunk is None and index == 0:
                assembler.discard(key)
                yield Change(key, None)
            elif chunk is not None and (whole := assembler.add(key, offset, chunk)):
                yield Change(key, whole[1])
        except ValueError as error:
            logger.error("Skipped a record of %s (partition %d, offset %d): %s", *block.partition, offset, error)


class Follower:
    """Brings a store up to date with its partition, read from `store.next_offset`."""

    def __init__(self, store: PaneStore) -> None:
        self._store = store
        self._assembler = Assembler()

    def follow(self, block: Block, now_ms: int) -> list[Change]:
        """Applies and commits a block. Returns what changed."""
        changes = list(changes_in(block, self._assembler))
        self._store.apply(changes)
        self._store.commit(self._assembler.resume_offset(block.next_offset), now_ms, at_end=block.at_end)
        return changes
