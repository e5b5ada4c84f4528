"""Admin requests to the cluster: metadata, offsets and deleting records."""

import logging
from collections import deque
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from ...config.settings import Settings
from ..runtime.ports import NO_TOPIC_ID
from ..wire.blocks import Partition, Reader
from ..wire.names import Names
from .errors import has_failed_with, trying_to, unreachable
from .properties import open_admin
from .readers import open_reader

logger = logging.getLogger(__name__)

TIMEOUT_S = 4


class KafkaCluster:
    """The `Cluster` port on real Kafka, for one deployment. Any thread may call it."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.names = settings, Names(settings.id)
        self._partition_counts: dict[str, int] = {}
        self._client_errors: deque[KafkaError] = deque(maxlen=16)
        self.admin = self._new_admin()
        # A client that has seen a broker restart goes on listing offsets with the old leader epoch, and fails for
        # good. So offsets are never listed through `admin`, but through clients that can be thrown away.
        self._ends_admin: AdminClient | None = None

    def describe(self, topics: Collection[str]) -> dict[str, int]:
        """How many partitions each topic has, if it exists. Also brings `partition_counts` up to date."""
        found = {}
        self._client_errors.clear()
        for topic in topics:
            try:
                metadata = self.admin.list_topics(topic, TIMEOUT_S).topics[topic]
            except KafkaException:
                self.admin.poll(0)  # which delivers the client's errors
                raise unreachable(self.settings.kafka, list(self._client_errors)) from None
            if not metadata.error:
                found[topic] = len(metadata.partitions)
            elif metadata.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                with trying_to(f"describe the topic {topic}"):
                    raise KafkaException(metadata.error)
        self.admin.poll(0)
        self._partition_counts = self._partition_counts | dict.fromkeys(topics, 0) | found
        return found

    def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        return {topic: self._partition_counts.get(topic, 0) for topic in topics}

    def log_ranges(self, partitions: Collection[Partition], *, stable: bool = False) -> dict[Partition, range]:
        if not partitions:
            return {}
        admin = self._new_admin()

        def offsets(which: Any) -> dict[Partition, int]:
            return {key: each.result().offset for key, each in _list_offsets(admin, partitions, which, stable).items()}

        with trying_to(f"list the offsets of {next(iter(partitions)).topic}"):
            starts, stops = offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest())
        return {partition: range(starts[partition], stops[partition]) for partition in partitions}

    def log_ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        if not partitions:
            return {}
        admin = self._new_admin() if self._ends_admin is None else self._ends_admin
        futures = _list_offsets(admin, partitions, OffsetSpec.latest(), stable=False)
        ends = {partition: future.result().offset for partition, future in futures.items() if not future.exception()}
        admin.poll(0)
        self._ends_admin = admin if len(ends) == len(partitions) else None
        return ends

    def topic_ids(self, topics: Collection[str]) -> dict[str, str]:
        ids = dict.fromkeys(topics, "")
        for topic, future in self.admin.describe_topics(TopicCollection([*topics]), request_timeout=TIMEOUT_S).items():
            if not has_failed_with(future, KafkaError.UNKNOWN_TOPIC_OR_PART):
                with trying_to(f"describe the topic {topic}"):
                    found = future.result().topic_id
                has_id = found.get_most_significant_bits() or found.get_least_significant_bits()
                ids[topic] = str(found) if has_id else NO_TOPIC_ID
        return ids

    def trim(self, offsets: Mapping[Partition, int]) -> None:
        def log_failure(future: Future[Any]) -> None:
            if error := future.exception():
                logger.warning("Merged partials stay until their retention ends, as deleting them failed: %s", error)

        requests = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        for future in self.admin.delete_records(requests).values():
            future.add_done_callback(log_failure)

    def reader(self) -> Reader:
        return open_reader(self.settings, keys=True)

    def _new_admin(self) -> AdminClient:
        return open_admin(self.settings.kafka, {"error_cb": self._client_errors.append})


def _list_offsets(
    admin: AdminClient, partitions: Collection[Partition], which: Any, stable: bool
) -> dict[Partition, Future[Any]]:
    level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
    requests = {TopicPartition(*partition): which for partition in partitions}
    futures = admin.list_offsets(requests, isolation_level=level, request_timeout=TIMEOUT_S)
    return {Partition(asked.topic, asked.partition): future for asked, future in futures.items()}
