"""Kafka's errors, sorted into those that waiting can cure and those that it can't."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from confluent_kafka import KafkaError, KafkaException

from ..failures import FatalError, UnavailableError

_ACLS = "`topstream check` lists the ACLs that are needed"
_HOPELESS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.MSG_SIZE_TOO_LARGE: "our topics need a max.message.bytes of at least 1,000,000",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "the brokers must allow transactions of 15 s",
    KafkaError.INVALID_SESSION_TIMEOUT: "the brokers must allow group sessions of 10 s",
    KafkaError.INVALID_REPLICATION_FACTOR: "check topics.replication",
    KafkaError.POLICY_VIOLATION: "create the topics that `topstream check` lists, and set topics.create: false",
    KafkaError._INVALID_ARG: "check the properties under `kafka:`",
}


def refuse_if_hopeless(error: KafkaError, doing: str) -> None:
    if advice := _HOPELESS.get(error.code()):
        raise FatalError(f"can't {doing}: {error.str()} ({advice})")


@contextmanager
def failing_as(curable: type[Exception], doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        error: KafkaError = exception.args[0]
        refuse_if_hopeless(error, doing)
        raise curable(f"can't {doing}: {error.str()}") from None


def asking(doing: str) -> AbstractContextManager[None]:
    """For a request that changes nothing, and so may be made again."""
    return failing_as(UnavailableError, doing)
