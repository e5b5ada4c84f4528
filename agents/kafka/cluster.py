"""Questions to the cluster as a whole. Any thread may ask."""

import logging
from collections import deque
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from ...config.loading import SettingsError
from ..failures import UnavailableError
from ..runtime.ports import NO_TOPIC_ID
from ..wire.blocks import Partition, Reader
from ..wire.names import Names
from .errors import asking, has_failed_with
from .message_reader import MessageReader
from .properties import admin_properties
from .read_failures import raise_if_fatal

logger = logging.getLogger(__name__)

TIMEOUT_S = 4


class KafkaCluster:
    def __init__(self, kafka: Mapping[str, str], names: Names) -> None:
        self._kafka, self._names = kafka, names
        self._counts: dict[str, int] = {}
        self._errors: deque[KafkaError] = deque(maxlen=16)
        self.admin = self._new_admin()
        self._ends_admin: AdminClient | None = None

    def describe(self, topics: Collection[str]) -> dict[str, int]:
        """How many partitions each topic has, if it exists. Also brings `partition_counts` up to date."""
        found = {}
        self._errors.clear()
        for topic in topics:
            try:
                metadata = self.admin.list_topics(topic, TIMEOUT_S).topics[topic]
            except KafkaException:
                raise self._unreachable() from None
            if not metadata.error:
                found[topic] = len(metadata.partitions)
            elif metadata.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                with asking(f"describe the topic {topic}"):
                    raise KafkaException(metadata.error)
        self.admin.poll(0)
        self._counts = self._counts | dict.fromkeys(topics, 0) | found
        return found

    def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        return {topic: self._counts.get(topic, 0) for topic in topics}

    def log_ranges(self, partitions: Collection[Partition], *, stable: bool = False) -> dict[Partition, range]:
        # A client of its own: one that has seen a broker restart goes on asking with the old leader epoch for good.
        admin = self._new_admin()
        starts = _offsets(admin, partitions, OffsetSpec.earliest(), stable)
        stops = _offsets(admin, partitions, OffsetSpec.latest(), stable)
        return {partition: range(starts[partition], stops[partition]) for partition in partitions}

    def log_ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        if not partitions:
            return {}
        admin = self._ends_admin = self._ends_admin if self._ends_admin is not None else self._new_admin()
        futures = _list_offsets(admin, partitions, OffsetSpec.latest(), stable=False)
        ends = {partition: future.result().offset for partition, future in futures.items() if not future.exception()}
        admin.poll(0)
        if len(ends) < len(partitions):
            self._ends_admin = None  # for the same reason as above
        return ends

    def topic_ids(self, topics: Collection[str]) -> dict[str, str]:
        ids = {}
        for topic, future in self.admin.describe_topics(TopicCollection([*topics]), request_timeout=TIMEOUT_S).items():
            if has_failed_with(future, KafkaError.UNKNOWN_TOPIC_OR_PART):
                ids[topic] = ""
                continue
            with asking(f"describe the topic {topic}"):
                found = future.result().topic_id
            has_id = found.get_most_significant_bits() or found.get_least_significant_bits()
            ids[topic] = str(found) if has_id else NO_TOPIC_ID
        return ids

    def trim(self, offsets: Mapping[Partition, int]) -> None:
        def complain(future: Future[Any]) -> None:
            if error := future.exception():
                logger.warning("Merged partials stay until their retention ends, as deleting them failed: %s", error)

        requests = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        for future in self.admin.delete_records(requests).values():
            future.add_done_callback(complain)

    def reader(self) -> Reader:
        return MessageReader(self._kafka, group_id=self._names.reader_group, keys=True)

    def _new_admin(self) -> AdminClient:
        try:
            return AdminClient(admin_properties(self._kafka), error_cb=self._errors.append)
        except KafkaException as refusal:
            raise SettingsError([f"kafka: {refusal.args[0].str()}"]) from None

    def _unreachable(self) -> UnavailableError:
        """A broker that turns us away is no outage: waiting would only hide it."""
        self.admin.poll(0)
        errors = [error for error in list(self._errors) if error.code() != KafkaError._ALL_BROKERS_DOWN]
        for error in errors:
            raise_if_fatal(error)
        cause = errors[-1].str() if errors else "no answer"
        return UnavailableError(f"Kafka at {self._kafka.get('bootstrap.servers')} can't be reached ({cause})")


def _offsets(admin: AdminClient, partitions: Collection[Partition], which: Any, stable: bool) -> dict[Partition, int]:
    if not partitions:
        return {}
    with asking(f"list the offsets of {next(iter(partitions)).topic}"):
        return {key: future.result().offset for key, future in _list_offsets(admin, partitions, which, stable).items()}


def _list_offsets(
    admin: AdminClient, partitions: Collection[Partition], which: Any, stable: bool
) -> dict[Partition, Future[Any]]:
    futures = admin.list_offsets(
        {TopicPartition(*partition): which for partition in partitions},
        isolation_level=IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED,
        request_timeout=TIMEOUT_S,
    )
    return {Partition(asked.topic, asked.partition): future for asked, future in futures.items()}
