"""Our own topics: what they must be like, creating them, and checking those that exist."""

from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from ...config.settings import Settings
from ..failures import FatalError, UnavailableError
from ..records import Names
from .cluster import TIMEOUT_S, KafkaCluster
from .errors import asking

_DAY_MS = 86_400_000
_SEGMENTS = {"segment.bytes": str(128 * 2**20), "segment.ms": str(_DAY_MS // 24)}  # only closed ones are cleaned


class TopicPlan(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]


class PanesTopic(NamedTuple):
    """What a pane store has to know of the topic that it copies."""

    id: str
    tombstone_ms: int


def plan_topics(settings: Settings) -> list[TopicPlan]:
    names, partitions = Names(settings.id), settings.topics.partitions
    history_ms = max((ranking.history_ms for ranking in settings.rankings.values()), default=_DAY_MS)
    history, week = {"retention.ms": str(history_ms)}, {"retention.ms": str(7 * _DAY_MS)}
    return [
        TopicPlan(
            names.partials, partitions, {"cleanup.policy": "delete", "retention.bytes": "-1", **week, **_SEGMENTS}
        ),
        TopicPlan(
            names.panes, partitions, {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.2", **_SEGMENTS}
        ),
        TopicPlan(names.snapshots, partitions, {"cleanup.policy": "compact,delete", **history, **_SEGMENTS}),
        TopicPlan(
            names.alerts, partitions, {"cleanup.policy": "delete", "retention.ms": str(max(history_ms, 7 * _DAY_MS))}
        ),
        TopicPlan(names.rejects, 1, {"cleanup.policy": "delete", "retention.bytes": str(2**30), **week, **_SEGMENTS}),
    ]


def prepare_topics(cluster: KafkaCluster, settings: Settings) -> PanesTopic:
    plans = plan_topics(settings)
    missing = missing_topics(cluster, settings)
    if missing:
        create_topics(cluster, missing, settings.topics.replication)
    found = cluster.describe([plan.name for plan in plans])
    if len(found) < len(plans):
        raise UnavailableError("the new topics are not ready yet")
    panes = Names(settings.id).panes
    with asking(f"describe the topic {panes}"):
        description = cluster.admin.describe_topics(TopicCollection([panes]), request_timeout=TIMEOUT_S)[panes].result()
    return PanesTopic(str(description.topic_id), int(_config_of(cluster, panes)["delete.retention.ms"]))


def missing_topics(cluster: KafkaCluster, settings: Settings) -> list[TopicPlan]:
    """Those to be created. Refuses topics that are unfit, and missing ones that we may not create."""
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
        error = future.exception()
        if not (isinstance(error, KafkaException) and error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS):
            with asking(f"create the topic {name}"):
                future.result()


def _config_of(cluster: KafkaCluster, topic: str) -> dict[str, str]:
    (future,) = cluster.admin.describe_configs(
        [ConfigResource(ResourceType.TOPIC, topic)], request_timeout=TIMEOUT_S
    ).values()
    with asking(f"read the settings of the topic {topic}"):
        return {name: entry.value for name, entry in future.result().items()}
