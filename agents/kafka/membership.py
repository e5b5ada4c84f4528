"""A place in a consumer group. Its consumer never fetches: readers do that."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from ..runtime.ports import Committed
from ..wire.blocks import Partition
from .errors import asking, refuse_if_hopeless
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
    def __init__(self, kafka: Mapping[str, str], group: str, topics: Sequence[str]) -> None:
        self._group = group
        self._owned: set[Partition] = set()
        self._changed = False
        # Taken when partitions are handed over, never later: a member that has been thrown out would then
        # present itself as one from outside the group, whose offsets the broker takes unchecked.
        self.credentials: Any = None
        self._consumer = Consumer(consumer_properties(kafka) | _GROUP | {"group.id": group})
        self._consumer.subscribe(list(topics), on_assign=self._gain, on_revoke=self._lose, on_lost=self._lose)

    def poll(self) -> bool:
        while (event := self._consumer.poll(0)) is not None:
            if error := event.error():
                refuse_if_hopeless(error, f"take part in the group {self._group}")
                logger.debug("%s: %s", self._group, error.str())
        changed, self._changed = self._changed, False
        return changed

    def committed(self) -> dict[Partition, Committed | None]:
        if not self._owned:
            return {}
        with asking(f"read the offsets of the group {self._group}"):
            asked = [TopicPartition(*each) for each in sorted(self._owned)]
            found = self._consumer.committed(asked, _COMMITTED_TIMEOUT_S)
            if errors := [each.error for each in found if each.error]:
                raise KafkaException(errors[0])
        return {
            Partition(each.topic, each.partition): Committed(each.offset, each.metadata or "")
            if each.offset >= 0
            else None
            for each in found
        }

    def close(self) -> None:
        self._consumer.close()

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.credentials = consumer.consumer_group_metadata()
        consumer.incremental_assign([TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions])
        consumer.pause(partitions)
        self._own(self._owned | {Partition(each.topic, each.partition) for each in partitions})

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._own(self._owned - {Partition(each.topic, each.partition) for each in partitions})

    def _own(self, partitions: set[Partition]) -> None:
        if partitions != self._owned:
            self._owned, self._changed = partitions, True
            logger.info("%s: this worker has %d partitions", self._group, len(partitions))
