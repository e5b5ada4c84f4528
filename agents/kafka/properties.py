"""The librdkafka properties of each kind of client: our tuning, then the user's `kafka:`, then what must hold."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ...config.loading import SettingsError
from .errors import logger

# librdkafka warns of a property that belongs to another kind of client.
CONSUMER_ONLY = re.compile(
    r"(fetch|queued|group|auto\.commit|offset\.store|enable\.auto|max\.poll|consume|share)\..*|auto\.offset\.reset"
    r"|max\.partition\.fetch\.bytes|partition\.assignment\.strategy|session\.timeout\.ms|isolation\.level"
    r"|(heartbeat|coordinator\.query)\.interval\.ms|enable\.partition\.eof|check\.crcs"
)
PRODUCER_ONLY = re.compile(
    r"(topic\.)?((queue\.buffering|batch|compression|delivery|transaction|transactional|request|sticky|produce)\..*"
    r"|message\.(max\.bytes|timeout\.ms|send\.max\.retries)|acks|retries|linger\.ms|partitioner|queuing\.strategy"
    r"|enable\.(idempotence|gapless\.guarantee))"
)
# Some properties have two names. Each is mapped to the one that we use, so that the user's value replaces ours.
_ALIASES = {
    "fetch.message.max.bytes": "max.partition.fetch.bytes",
    "queue.buffering.max.ms": "linger.ms",
    "compression.codec": "compression.type",
}


class _AtDebugLevel(logging.LoggerAdapter):
    """Lowers all of librdkafka's lines to debug level, since it logs every failed attempt to connect as an error."""

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        super().log(logging.DEBUG, msg, *args, **kwargs)


def consumer_properties(kafka: Mapping[str, str]) -> dict[str, Any]:
    tuning = {
        # librdkafka unpacks a whole fetch at once, so small fetches are what bounds memory under high compression.
        "fetch.max.bytes": 1 << 20,
        "max.partition.fetch.bytes": 256 << 10,
        "queued.max.messages.kbytes": 8 << 10,
        "queued.min.messages": 40_000,
        "fetch.queue.backoff.ms": 10,
        "fetch.error.backoff.ms": 100,
        "check.crcs": True,
        "fetch.wait.max.ms": 125,  # a partition's end is only reported after this wait
    }
    required = {
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "error",
    }
    return _layered(tuning, _without(kafka, PRODUCER_ONLY), required)


def producer_properties(kafka: Mapping[str, str]) -> dict[str, Any]:
    tuning = {"compression.type": "lz4", "linger.ms": 5, "queue.buffering.max.kbytes": 16 << 10}
    return _layered(tuning, _without(kafka, CONSUMER_ONLY), {"enable.idempotence": True, "acks": "all"})


def admin_properties(kafka: Mapping[str, str]) -> dict[str, Any]:
    return _layered({}, _without(_without(kafka, CONSUMER_ONLY), PRODUCER_ONLY), {})


def open_admin(kafka: Mapping[str, str], extra: Mapping[str, Any]) -> AdminClient:
    try:
        return AdminClient({**admin_properties(kafka), **extra})
    except KafkaException as refusal:
        raise SettingsError([f"kafka: {refusal.args[0].str()}"]) from None


def _without(kafka: Mapping[str, str], names: re.Pattern[str]) -> dict[str, str]:
    return {_ALIASES.get(name, name): value for name, value in kafka.items() if not names.fullmatch(name)}


def _layered(tuning: Mapping[str, Any], chosen: Mapping[str, str], required: Mapping[str, Any]) -> dict[str, Any]:
    """Joins the layers of properties. Later ones win."""
    return {
        "client.id": "topstream",
        "retry.backoff.ms": 10,
        "reconnect.backoff.max.ms": max(1000, int(chosen.get("reconnect.backoff.ms", 0))),
        "socket.keepalive.enable": True,
        "enable.metrics.push": False,
        **tuning,
        **chosen,
        **required,
        "allow.auto.create.topics": False,
        "logger": _AtDebugLevel(logger),
    }
