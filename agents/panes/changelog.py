"""`<id>.panes`: changes as records, and records back into a pane store.

A record's key is the MessagePack array [kind, ranking, number, group, chunk]; its value is a chunk, or a tombstone.
"""

import logging
from collections.abc import Iterable, Iterator

import msgspec

from ..failures import FatalError
from ..wire.blocks import Block, Partition
from ..wire.chunks import Assembler, chunk_count, split
from ..wire.records import MAX_VALUE_BYTES, Record
from .rows import Change, Key, Kind
from .store import PaneStore

logger = logging.getLogger(__name__)

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(tuple[int, str, int, bytes, int]).decode


def records_of(
    changes: Iterable[Change],
    partition: Partition,
    revision: int,
    chunk_bytes: int = MAX_VALUE_BYTES,
    old_chunk_bytes: int = MAX_VALUE_BYTES,
) -> Iterator[Record]:
    """`old_chunk_bytes` is the least that the replaced values may have been cut to, so no chunk of theirs is left."""
    topic, number = partition
    for change in changes:
        key, chunks = change.key, split(change.value or b"", chunk_bytes, revision)
        tombstones = [None] * (chunk_count(change.old_size, old_chunk_bytes) - len(chunks))
        for index, chunk in enumerate((*chunks, *tombstones)):
            packed_key = _encode((key.kind, key.ranking, key.number, key.group, index))
            yield Record(topic, number, packed_key, chunk, None, key.kind == Kind.LEDGER)


def changes_in(block: Block, assembler: Assembler) -> Iterator[Change]:
    """The changes that a block completes."""
    for batch in block.unreadable:
        raise FatalError(
            f"{block.partition.topic} can't be read at offset {batch.first_offset} of partition "
            f"{block.partition.number} ({batch.reason}), so the history is not whole. Delete it and the partials "
            "topic beside it to count again from the start"
        )
    for offset, packed_key, chunk in block.records():
        try:
            kind, ranking, number, group, index = _decode(packed_key or b"")
            key = Key(kind, ranking, number, group)
            if chunk is None and index == 0:
                assembler.discard(key)
                yield Change(key, None)
            elif chunk is not None and (whole := assembler.add(key, offset, chunk)):
                yield Change(key, whole.value, revision=whole.revision)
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
