"""Kafka's errors, sorted into those that waiting can cure and those that it can't."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from ..failures import FatalError, UnavailableError

_ACLS = "`topstream check` lists the ACLs that are needed"
_HOPELESS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "the brokers must allow transactions of 15 s",
    KafkaError.INVALID_SESSION_TIMEOUT: "the brokers must allow group sessions of 10 s",
    KafkaError.INVALID_REPLICATION_FACTOR: "check topics.replication",
    KafkaError.POLICY_VIOLATION: "create the topics that `topstream check` lists, and set topics.create: false",
    KafkaError._INVALID_ARG: "check the properties under `kafka:`",
}


def refuse_if_hopeless(error: KafkaError, doing: str) -> None:
    if advice := _HOPELESS.get(error.code()):
        raise FatalError(f"can't {doing}: {error.str()} ({advice})")


def has_failed_with(future: Future[Any], code: int) -> bool:
    """Waits for an admin request."""
    error = future.exception()
    return isinstance(error, KafkaException) and error.args[0].code() == code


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
