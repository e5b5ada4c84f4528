"""The check that every broker can fence a partition's former owner.

Since KIP-447 (Kafka 2.5), a transaction's offsets carry the group generation, and the broker turns away a worker that
has lost its partitions. To an older broker librdkafka silently sends less, and events would be counted twice.
librdkafka has no call that tells a broker's API versions, so they are read from its debug log.
"""

import re
import time
from collections import defaultdict
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException

from ..failures import FatalError
from .errors import unreachable
from .properties import open_admin

_TXN_OFFSET_COMMIT, _FENCING_VERSION = 28, 3
_TIMEOUT_S = 4
_STRAGGLERS_S = 2  # for the other brokers, once one has answered
_BROKER_LINE = re.compile(r"(?:\w+://)?(\S+)/(?:\d+|bootstrap): +(.*)")
_API_VERSIONS = re.compile(r"ApiKey .*\((\d+)\) Versions \d+\.\.(\d+)")


class _VersionLog:
    """Stands in for a client's logger, and keeps the newest version of each API by the broker's host and port."""

    def __init__(self) -> None:
        self.brokers: dict[str, dict[int, int]] = {}  # those whose list is complete
        self._listed: dict[str, dict[int, int]] = defaultdict(dict)

    def log(self, _level: int, _template: str, *fields: str) -> None:
        if not (line := _BROKER_LINE.search(fields[-1])):
            return
        address, text = re.sub(r"[\[\]]", "", line[1]), line[2]  # an IPv6 address may be in brackets
        if api := _API_VERSIONS.match(text):
            self._listed[address][int(api[1])] = int(api[2])
        elif text.startswith("Feature ") and address in self._listed:  # these lines follow the list
            self.brokers[address] = self._listed[address]


def refuse_if_unfenced(kafka: Mapping[str, str]) -> None:
    """Raises FatalError if any broker that answers is too old, and UnavailableError if none answers."""
    for address, newest in sorted(_api_versions(kafka).items()):
        if newest.get(_TXN_OFFSET_COMMIT, -1) < _FENCING_VERSION:
            raise FatalError(
                f"The broker at {address} lacks version {_FENCING_VERSION} of TxnOffsetCommit, which came with Kafka "
                "2.5 (KIP-447). Without it nothing stops a worker that has lost its partitions, and events could be "
                "counted twice. Upgrade all brokers to Kafka 2.5 or newer"
            )


def _api_versions(kafka: Mapping[str, str]) -> dict[str, dict[int, int]]:
    """The newest version of each API, by its key, for each broker that answers in time."""
    log, errors = _VersionLog(), list[KafkaError]()
    listening = {"logger": log, "debug": "feature", "log_level": 7, "error_cb": errors.append}
    everywhere = {"enable.sparse.connections": False}  # connects to every broker, needed or not
    admin = open_admin(kafka, listening | everywhere)
    try:
        # The answer for any one topic names all brokers, even if the topic is missing or forbidden.
        nodes = admin.list_topics("topstream", _TIMEOUT_S).brokers.values()
    except KafkaException:
        nodes = None
    addresses = {f"{node.host}:{node.port}" for node in nodes or ()}
    admin.poll(0)
    deadline = time.monotonic() + _STRAGGLERS_S
    while time.monotonic() < deadline and not addresses <= log.brokers.keys():
        admin.poll(0.02)
    if nodes is None or not log.brokers:
        raise unreachable(kafka, errors)
    return log.brokers
