"""librdkafka's errors as ours: FatalError where waiting can't help, and a retriable failure otherwise."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from ..failures import FatalError, UnavailableError

logger = logging.getLogger("topstream.kafka")  # the Kafka clients and both readers share it

_ACLS = "`topstream check` lists the ACLs that are needed"
_ADVICE_ON_REFUSAL = {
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
_REFUSED_TOKEN = r"invalid_(client|grant|request|scope)|unauthorized_client"  # OAuth's error codes
_REFUSED_CERTIFICATE = r"certificate verify failed|alert.*(certificate|unknown ca)"
_INTERRUPTED_LOGIN = r"Local: |Disconnected"


@contextmanager
def trying_to(action: str, retriable: type[Exception] = UnavailableError) -> Iterator[None]:
    """Turns a KafkaException into "can't <action>: ...". It is a FatalError for a refusal, and else `retriable`."""
    try:
        yield
    except KafkaException as exception:
        raise_if_refused(exception.args[0], action)
        raise retriable(f"can't {action}: {exception.args[0].str()}") from None


def raise_if_refused(error: KafkaError, action: str) -> None:
    """Takes the error of one request, and raises FatalError if every retry would get the same."""
    if advice := _ADVICE_ON_REFUSAL.get(error.code()):
        raise FatalError(f"can't {action}: {error.str()} ({advice})")


def raise_if_fatal(error: KafkaError) -> None:
    """Takes an error of a whole client. librdkafka retries them all, and only its text tells a refused login."""
    text = error.str()
    is_wrong_login = error.code() == KafkaError._AUTHENTICATION and not re.search(_INTERRUPTED_LOGIN, text)
    if "Failed to acquire" in text and not re.search(_REFUSED_TOKEN, text):
        logger.warning("%s; trying again", text)
    elif is_wrong_login or re.search(_REFUSED_CERTIFICATE, text):
        raise login_failed(text)
    elif error.fatal():
        raise FatalError(f"The Kafka client has failed: {text}")
    else:
        logger.debug("%s", error)


def unreachable(kafka: Mapping[str, str], client_errors: Iterable[KafkaError]) -> UnavailableError:
    """The error for a cluster that gave no answer. A refused login raises instead, since waiting would hide it."""
    causes = [error for error in client_errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    for error in causes:
        raise_if_fatal(error)
    cause = causes[-1].str() if causes else "no answer"
    return UnavailableError(f"Kafka at {kafka.get('bootstrap.servers')} can't be reached ({cause})")


def login_failed(cause: object) -> FatalError:
    return FatalError(f"Authentication with Kafka failed; check the ssl.* and sasl.* settings under kafka: {cause}")


def error_text(code: int) -> str:
    """The name of one of Kafka's errors, and what it means."""
    error = KafkaError(code)
    return f"{'UNKNOWN_SERVER_ERROR' if code == KafkaError.UNKNOWN else error.name()} ({error.str()})"


def has_failed_with(future: Future[Any], code: int) -> bool:
    """Waits for an admin request, and tells whether it ended in this error."""
    error = future.exception()
    return isinstance(error, KafkaException) and error.args[0].code() == code
