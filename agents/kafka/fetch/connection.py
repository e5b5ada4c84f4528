"""One connection to one broker, and the four requests that reading needs. Only this file knows aiokafka's internals.

aiokafka connects, logs in, encodes and decodes. Each request has one version, which every broker from
Kafka 2.5 to Kafka 4 speaks.
"""

import asyncio
import logging
import re
import ssl
import struct
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from itertools import groupby
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v5
from aiokafka.protocol.offset import OffsetRequest_v2
from aiokafka.protocol.types import AbstractType, Array, Boolean, Int8, Int16, Int32, Int64, Schema, String

from ...failures import FatalError, UnavailableError
from ...wire.blocks import Partition
from ..errors import error_text, login_failed
from ..read_rules import not_authorized
from .connection_options import Address, ConnectionOptions
from .frames import Frame, FrameProtocol

# At debug level it would log passwords and records, and above that a line for every connection.
logging.getLogger("aiokafka.conn").setLevel(logging.ERROR)

OUT_OF_RANGE = errors.OffsetOutOfRangeError.errno
_NO_LEADER = errors.LeaderNotAvailableError.errno
_NO_PARTITION = errors.UnknownTopicOrPartitionError.errno
_CONNECT_TIMEOUT_S = 10
_REQUEST_TIMEOUT_S = 15
_CONSUMER, _READ_COMMITTED, _EARLIEST = -1, 1, -2
_NO_SESSION = (0, -1)
_LOGIN_ERRORS = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError)
_TEXT = String("utf-8")


class Leader(NamedTuple):
    """The broker that leads a partition, and its leader epoch."""

    address: Address
    epoch: int


class FetchPosition(NamedTuple):
    """Where a fetch starts. The broker refuses it if the leader epoch is not the current one."""

    leader_epoch: int
    offset: int


class PartitionData(NamedTuple):
    """One partition's share of a fetch response."""

    error: int
    end_offset: int  # the high watermark
    stable_offset: int
    log_start: int
    aborted: list[tuple[int, int]] | None  # each aborted transaction's producer and first offset
    data: bytes | memoryview | None  # record batches


def _per_partition(*fields: tuple[str, Any]) -> tuple[str, Array]:
    return "topics", Array(("topic", _TEXT), ("partitions", Array(*fields)))


# Metadata v7 and OffsetForLeaderEpoch v2, which aiokafka lacks. Without leader epochs a truncated log goes unnoticed.
class _MetadataResponse(Response):
    API_KEY, API_VERSION = 3, 7  # pyright: ignore
    _PARTITIONS = Array(
        ("error", Int16),
        ("partition", Int32),
        ("leader", Int32),
        ("epoch", Int32),
        *((name, Array(Int32)) for name in ("replicas", "in_sync", "offline")),
    )
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", Array(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster", _TEXT),
        ("controller", Int32),
        ("topics", Array(("error", Int16), ("topic", _TEXT), ("internal", Boolean), ("partitions", _PARTITIONS))),
    )


class _MetadataRequest(MetadataRequest_v5):
    API_VERSION, RESPONSE_TYPE = 7, _MetadataResponse


class _EpochEndResponse(Response):
    API_KEY, API_VERSION = 23, 2  # pyright: ignore
    SCHEMA = Schema(
        ("throttle_ms", Int32), _per_partition(("error", Int16), ("partition", Int32), ("epoch", Int32), ("end", Int64))
    )


class _EpochEndRequest(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 2, _EpochEndResponse
    SCHEMA = Schema(_per_partition(("partition", Int32), ("current_epoch", Int32), ("epoch", Int32)))


class _FetchedPartition(AbstractType[Any]):
    """One partition of a request or response of Fetch v10. Coding it field by field costs ten times as much."""

    _REQUEST, _RESPONSE = struct.Struct(">iiqqi"), struct.Struct(">ihqqqi")
    _ABORTED = struct.Struct(">qq")

    @classmethod
    def encode(cls, value: tuple[int, ...]) -> bytes:
        return cls._REQUEST.pack(*value)

    @classmethod
    def decode(cls, data: Any) -> tuple[int, PartitionData]:
        frame: Frame = data
        number, error, end_offset, stable_offset, log_start, aborted_count = frame.unpack(cls._RESPONSE)
        aborted = [frame.unpack(cls._ABORTED) for _ in range(aborted_count)]
        return number, PartitionData(error, end_offset, stable_offset, log_start, aborted, frame.sized())


_FETCHED_TOPICS = Array(("topic", _TEXT), ("partitions", Array(_FetchedPartition)))


class _FetchResponse(Response):
    API_KEY, API_VERSION = 1, 10  # pyright: ignore
    SCHEMA = Schema(("throttle_ms", Int32), ("error", Int16), ("session", Int32), ("topics", _FETCHED_TOPICS))


class _FetchRequest(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 1, 10, _FetchResponse
    SCHEMA = Schema(
        *((name, Int32) for name in ("replica", "wait_ms", "least_bytes", "most_bytes")),
        ("isolation", Int8),
        ("session", Int32),
        ("session_epoch", Int32),
        ("topics", _FETCHED_TOPICS),
        ("forgotten_topics", Array(Int32)),  # always none
    )


class Connection:
    """A logged-in connection. If it breaks or is silent, UnavailableError is raised; for a refusal, FatalError."""

    def __init__(self, frames: FrameProtocol, client_id: str, versions: Mapping[int, tuple[int, int]]) -> None:
        self._frames, self._client_id, self._versions = frames, client_id, versions

    async def leaders(self, partitions: Collection[Partition]) -> tuple[list[Address], dict[Partition, Leader | int]]:
        """All live brokers, and each partition's leader, or the error for having none. It creates no topic."""
        topics = {partition.topic for partition in partitions}
        response = await self._send(_MetadataRequest(list(topics), False))
        brokers = {node: Address(host, port) for node, host, port, _ in response.brokers}
        topic_errors, leaders = {}, {}
        for topic_error, topic, _, described in response.topics:
            _check_access(topic, topic_error)
            topic_errors[topic] = topic_error
            for error, number, node, epoch, *_ in described:
                leader = Leader(brokers[node], epoch) if node in brokers else error or _NO_LEADER
                leaders[Partition(topic, number)] = leader
        return list(brokers.values()), {
            partition: leaders.get(partition) or topic_errors.get(partition.topic) or _NO_PARTITION
            for partition in partitions
        }

    async def fetch(
        self, positions: Mapping[Partition, FetchPosition], wait_ms: int, most_bytes: int, partition_bytes: int
    ) -> dict[Partition, PartitionData]:
        """Fetches raw batches up to the last stable offset. The caller must drop those of `aborted` transactions.

        The first batch that the broker finds comes whole, whatever its size.
        """
        topics = _by_topic({key: (*position, -1, partition_bytes) for key, position in positions.items()})
        request = _FetchRequest(_CONSUMER, wait_ms, 1, most_bytes, _READ_COMMITTED, *_NO_SESSION, topics, [])
        response = await self._send(request)
        if response.error:
            raise UnavailableError(error_text(response.error))
        fetched = {}
        for topic, partitions in response.topics:
            for number, data in partitions:
                _check_access(topic, data.error)
                fetched[Partition(topic, number)] = data
        return fetched

    async def log_start(self, partition: Partition) -> tuple[int, int]:
        """An error code, which is 0 for none, and the first offset that the log still holds."""
        response = await self._send(OffsetRequest_v2(_CONSUMER, _READ_COMMITTED, _by_topic({partition: (_EARLIEST,)})))
        [(_, [(_, error, _, offset)])] = response.topics
        _check_access(partition.topic, error)
        return error, offset

    async def epoch_end(self, partition: Partition, current_epoch: int, epoch: int) -> tuple[int, int]:
        """An error code, and the offset at which `epoch` ends in the leader's log, or -1 if that has no such epoch."""
        response = await self._send(_EpochEndRequest(_by_topic({partition: (current_epoch, epoch)})))
        [(_, [(error, _, _, offset)])] = response.topics
        _check_access(partition.topic, error)
        return error, offset

    async def _send(self, request: RequestStruct) -> Any:
        """Sends one request, if the broker speaks its version, and returns the decoded response."""
        oldest, newest = self._versions.get(request.API_KEY, (0, -1))
        if not oldest <= request.API_VERSION <= newest:
            raise FatalError(
                f"The broker lacks version {request.API_VERSION} of request {request.API_KEY}, which Kafka 2.5 to 4 "
                "have. With `reader: messages`, librdkafka does the reading instead"
            )
        header = request.build_request_header(correlation_id=0, client_id=self._client_id)
        async with asyncio.timeout(_REQUEST_TIMEOUT_S):
            frame: Any = await self._frames.request(header.encode() + request.encode())
        try:
            request.parse_response_header(frame)
            return request.RESPONSE_TYPE.decode(frame)
        except ValueError as error:
            raise UnavailableError(f"the broker's answer is damaged: {error}") from None


@asynccontextmanager
async def connect(address: Address, options: ConnectionOptions) -> AsyncIterator[Connection]:
    """Connects and logs in. A network error, here or in the `with` body, comes out as UnavailableError."""
    connection = AIOKafkaConnection(
        *address,
        client_id=options.client_id,
        security_protocol=options.security_protocol,
        ssl_context=options.tls,
        sasl_mechanism=options.sasl_mechanism,
        sasl_plain_username=options.username,
        sasl_plain_password=options.password,
    )
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            _, writer = await connection.connect()
        transport: Any = writer.transport
        yield Connection(FrameProtocol(transport), options.client_id, connection._versions)
    except (OSError, errors.KafkaError) as error:
        cause = error.__cause__ or error
        if isinstance(error, _LOGIN_ERRORS) or (
            isinstance(cause, ssl.SSLError) and re.search("CERTIFICATE|UNKNOWN_CA", cause.reason or "")
        ):
            raise login_failed(cause) from None
        what = "does not answer" if isinstance(cause, TimeoutError) else f"can't be reached: {cause!r}"
        raise UnavailableError(f"the broker at {address.host}:{address.port} {what}") from None
    finally:
        writer = connection._writer
        connection.close()
        if writer:
            writer.transport.abort()  # TLS would wait for the broker's goodbye, which comes after a pending fetch


def _by_topic(fields: Mapping[Partition, tuple[int, ...]]) -> list[tuple[str, list[tuple[int, ...]]]]:
    """Nests partitions under topics, as requests do. It keeps their order, in which the broker fills a fetch."""
    runs = groupby(fields, lambda partition: partition.topic)
    return [(topic, [(partition.number, *fields[partition]) for partition in run]) for topic, run in runs]


def _check_access(topic: str, error: int) -> None:
    if error == errors.TopicAuthorizationFailedError.errno:
        raise not_authorized(topic)
