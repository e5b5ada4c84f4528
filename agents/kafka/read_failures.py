"""What both readers say when a partition can't be read as asked."""

import logging
import re

from confluent_kafka import KafkaError

from ..failures import AbortedError, FatalError
from ..wire.blocks import Partition

logger = logging.getLogger("topstream.kafka")

MAX_RECORD_BYTES = 16 << 20  # of a record's value, key and headers, as far as they are asked for
SAME_DAMAGE_FETCHES = 3  # damage that comes back unchanged this often is in the log, and did not happen in transit
REPORT_S = 0.9  # between the empty blocks of a partition that stays at its end
LONG_SILENCE_S = 5  # with no answer for this long, a partition is in trouble

# The reasons for which a batch is unreadable.
DAMAGED = "the batch is damaged in Kafka's log"
MALFORMED = "the batch holds malformed records"
NOT_UNPACKED = "the batch unpacks to too much, or not at all"
OLD_FORMAT = "the batch has a format from before Kafka 0.11"
RECORD_TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB"

_REFUSED_TOKEN = r"invalid_(client|grant|request|scope)|unauthorized_client"  # OAuth's error codes
_REFUSED_CERTIFICATE = r"certificate verify failed|alert.*(certificate|unknown ca)"
_BROKEN_LOGIN = r"Local: |Disconnected"


def _name(partition: Partition) -> str:
    return f"partition {partition.number} of topic {partition.topic}"


def login_failed(cause: object) -> FatalError:
    return FatalError(f"Authentication with Kafka failed; check the ssl.* and sasl.* settings under kafka: {cause}")


def not_authorized(topic: str) -> FatalError:
    return FatalError(f"Not authorized to read topic {topic}: this Kafka user needs the Read permission on it")


def error_text(code: int) -> str:
    """The name of one of Kafka's errors, and what it means."""
    error = KafkaError(code)
    return f"{'UNKNOWN_SERVER_ERROR' if code == KafkaError.UNKNOWN else error.name()} ({error.str()})"


def trouble(partition: Partition, cause: object) -> str:
    return f"{_name(partition)} can't be fetched: {cause}"


def offsets_missed(partition: Partition, offset: int, log_start: int) -> int:
    """For an offset that the broker calls out of range: how far it lies before the log, if it does."""
    if offset >= log_start:
        raise AbortedError(
            f"Offset {offset} is beyond the end of {_name(partition)}: "
            "the topic was deleted and created again, or Kafka has lost records"
        )
    return log_start - offset


def log_truncation(partition: Partition, offset: int, diverges_at: int) -> None:
    logger.error(
        "Kafka truncated %s: offsets %d to %d, which were already read, are gone. Reading goes on from offset %d",
        *(_name(partition), diverges_at, offset - 1, diverges_at),
    )


def raise_if_fatal(error: KafkaError) -> None:
    """librdkafka retries everything, and only its text tells a refusal from an outage."""
    text = error.str()
    if "Failed to acquire" in text and not re.search(_REFUSED_TOKEN, text):
        logger.warning("%s; trying again", text)
    elif re.search(_REFUSED_CERTIFICATE, text) or (
        error.code() == KafkaError._AUTHENTICATION and not re.search(_BROKEN_LOGIN, text)
    ):
        raise login_failed(text)
    elif error.fatal():
        raise FatalError(f"The Kafka client has failed: {text}")
    else:
        logger.debug("%s", error)
