"""What count and merge need of Kafka. `kafka/` provides it; so does the simulation that tests them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, Protocol

from ..wire.blocks import Partition, Reader
from ..wire.records import Record
from .limits import WriteLimits

NO_TOPIC_ID = "none"  # what every topic has on brokers before Kafka 2.8


class Committed(NamedTuple):
    """A consumer group's offset in one partition."""

    offset: int
    label: str = ""  # what Kafka calls the offset's metadata


class Cluster(Protocol):
    """Calls raise UnavailableError while the brokers don't answer."""

    def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        """As last heard, without waiting. A topic that doesn't exist has none."""
        ...

    def log_ranges(self, partitions: Collection[Partition], *, stable: bool = False) -> dict[Partition, range]:
        """Each log's offsets up to its high watermark, or only up to its first open transaction."""
        ...

    def log_ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The high watermark of each partition whose leader answers. It is cheap enough to ask again and again."""
        ...

    def topic_ids(self, topics: Collection[str]) -> dict[str, str]:
        """Each topic's id, which is new when a topic is created again. It is empty for one that doesn't exist."""
        ...

    def trim(self, offsets: Mapping[Partition, int]) -> None:
        """Asks for the records before these offsets to be deleted, without waiting."""
        ...

    def reader(self) -> Reader:
        """A new reader for our own topics."""
        ...


class Session(Protocol):
    """One agent's place in its consumer group, with its transactions. One thread uses it."""

    @property
    def reader(self) -> Reader: ...

    @property
    def sender(self) -> bytes:
        """Unique to this session."""
        ...

    @property
    def limits(self) -> WriteLimits:
        """They are up to date after `committed`."""
        ...

    def poll(self) -> bool:
        """Takes part in rebalances. True if the session has gained or lost partitions since the last call."""
        ...

    def committed(self) -> dict[Partition, Committed | None]:
        """The offset of each owned partition. Raises UnavailableError while a transaction may still change one."""
        ...

    def commit(
        self, records: Iterable[Record], offsets: Callable[[], Mapping[Partition, Committed]]
    ) -> dict[Partition, int]:
        """Writes all of it or nothing, and gives the offsets of the tracked records. Raises AbortedError.

        `offsets` is asked after the last record. They make the broker refuse a session that has lost its partitions.
        """
        ...

    def close(self) -> None: ...
