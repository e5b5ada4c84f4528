"""The broker that a benchmark runs on."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, OffsetSpec, ResourceType

from tests.support.brokers import Broker, _Kafka, wait_until

KEEP_FOREVER = {"retention.ms": -1}  # the records carry old timestamps


class Kafka(_Kafka):
    def __init__(self, address: str) -> None:
        self.address = address
        self._admin = self.admin()

    def partitions(self, topic: str) -> list[TopicPartition]:
        """Empty for a topic that isn't there. Asking for it by name could create it."""
        found = self._admin.list_topics(timeout=30).topics.get(topic)
        return [TopicPartition(topic, number) for number in found.partitions] if found else []

    def ends(self, topic: str) -> list[TopicPartition]:
        """Each partition, with the offset that its next record will get."""
        wanted: dict[TopicPartition, Any] = {partition: OffsetSpec.latest() for partition in self.partitions(topic)}

        def ask() -> list[TopicPartition]:
            found = self._admin.list_offsets(wanted)
            return [TopicPartition(topic, each.partition, end.result().offset) for each, end in found.items()]

        return wait_until(ask) if wanted else []  # a new topic refuses until it has its leaders

    def records(self, topic: str) -> int:
        return sum(end.offset for end in self.ends(topic))

    def configure(self, topic: str, name: str, value: object) -> None:
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        self._admin.incremental_alter_configs([resource])[resource].result()

    def committed(self, group: str, partitions: list[TopicPartition]) -> int:
        request = ConsumerGroupTopicPartitions(group, partitions)
        # A new broker refuses until it has loaded its groups.
        answer = wait_until(lambda: self._admin.list_consumer_group_offsets([request])[group].result())
        return sum(max(0, partition.offset) for partition in answer.topic_partitions)

    def reader(self, properties: dict[str, Any] | None = None) -> Consumer:
        """Reads what is committed, from the start, in no group."""
        return Consumer(
            {
                "bootstrap.servers": self.address,
                "group.id": "benchmark",
                "enable.auto.commit": False,
                "auto.offset.reset": "earliest",
                "isolation.level": "read_committed",
                "fetch.queue.backoff.ms": 10,
            }
            | (properties or {})
        )

    def topics(self, prefix: str) -> list[str]:
        return [topic for topic in self._admin.list_topics(timeout=30).topics if topic.startswith(prefix)]

    def delete_topics(self, prefix: str) -> None:
        if topics := self.topics(prefix):
            for deleted in self._admin.delete_topics(topics).values():
                deleted.result()


@contextmanager
def kafka_at(address: str | None) -> Iterator[Kafka]:
    """With no address, a broker of our own, which is gone afterwards with its data."""
    if address:
        yield Kafka(address)
        return
    with TemporaryDirectory(prefix="topstream-broker-") as folder, Broker(folder) as broker:
        yield Kafka(broker.address)
