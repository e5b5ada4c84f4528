"""Our own topics: what they must be like, creating them, and checking those that exist."""

import math
from collections.abc import Callable, Mapping
from functools import partial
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
from .errors import asking, has_failed_with
from .transactions import RecordLimit
from .versions import refuse_if_unfenced

_JSON_BYTES_PER_BYTE = 6  # a control character is written as \u0001
_FRAMING_BYTES = 3000  # for a record batch's header, and for the fixed fields of a snapshot or an alert
_RECORD_SIZE = {"max.message.bytes": "1048588"}  # Kafka's default, whatever the brokers' own is
_SEGMENTS = {"segment.bytes": str(128 * 2**20), "segment.ms": str(HOUR_MS)}  # only closed ones are cleaned


class TopicPlan(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]


class OurTopics(NamedTuple):
    """What a worker has to know of its own topics as they really are."""

    ids: Mapping[str, str]  # of the two that hold state
    tombstone_ms: int  # for how long `<id>.panes` keeps tombstones
    snapshot_retention_ms: float
    record_limit: Callable[[], RecordLimit]


def plan_topics(settings: Settings) -> list[TopicPlan]:
    names, partitions = Names(settings.id), settings.topics.partitions
    history_ms = max((ranking.history_ms for ranking in settings.rankings.values()), default=DAY_MS)
    history, week = {"retention.ms": str(history_ms)}, {"retention.ms": str(7 * DAY_MS)}
    plans = [
        TopicPlan(
            names.partials, partitions, {"cleanup.policy": "delete", "retention.bytes": "-1", **week, **_SEGMENTS}
        ),
        TopicPlan(
            names.panes, partitions, {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.2", **_SEGMENTS}
        ),
        TopicPlan(names.snapshots, partitions, {"cleanup.policy": "compact,delete", **history, **_SEGMENTS}),
        TopicPlan(
            names.alerts, partitions, {"cleanup.policy": "delete", "retention.ms": str(max(history_ms, 7 * DAY_MS))}
        ),
        TopicPlan(names.rejects, 1, {"cleanup.policy": "delete", "retention.bytes": str(2**30), **week, **_SEGMENTS}),
    ]
    return [plan._replace(config=plan.config | _RECORD_SIZE) for plan in plans]


def prepare_topics(cluster: KafkaCluster, settings: Settings) -> OurTopics:
    plans = plan_topics(settings)
    missing = missing_topics(cluster, settings)
    if missing:
        create_topics(cluster, missing, settings.topics.replication)
    found = cluster.describe([plan.name for plan in plans])
    if len(found) < len(plans):
        raise UnavailableError("the new topics are not ready yet")
    names = Names(settings.id)
    ids = cluster.topic_ids([names.partials, names.panes])
    if not all(ids.values()):
        raise UnavailableError("the new topics are not ready yet")
    snapshots = _config_of(cluster, names.snapshots)
    retention_ms = int(snapshots["retention.ms"]) if "delete" in snapshots["cleanup.policy"] else -1
    return OurTopics(
        ids,
        tombstone_ms=int(_config_of(cluster, names.panes)["delete.retention.ms"]),
        snapshot_retention_ms=math.inf if retention_ms < 0 else retention_ms,
        record_limit=partial(record_limit, cluster, settings),
    )


def record_limit(cluster: KafkaCluster, settings: Settings) -> RecordLimit:
    """What fits in every one of our topics that exists. Refuses a limit that one event's results could pass."""
    topics = cluster.describe([plan.name for plan in plan_topics(settings)])
    limits = {f"max.message.bytes of {topic}": _config_of(cluster, topic)["max.message.bytes"] for topic in topics}
    limits["message.max.bytes under kafka"] = settings.kafka.get("message.max.bytes", str(RecordLimit().batch_bytes))
    setting, limit = min(((name, int(value)) for name, value in limits.items()), key=itemgetter(1))
    # An item or a group as JSON, at worst. An alert holds both, in its key and in its value.
    json_bytes = _JSON_BYTES_PER_BYTE * max((each.max_item_bytes for each in settings.rankings.values()), default=0)
    if limit < (needed := 4 * json_bytes + _FRAMING_BYTES):
        raise FatalError(f"{setting} is {limit:,}: raise it to {needed:,} or more, or lower max_item_size")
    return RecordLimit(limit - _FRAMING_BYTES // 2, min(MAX_VALUE_BYTES, limit - 2 * json_bytes - _FRAMING_BYTES // 2))


def missing_topics(cluster: KafkaCluster, settings: Settings) -> list[TopicPlan]:
    """Those to be created. Refuses topics that are unfit, and missing ones that we may not create."""
    refuse_if_unfenced(settings.kafka)
    names, plans = Names(settings.id), plan_topics(settings)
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
    record_limit(cluster, settings)
    missing = [plan for plan in plans if plan.name not in found]
    if missing and not settings.topics.create:
        raise FatalError(
            f"topics.create is false, and these topics are missing: {', '.join(plan.name for plan in missing)}. "
            "Their settings are at the top of the output of `topstream check`"
        )
    return missing


def create_topics(
    cluster: KafkaCluster, plans: list[TopicPlan], replication: int | None, dry_run: bool = False
) -> None:
    topics = [NewTopic(plan.name, plan.partitions, replication or -1, config=plan.config) for plan in plans]
    for name, future in cluster.admin.create_topics(
        topics, request_timeout=4 * TIMEOUT_S, validate_only=dry_run
    ).items():
        if not has_failed_with(future, KafkaError.TOPIC_ALREADY_EXISTS):
            with asking(f"create the topic {name}"):
                future.result()


def _config_of(cluster: KafkaCluster, topic: str) -> dict[str, str]:
    (future,) = cluster.admin.describe_configs(
        [ConfigResource(ResourceType.TOPIC, topic)], request_timeout=TIMEOUT_S
    ).values()
    with asking(f"read the settings of the topic {topic}"):
        return {name: entry.value for name, entry in future.result().items()}
