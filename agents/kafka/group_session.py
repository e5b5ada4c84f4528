"""The `Session` port on real Kafka: one agent's group membership, transactions and reader."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence

from ..runtime.limits import WriteLimits
from ..runtime.ports import Committed
from ..wire.blocks import Partition, Reader
from ..wire.records import Record
from .membership import Membership
from .transactions import RecordLimit, Transactions


class KafkaSession:
    """A `Session` with a new transactional id. What fences a former owner is the group's generation, not that id."""

    def __init__(
        self,
        kafka: Mapping[str, str],
        group: str,
        topics: Sequence[str],
        reader: Reader,
        record_limit: Callable[[], RecordLimit] = RecordLimit,
    ) -> None:
        unique = uuid.uuid4()
        self.sender, self.reader, self.limits = unique.bytes, reader, WriteLimits()
        self._transactions = Transactions(kafka, f"{group}.{unique}", record_limit)
        self._membership = Membership(kafka, group, topics)

    def poll(self) -> bool:
        return self._membership.poll()

    def committed(self) -> dict[Partition, Committed | None]:
        self.limits.value_bytes = self._transactions.prepare().value_bytes
        return self._membership.committed()

    def commit(
        self, records: Iterable[Record], offsets: Callable[[], Mapping[Partition, Committed]]
    ) -> dict[Partition, int]:
        return self._transactions.commit(records, offsets, self._membership.group_metadata)

    def close(self) -> None:
        self._membership.close()
        self._transactions.close()
        self.reader.close()
