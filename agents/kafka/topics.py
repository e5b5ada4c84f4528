"""Our own topics: what they must be like, creating them, and checking those that exist."""

import math
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import NamedTuple

from confluent_kafka import KafkaError
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from ...config.settings import Settings
from ...sketches.windows import DAY_MS, HOUR_MS
from ..failures import FatalError, UnavailableError
from ..wire.names import Names
from ..wire.records import MAX_VALUE_BYTES
from .cluster import TIMEOUT_S, KafkaCluster
from .errors import has_failed_with, trying_to
from .transactions import RecordLimit
from .versions import refuse_if_unfenced

_JSON_BYTES_PER_BYTE = 6  # a control character is written as \u0001
_FRAMING_BYTES = 3000  # for a record batch's header, and for the fixed fields of a snapshot or an alert
_RECORD_SIZE = {"max.message.bytes": "1048588"}  # Kafka's default, whatever the brokers' own is
_SEGMENTS = {"segment.bytes": str(128 * 2**20), "segment.ms": str(HOUR_MS)}  # only closed ones are cleaned


class TopicPlan(NamedTuple):
    """One of our topics, as it should be created."""

    name: str
    partitions: int
    config: dict[str, str]


class OurTopics(NamedTuple):
    """What a worker needs to know about its own topics, as the brokers report it."""

    ids: Mapping[str, str]  # of the two that hold state
    tombstone_ms: int  # for how long `<id>.panes` keeps tombstones
    snapshot_retention_ms: float
    record_limit: Callable[[], RecordLimit]


def plan_topics(settings: Settings) -> list[TopicPlan]:
    names = Names(settings.id)
    history_ms = max((ranking.history_ms for ranking in settings.rankings.values()), default=DAY_MS)
    history, week = {"retention.ms": str(history_ms)}, {"retention.ms": str(7 * DAY_MS)}
    configs = {
        names.partials: {"cleanup.policy": "delete", "retention.bytes": "-1", **week, **_SEGMENTS},
        names.panes: {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.2", **_SEGMENTS},
        names.snapshots: {"cleanup.policy": "compact,delete", **history, **_SEGMENTS},
        names.alerts: {"cleanup.policy": "delete", "retention.ms": str(max(history_ms, 7 * DAY_MS))},
    }
    rejects = {"cleanup.policy": "delete", "retention.bytes": str(2**30), **week, **_SEGMENTS}
    plans = [TopicPlan(name, settings.topics.partitions, config | _RECORD_SIZE) for name, config in configs.items()]
    return [*plans, TopicPlan(names.rejects, 1, rejects | _RECORD_SIZE)]


def prepare_topics(cluster: KafkaCluster) -> OurTopics:
    """Creates the topics that are missing. Raises UnavailableError until the brokers know of them all."""
    names, planned = cluster.names, [plan.name for plan in plan_topics(cluster.settings)]
    if missing := missing_topics(cluster):
        create_topics(cluster, missing)
    all_exist = len(cluster.describe(planned)) == len(planned)
    if not all_exist or not all((ids := cluster.topic_ids([names.partials, names.panes])).values()):
        raise UnavailableError("the new topics are not ready yet")
    snapshots = _config_of(cluster, names.snapshots)
    retention_ms = int(snapshots["retention.ms"]) if "delete" in snapshots["cleanup.policy"] else -1
    tombstone_ms = int(_config_of(cluster, names.panes)["delete.retention.ms"])
    return OurTopics(ids, tombstone_ms, math.inf if retention_ms < 0 else retention_ms, lambda: record_limit(cluster))


def record_limit(cluster: KafkaCluster) -> RecordLimit:
    """What fits in every one of our topics that exists. Refuses a limit that one event's results could pass."""
    settings = cluster.settings
    topics = cluster.describe([plan.name for plan in plan_topics(settings)])
    limits = {f"max.message.bytes of {topic}": _config_of(cluster, topic)["max.message.bytes"] for topic in topics}
    limits["message.max.bytes under kafka"] = settings.kafka.get("message.max.bytes", str(RecordLimit().batch_bytes))
    setting, limit = min(((name, int(value)) for name, value in limits.items()), key=itemgetter(1))
    # An item or a group as JSON, at worst. An alert holds both, in its key and in its value.
    json_bytes = _JSON_BYTES_PER_BYTE * max((each.max_item_bytes for each in settings.rankings.values()), default=0)
    if limit < (needed := 4 * json_bytes + _FRAMING_BYTES):
        raise FatalError(f"{setting} is {limit:,}: raise it to {needed:,} or more, or lower max_item_size")
    return RecordLimit(limit - _FRAMING_BYTES // 2, min(MAX_VALUE_BYTES, limit - 2 * json_bytes - _FRAMING_BYTES // 2))


def missing_topics(cluster: KafkaCluster) -> list[TopicPlan]:
    """The topics that must be created. Refuses old brokers, unfit topics, and missing ones that we may not create."""
    refuse_if_unfenced(cluster.settings.kafka)
    names, plans = cluster.names, plan_topics(cluster.settings)
    found = cluster.describe([plan.name for plan in plans])
    for plan in plans:
        if plan.name not in found or plan.name == names.rejects:
            continue
        if (partitions := found[plan.name]) != plan.partitions:
            raise FatalError(
                f"{plan.name} has {partitions} partitions, but topics.partitions is {plan.partitions}. The number is "
                "fixed when the topics are created: set it back, or start again under a new id"
            )
        wanted = plan.config["cleanup.policy"]
        if plan.name in (names.partials, names.panes) and _config_of(cluster, plan.name)["cleanup.policy"] != wanted:
            raise FatalError(f"{plan.name} must have cleanup.policy={wanted} and nothing else, or counts get lost")
    record_limit(cluster)  # refuses one that is too low
    missing = [plan for plan in plans if plan.name not in found]
    if missing and not cluster.settings.topics.create:
        raise FatalError(
            f"topics.create is false, and these topics are missing: {', '.join(plan.name for plan in missing)}. "
            "Their settings are at the top of the output of `topstream check`"
        )
    return missing


def create_topics(cluster: KafkaCluster, plans: list[TopicPlan], *, dry_run: bool = False) -> None:
    replication = cluster.settings.topics.replication or -1  # which is the brokers' default
    topics = [NewTopic(plan.name, plan.partitions, replication, config=plan.config) for plan in plans]
    futures = cluster.admin.create_topics(topics, request_timeout=4 * TIMEOUT_S, validate_only=dry_run)
    for name, future in futures.items():
        if not has_failed_with(future, KafkaError.TOPIC_ALREADY_EXISTS):
            with trying_to(f"create the topic {name}"):
                future.result()


def _config_of(cluster: KafkaCluster, topic: str) -> dict[str, str]:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    (future,) = cluster.admin.describe_configs([resource], request_timeout=TIMEOUT_S).values()
    with trying_to(f"read the settings of the topic {topic}"):
        return {name: entry.value for name, entry in future.result().items()}
