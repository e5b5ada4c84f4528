"""The Kafka side of `topstream reset`, which asks merge to delete a ranking."""

import uuid
from contextlib import closing

from ..failures import AbortedError, FatalError
from ..wire.messages import Outbox, Reset
from .cluster import TIMEOUT_S, KafkaCluster
from .errors import trying_to
from .topics import record_limit
from .transactions import Transactions


def refuse_while_counting(cluster: KafkaCluster, source: str) -> None:
    """Raises FatalError while a worker counts the source, as its next report would bring the ranking back."""
    group = cluster.names.count_group(source)
    with trying_to(f"describe the group {group}"):
        members = cluster.admin.describe_consumer_groups([group], request_timeout=TIMEOUT_S)[group].result().members
    if members:
        raise FatalError(
            f"workers are counting {source}: stop them first. One that was killed counts as "
            "running for 10 s. To change a ranking with no stop, give it a new name"
        )


def send_reset(cluster: KafkaCluster, ranking: str) -> None:
    """Writes the request to every partition of `<id>.partials`, in one transaction, behind what is yet to be merged."""
    settings, unique = cluster.settings, uuid.uuid4()
    outbox = Outbox(cluster.names.partials, settings.topics.partitions, unique.bytes)
    transactions = Transactions(settings.kafka, f"{settings.id}.reset.{unique}", lambda: record_limit(cluster))
    with closing(transactions):
        transactions.prepare(timeout_s=30)
        try:
            transactions.commit(outbox.to_all(Reset(ranking)))
        except AbortedError as error:
            raise FatalError(f"the reset may not have gone through, so run it again: {error}") from None
