"""A transactional producer, which writes an agent's records and its input offsets atomically."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from ..failures import AbortedError, FatalError
from ..runtime.ports import Committed
from ..wire.blocks import Partition
from ..wire.records import MAX_VALUE_BYTES, Record
from .errors import trying_to
from .properties import producer_properties

logger = logging.getLogger(__name__)

TIMEOUT_S = 15
_OFFSETS_WAIT_S = 8
_SHORT_WAIT_S = 3
_FATAL_HUNG_CALLS = 5
_BURST_BYTES, _BURST_RECORDS = 1 << 20, 1000
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


class RecordLimit(NamedTuple):
    """The largest batch, and the largest value, that all of our topics accept."""

    batch_bytes: int = 1_000_000
    value_bytes: int = MAX_VALUE_BYTES  # which leaves room for a key and headers


class _Caller(Thread):
    """A thread that makes one producer's blocking calls. It gives None for a call that succeeds, and else its error."""

    def __init__(self) -> None:
        super().__init__(name="transaction", daemon=True)
        self.calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # None ends the thread
        self.outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while call := self.calls.get():
            try:
                self.outcomes.put(call())
            except Exception as error:
                self.outcomes.put(error)


class Transactions:
    """One agent's transactions. A failed one is aborted; if that fails too, a new producer fences the old one."""

    def __init__(
        self, kafka: Mapping[str, str], transactional_id: str, record_limit: Callable[[], RecordLimit] = RecordLimit
    ) -> None:
        ours = {"transactional.id": transactional_id, "transaction.timeout.ms": TIMEOUT_S * 1000}
        self._properties: dict[str, Any] = producer_properties(kafka) | ours | {"throttle_cb": _report_throttling}
        self._find_limit, self._limit = record_limit, RecordLimit()
        self._producer: Any = None
        self._ready = False
        self._caller: _Caller | None = None
        self._hung: list[Thread] = []

    def prepare(self, timeout_s: float = _SHORT_WAIT_S) -> RecordLimit:
        """Starts a producer if there is none. Once this returns, our last transaction has committed or aborted."""
        if self._ready:
            return self._limit
        with trying_to("start transactions"):
            if self._producer is None:
                self._limit = self._find_limit()
                batch_bytes = min(self._limit.batch_bytes, int(self._properties.get("batch.size", 2**31)))
                self._producer = Producer(self._properties | {"batch.size": batch_bytes})
            try:
                self._producer.init_transactions(timeout_s)
            except KafkaException as exception:
                if not exception.args[0].retriable():
                    self.close()
                raise
        self._ready = True
        return self._limit

    def commit(
        self, records: Iterable[Record], offsets: Callable[[], Mapping[Partition, Committed]] = dict, member: Any = None
    ) -> dict[Partition, int]:
        """Does what `Session.commit` promises. `member` is the consumer group metadata that goes with the offsets."""
        tracked: dict[Partition, int] = {}

        def track(_: KafkaError | None, message: Any) -> None:
            tracked[Partition(message.topic(), message.partition())] = message.offset()

        producer = self._producer
        with trying_to("commit", retriable=AbortedError):
            try:
                producer.begin_transaction()
                for record in _in_bursts(records):
                    _produce(producer, record, track if record.tracked else None)
                if positions := [TopicPartition(*partition, *offset) for partition, offset in offsets().items()]:
                    self._call(producer.send_offsets_to_transaction, positions, member, timeout_s=_OFFSETS_WAIT_S)
                self._call(producer.commit_transaction, timeout_s=TIMEOUT_S)
            except BaseException as error:
                if isinstance(error, KafkaException) and error.args[0].code() in _TOO_LARGE:
                    self.close()  # a topic's limit has been lowered, and the next producer looks it up again
                self._abort()
                raise
        return tracked

    def close(self) -> None:
        producer, self._producer, self._ready = self._producer, None, False
        if self._caller:
            self._caller.calls.put(None)
            self._caller = None
        if producer is not None:
            with suppress(KafkaException):
                producer.purge()
                producer.poll(0)

    def _abort(self) -> None:
        try:
            if self._ready:
                self._call(self._producer.abort_transaction, timeout_s=_SHORT_WAIT_S)
        except (KafkaException, AbortedError):
            self.close()

    def _call(self, function: Callable[..., None], *arguments: Any, timeout_s: float) -> None:
        """Calls the producer on another thread, which is abandoned with the producer if the call hangs.

        librdkafka can ignore its timeout for good after a coordinator has gone (its issues 5456 and 5511). Nothing
        ends such a call, so only a new process gets its threads and sockets back.
        """
        self._caller = caller = self._caller or _Caller()
        caller.calls.put(partial(function, *arguments, timeout_s))
        try:
            if error := caller.outcomes.get(timeout=timeout_s + 1):
                raise error
        except Empty:
            self.close()
            self._hung = [*filter(Thread.is_alive, self._hung), caller]
            if len(self._hung) >= _FATAL_HUNG_CALLS:
                raise FatalError(
                    f"{len(self._hung)} calls to the Kafka client have never returned, and each holds threads and "
                    "connections. Start the worker again: nothing is lost"
                ) from None
            raise AbortedError("the Kafka client did not answer in time") from None


def _in_bursts(records: Iterable[Record]) -> Iterator[Record]:
    """Holds records back until there are many. While they trickle in, each new partition costs a request of its own."""
    burst, size = [], 0
    for record in records:
        burst.append(record)
        size += len(record.value or b"")
        if size >= _BURST_BYTES or len(burst) >= _BURST_RECORDS:
            yield from burst
            burst, size = [], 0
    yield from burst


def _produce(producer: Any, record: Record, callback: Callable[[KafkaError | None, Message], None] | None) -> None:
    while True:
        try:
            producer.produce(record.topic, record.value, record.key, record.partition, callback, headers=record.headers)
            return
        except BufferError:  # ends at the latest when the queued records time out
            producer.poll(0.01)
        except KafkaException as exception:
            if exception.args[0].code() == KafkaError._STATE:
                producer.begin_transaction()  # which fails with what has really broken the transaction
            raise


def _report_throttling(event: Any) -> None:
    if event.throttle_time:
        logger.warning(
            "A broker holds back our writes for %d ms, as they pass a quota (producer_byte_rate or request_percentage)."
            " Flushes get smaller, and results come later",
            event.throttle_time * 1000,
        )
