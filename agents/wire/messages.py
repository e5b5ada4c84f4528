"""The messages from count to merge, which travel on `<id>.partials`."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from .blocks import Block
from .chunks import Assembler, split
from .definition import Definition
from .packing import pack, unpack
from .records import MAX_VALUE_BYTES, Record

logger = logging.getLogger(__name__)


class Partial(msgspec.Struct, tag="partial"):
    """Sketches of what one worker read since its last flush. The lists run in parallel."""

    definition: Definition
    clock_ms: int
    panes: list[int]
    groups: list[bytes]
    events: list[int]
    sketches: list[bytes]
    forwarded: bool = False  # by merge, to the partition of the overflow group
    resets: int = 0  # of a forwarded one: how often its ranking had been reset, as it may arrive after one more

    def part(self, rows: slice) -> "Partial":
        """The same with only some of its sketches."""
        lists = {name: getattr(self, name)[rows] for name in ("panes", "groups", "events", "sketches")}
        return msgspec.structs.replace(self, **lists)


class Mark(msgspec.Struct, omit_defaults=True, gc=False):
    """How far one source partition has got."""

    topic: str
    number: int
    next_offset: int
    span_ms: tuple[int, int] | None = None  # the oldest and newest event time since the last report
    idle_until_ms: int | None = None
    skipped_through_ms: int | None = None  # events up to this time were never read
    behind: bool = False  # there has been more to read all the time since the last report
    topic_id: str = ""
    # Every offset from here up to `next_offset` was read. If the last report ended elsewhere, some were skipped.
    read_from: int | None = None
    first_ms: int | None = None  # the time of the first event from `read_from` on
    at_end: bool = False


class Progress(msgspec.Struct, tag="progress"):
    """A count worker's report of how far it has read. It goes to every partition, after the partials that it covers."""

    source: str
    clock_ms: int
    partition_counts: dict[str, int]  # all of the source's topics
    marks: list[Mark]  # the sender's own partitions
    definitions: list[Definition]


class Reset(msgspec.Struct, tag="reset"):
    """Tells merge to delete a ranking."""

    ranking: str


Message = Partial | Progress | Reset


class Outbox(NamedTuple):
    """Turns messages into records. `sender` is unique to a producer, and keeps its chunks apart from others."""

    topic: str
    partitions: int
    sender: bytes
    chunk_bytes: int = MAX_VALUE_BYTES

    def to(self, partition: int, message: Message) -> list[Record]:
        return [Record(self.topic, partition, self.sender, chunk) for chunk in split(pack(message), self.chunk_bytes)]

    def to_all(self, message: Message) -> list[Record]:
        chunks = split(pack(message), self.chunk_bytes)
        return [Record(self.topic, number, self.sender, chunk) for number in range(self.partitions) for chunk in chunks]


class Delivery(NamedTuple):
    first_offset: int
    last_offset: int
    packed: bytes
    message: Message


def deliveries(block: Block, assembler: Assembler) -> Iterator[Delivery]:
    """The messages that a block completes."""
    for offset, sender, chunk in block.records():
        try:
            if whole := assembler.add(sender, offset, chunk or b""):
                yield Delivery(whole.first_offset, offset, whole.value, unpack(whole.value, Message))
        except ValueError as error:
            logger.error("Skipped a record of %s (partition %d, offset %d): %s", *block.partition, offset, error)
