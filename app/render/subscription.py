"""Reading the snapshot topic, as `tail` and `demo` do."""

import logging
import time
from collections.abc import Generator
from contextlib import closing
from datetime import UTC, datetime

import msgspec

from ...agents.failures import AbortedError, UnavailableError
from ...agents.kafka.cluster import KafkaCluster
from ...agents.wire.blocks import Partition, Reader
from ...agents.wire.names import Names
from ...agents.wire.snapshots import Snapshot, read_snapshot

logger = logging.getLogger(__name__)

_WAIT_S = 0.25
_SILENCE_S = 5


def follow_snapshots(
    cluster: KafkaCluster, names: Names, ranking: str | None, look_back: int | None
) -> Generator[list[bytes], None, None]:
    """Yields the snapshots of each poll as JSON, maybe none, from the start or `look_back` offsets before each end.

    Records that are no snapshots are left out. If the topic is created anew, it reads the new one from its start.
    """
    prefix = b"[" if ranking is None else msgspec.json.encode([ranking])[:-1] + b","
    while True:
        while not (logs := _logs_of(cluster, names.snapshots)):
            time.sleep(_WAIT_S)
            yield []
        try:
            with closing(cluster.reader()) as reader:
                reader.assign({partition: _first_offset(log, look_back) for partition, log in logs.items()})
                yield from _polls(reader, prefix)
        except AbortedError as error:
            logger.warning("Reading %s from its start: %s", names.snapshots, error)
            look_back = None


def start_of(snapshot: Snapshot) -> datetime:
    """When its window starts, for ordering. As text, a time with milliseconds would come before its whole second."""
    return datetime.min.replace(tzinfo=UTC) if snapshot.start is None else datetime.fromisoformat(snapshot.start)


def _first_offset(log: range, look_back: int | None) -> int:
    return log.start if look_back is None else max(log.start, log.stop - look_back)


def _polls(reader: Reader, prefix: bytes) -> Generator[list[bytes], None, None]:
    """Yields the valid snapshots of each read whose keys start with `prefix`, and warns when Kafka is silent."""
    heard_s = time.monotonic()
    while True:
        blocks = reader.read(_WAIT_S)
        heard_s = time.monotonic() if blocks else heard_s
        if time.monotonic() > heard_s + _SILENCE_S:
            logger.warning("Waiting: Kafka does not answer")
        snapshots = []
        for block in blocks:
            for offset, key, value in block.records():
                if not (value and key and key.startswith(prefix)):
                    continue
                if _is_snapshot(value):
                    snapshots.append(value)
                else:
                    logger.warning("Skipping a record that is no snapshot: %s[%d] at %d", *block.partition, offset)
        yield snapshots


def _is_snapshot(value: bytes) -> bool:
    """Whether it is one line that holds a snapshot. Anyone with the right to write to the topic may have sent it."""
    try:
        return start_of(read_snapshot(value)).tzinfo is not None and b"\n" not in value
    except (RecursionError, ValueError):
        return False


def _logs_of(cluster: KafkaCluster, topic: str) -> dict[Partition, range]:
    """The offsets in each partition of a topic. It is empty until the topic exists and its leaders answer."""
    try:
        if partitions := cluster.describe([topic]).get(topic):
            return cluster.log_ranges([Partition(topic, number) for number in range(partitions)])
        logger.warning("Waiting for a worker to create %s", topic)
    except UnavailableError as error:
        logger.warning("Waiting: %s", error)
    return {}
