"""The rules that both readers follow, so that either gives the same blocks, and the same words for a failure."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..failures import AbortedError, FatalError
from ..wire.blocks import Partition, UnreadableBatch
from .errors import logger

BLOCK_RECORDS = 20_000
MAX_RECORD_BYTES = 16 << 20  # of a record's value, key and headers, as far as they are asked for
SAME_DAMAGE_FETCHES = 3  # damage that comes back unchanged this often is in the log, and did not happen in transit
LONG_SILENCE_S = 5  # with no answer for this long, a partition is in trouble
_IDLE_BLOCK_EVERY_S = 0.9  # between the empty blocks of a partition that stays at its end

# The reasons for which a batch is unreadable.
DAMAGED = "the batch is damaged in Kafka's log"
MALFORMED = "the batch holds malformed records"
NOT_UNPACKED = "the batch unpacks to too much, or not at all"
OLD_FORMAT = "the batch has a format from before Kafka 0.11"
RECORD_TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB"


@dataclass(slots=True)
class Missed:
    """The offsets that a reader has passed over, as deleted or unreadable, and that its next block must report."""

    count: int = 0
    unreadable: tuple[UnreadableBatch, ...] = ()

    def add_unreadable(self, first_offset: int, stop_offset: int, reason: str) -> None:
        self.unreadable += (UnreadableBatch(first_offset, stop_offset - first_offset, reason),)
        self.count += stop_offset - first_offset


@dataclass(slots=True)
class Cursor:
    """A reader's position in one partition, and how its fetches there have gone."""

    offset: int  # where reading goes on
    leader_epoch: int = -1  # of the last leader whose log is known to reach `offset`
    missed: Missed = field(default_factory=Missed)
    failure: str | None = None  # why the last fetch failed, until one succeeds
    silent_s: int = 0  # since a fetch succeeded, counted only while the reader waits for one
    last_block_s: float = -math.inf

    @property
    def is_block_due(self) -> bool:
        """Whether it is time for a block even with no records, which shows that the partition is still at its end."""
        return time.monotonic() - self.last_block_s >= _IDLE_BLOCK_EVERY_S

    def advance(self, offset: int) -> Missed:
        """Notes that all before `offset` is being delivered. Returns what was missed since the last delivery."""
        missed, self.missed = self.missed, Missed()
        self.offset, self.failure, self.silent_s, self.last_block_s = offset, None, 0, time.monotonic()
        return missed


def first_trouble(causes: Mapping[Partition, str | None]) -> str | None:
    return next((f"{_name(key)} can't be fetched: {cause}" for key, cause in causes.items() if cause), None)


def not_authorized(topic: str) -> FatalError:
    return FatalError(f"Not authorized to read topic {topic}: this Kafka user needs the Read permission on it")


def deleted_offsets(partition: Partition, offset: int, log_start: int) -> int:
    """How many offsets retention has deleted, given one that the broker calls out of range."""
    if offset >= log_start:
        raise AbortedError(
            f"Offset {offset} is beyond the end of {_name(partition)}: "
            "the topic was deleted and created again, or Kafka has lost records"
        )
    return log_start - offset


def log_truncation(partition: Partition, offset: int, diverges_at: int) -> None:
    message = "Kafka truncated %s: offsets %d to %d, which were already read, are gone. Reading goes on from offset %d"
    logger.error(message, _name(partition), diverges_at, offset - 1, diverges_at)


def _name(partition: Partition) -> str:
    return f"partition {partition.number} of topic {partition.topic}"
