"""Reading the snapshot topic, as `tail` and `demo` do."""

import logging
import time
from collections.abc import Generator

import msgspec

from ..agents.blocks import Partition
from ..agents.failures import UnavailableError
from ..agents.kafka.cluster import KafkaCluster
from ..agents.records import Names

logger = logging.getLogger(__name__)

_WAIT_S = 0.25
_SILENCE_S = 5


def follow_snapshots(
    cluster: KafkaCluster, names: Names, ranking: str | None, reach: int | None
) -> Generator[list[bytes], None, None]:
    """Snapshots as JSON, in batches that may be empty. It starts `reach` offsets before each end, or at the start."""
    while not (logs := _logs_of(cluster, names.snapshots)):
        time.sleep(_WAIT_S)
        yield []
    prefix = b"[" if ranking is None else msgspec.json.encode([ranking])[:-1] + b","
    reader, heard_s = cluster.reader(), time.monotonic()
    try:
        reader.assign(
            {each: log.start if reach is None else max(log.start, log.stop - reach) for each, log in logs.items()}
        )
        while True:
            blocks = reader.read(_WAIT_S)
            heard_s = time.monotonic() if blocks else heard_s
            if time.monotonic() > heard_s + _SILENCE_S:
                logger.warning("Waiting: Kafka does not answer")
            yield [
                value
                for block in blocks
                for _, key, value in block.records()
                if value and key and key.startswith(prefix)
            ]
    finally:
        reader.close()


def _logs_of(cluster: KafkaCluster, topic: str) -> dict[Partition, range]:
    """Empty until the topic exists and its leaders answer."""
    try:
        if partitions := cluster.describe([topic]).get(topic):
            return cluster.log_ranges([Partition(topic, number) for number in range(partitions)])
        logger.warning("Waiting for a worker to create %s", topic)
    except UnavailableError as error:
        logger.warning("Waiting: %s", error)
    return {}
