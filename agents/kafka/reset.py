"""Asking merge to delete a ranking."""

import uuid
from contextlib import closing
from functools import partial

from ...config.settings import Settings
from ..failures import AbortedError, FatalError
from ..wire.definition import Definition
from ..wire.messages import Outbox, Reset
from ..wire.names import Names
from .cluster import TIMEOUT_S, KafkaCluster
from .errors import asking
from .topics import record_limit
from .transactions import Transactions


def refuse_while_counting(cluster: KafkaCluster, names: Names, definition: Definition) -> None:
    """A running worker would bring the old definition back with its next report."""
    group = names.count_group(definition.source)
    with asking(f"describe the group {group}"):
        members = cluster.admin.describe_consumer_groups([group], request_timeout=TIMEOUT_S)[group].result().members
    if members:
        raise FatalError(
            f"workers are counting {definition.source}: stop them first. One that was killed counts as "
            "running for 10 s. To change a ranking with no stop, give it a new name"
        )


def send_reset(cluster: KafkaCluster, settings: Settings, ranking: str) -> None:
    """All partitions get it or none. Each deletes when it has merged all that came before."""
    names, unique = Names(settings.id), uuid.uuid4()
    outbox = Outbox(names.partials, settings.topics.partitions, unique.bytes)
    with closing(
        Transactions(settings.kafka, f"{names.id}.reset.{unique}", partial(record_limit, cluster, settings))
    ) as transactions:
        transactions.prepare(timeout_s=30)
        try:
            transactions.commit(outbox.to_all(Reset(ranking)))
        except AbortedError as error:
            raise FatalError(f"the reset may not have gone through, so run it again: {error}") from None
