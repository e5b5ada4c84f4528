"""Membership of a consumer group, which decides the partitions that an agent owns."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from ..runtime.ports import Committed
from ..wire.blocks import Partition
from .errors import raise_if_refused, trying_to
from .properties import consumer_properties

logger = logging.getLogger(__name__)

_GROUP = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 700,  # how members hear of a rebalance, and a join takes two
    "topic.metadata.refresh.interval.ms": 5000,  # how the group hears of new partitions
}
_COMMITTED_TIMEOUT_S = 3


class Membership:
    """A consumer that joins the group and keeps its partitions paused, since a reader does the fetching."""

    def __init__(self, kafka: Mapping[str, str], group: str, topics: Sequence[str]) -> None:
        self._group = group
        self._owned: set[Partition] = set()
        self._changed = False
        # The member id and generation that transactions send. They are taken on assignment and never later: once
        # it is thrown out, a member has none, and the broker takes offsets that come with none unchecked.
        self.group_metadata: Any = None
        self._consumer = Consumer(consumer_properties(kafka) | _GROUP | {"group.id": group})
        self._consumer.subscribe(list(topics), on_assign=self._assign, on_revoke=self._revoke, on_lost=self._revoke)

    def poll(self) -> bool:
        while (event := self._consumer.poll(0)) is not None:
            if error := event.error():
                raise_if_refused(error, f"take part in the group {self._group}")
                logger.debug("%s: %s", self._group, error.str())
        changed, self._changed = self._changed, False
        return changed

    def committed(self) -> dict[Partition, Committed | None]:
        if not self._owned:
            return {}
        with trying_to(f"read the offsets of the group {self._group}"):
            asked = [TopicPartition(*each) for each in sorted(self._owned)]
            found = self._consumer.committed(asked, _COMMITTED_TIMEOUT_S)
            if errors := [each.error for each in found if each.error]:
                raise KafkaException(errors[0])
        return {_key(each): Committed(each.offset, each.metadata or "") if each.offset >= 0 else None for each in found}

    def close(self) -> None:
        self._consumer.close()

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.group_metadata = consumer.consumer_group_metadata()
        consumer.incremental_assign([TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions])
        consumer.pause(partitions)
        self._own(self._owned.union(map(_key, partitions)))

    def _revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._own(self._owned.difference(map(_key, partitions)))

    def _own(self, partitions: set[Partition]) -> None:
        if partitions != self._owned:
            self._owned, self._changed = partitions, True
            logger.info("%s: this worker has %d partitions", self._group, len(partitions))


def _key(partition: TopicPartition) -> Partition:
    return Partition(partition.topic, partition.partition)
