"""A record that is to be written to Kafka."""

import msgspec

MAX_VALUE_BYTES = 512 * 1024  # less where a topic's limit is below Kafka's default of 1 MB
ANY_PARTITION = -1


class Record(msgspec.Struct, frozen=True, gc=False):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None
    # For the last record that a transaction writes to its partition: the commit reports its offset.
    tracked: bool = False
