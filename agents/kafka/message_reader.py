"""The reader on confluent-kafka: it takes any librdkafka setting, and pays for a Python object per record."""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import methodcaller
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from ...sketches.native.column import Column
from ..failures import FatalError
from ..wire.blocks import Block, NullableColumn, Partition, UnreadableBatch
from . import read_failures
from .bad_batch import BadBatch
from .fetch_log import FetchLog
from .properties import consumer_properties

_BLOCK_RECORDS = 20_000
_BLOCK_BYTES = 4 << 20
_POLL_S = 0.2  # statistics don't end a poll
_LONGEST_SILENCE_S = 15
_UNREADABLE = {
    KafkaError._BAD_MSG: read_failures.DAMAGED,
    KafkaError._NOT_IMPLEMENTED: read_failures.DAMAGED,
    KafkaError._BAD_COMPRESSION: read_failures.NOT_UNPACKED,
}

# On a name that is not UTF-8, `headers` returns a broken list with an exception set. Python always notices that in
# this kind of call, but not in a plain one that it has optimised, where the list can then crash it.
_headers = methodcaller("headers")


@dataclass(slots=True)
class _Cursor:
    offset: int
    end_offset: int = 0
    missed: int = 0
    unreadable: tuple[UnreadableBatch, ...] = ()
    out_of_range: bool = False
    silent_s: int = 0  # counted in librdkafka's reports, so only while we read
    reported_at_s: float = -math.inf
    epoch: int = -1  # of the leader that wrote the last record
    failure: str | None = None  # why the partition can't be fetched, until a fetch succeeds
    bad_batch: BadBatch | None = None  # while we find out where it ends

    def pass_over(self, first_offset: int, stop_offset: int, reason: str) -> None:
        self.unreadable += (UnreadableBatch(first_offset, stop_offset - first_offset, reason),)
        self.missed += stop_offset - first_offset

    def start(self, partition: Partition) -> TopicPartition:
        """What to assign, so that librdkafka goes on from here."""
        offset = self.bad_batch.probe if self.bad_batch else self.offset
        return TopicPartition(*partition, offset, leader_epoch=self.epoch)


class MessageReader:
    """A `Reader`. It never joins `group_id`, and needs no permission on it."""

    def __init__(
        self, kafka: Mapping[str, str], *, group_id: str, keys: bool = False, headers: Sequence[str] = ()
    ) -> None:
        self._properties = consumer_properties(kafka) | {
            "group.id": group_id,
            "enable.partition.eof": True,
            "statistics.interval.ms": 1000,
        }
        self._keys, self._headers = keys, headers
        self._consumer: Any = None
        self._cursors: dict[Partition, _Cursor] = {}
        self._errors: list[KafkaError] = []
        self._statistics: list[str] = []
        self._fetch_log = FetchLog(self._properties)
        self._connection_error = ""
        self._moved: set[Partition] = set()  # what the last poll brought for these is outdated
        self._needs_new_client = False

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._connect({partition: _Cursor(offset) for partition, offset in offsets.items()})

    def _connect(self, cursors: dict[Partition, _Cursor]) -> None:
        # A new client has no fetch to wait for and nothing stale in its queue, and no client costs nothing.
        self.close()
        self._cursors, self._needs_new_client = cursors, False
        self._errors, self._statistics = [], []
        if cursors:
            callbacks = {"error_cb": self._errors.append, "stats_cb": self._statistics.append}
            self._fetch_log.answers.clear()
            try:
                self._consumer = Consumer(self._properties | callbacks | self._fetch_log.properties)
            except KafkaException as error:
                raise FatalError(f"The settings under kafka can't be used: {error.args[0].str()}") from None
            self._consumer.incremental_assign([cursor.start(partition) for partition, cursor in cursors.items()])

    def read(self, timeout_s: float) -> list[Block]:
        if self._consumer is None:
            time.sleep(timeout_s)
            return []
        deadline = time.monotonic() + timeout_s
        while True:
            self._replace_a_lost_client()
            self._skip_deleted_records()
            first = self._consumer.poll(min(_POLL_S, max(0, deadline - time.monotonic())))
            messages = [] if first is None else [first, *self._consumer.consume(_BLOCK_RECORDS - 1, 0)]
            while self._errors:
                error = self._errors.pop(0)
                read_failures.raise_if_fatal(error)
                if error.code() != KafkaError._ALL_BROKERS_DOWN:
                    self._connection_error = error.str()
            blocks = [*self._blocks_of(messages), *self._blocks_of_resting_partitions()]
            self._count_silence()
            if blocks or time.monotonic() >= deadline:
                return blocks

    @property
    def trouble(self) -> str | None:
        failures = ((partition, cursor.failure) for partition, cursor in self._cursors.items())
        return next((read_failures.trouble(partition, cause) for partition, cause in failures if cause), None)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    def _blocks_of(self, messages: list[Any]) -> Iterator[Block]:
        runs: dict[Partition, list[Any]] = {}
        self._moved.clear()
        for (*key, are_records), run in groupby(messages, lambda m: (m.topic(), m.partition(), m.error() is None)):
            partition = Partition(*key)
            if partition in self._moved:
                continue
            if (cursor := self._cursors.get(partition)) and cursor.bad_batch:
                yield from self._follow_up(partition, cursor.bad_batch, run)
            elif are_records:
                runs.setdefault(partition, []).extend(run)
            else:
                yield from self._blocks_of_run(partition, runs.pop(partition, []))
                for event in run:
                    if partition not in self._moved:
                        yield from self._handle_event(partition, event)
        for partition, records in runs.items():
            yield from self._blocks_of_run(partition, records)

    def _blocks_of_run(self, partition: Partition, records: list[Any]) -> Iterator[Block]:
        if not records:
            return
        headers = list(map(_headers_of, records)) if self._headers else []
        sizes = np.fromiter(map(len, records), np.int64)
        if self._keys:
            sizes += [len(record.key() or b"") for record in records]
        for name in self._headers:
            sizes += [len(found.get(name) or b"") for found in headers]
        oversized = np.flatnonzero(sizes > read_failures.MAX_RECORD_BYTES).tolist()
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BLOCK_BYTES)) + 1  # there is one before each oversized record
        for start, stop in pairwise([0, *cuts.tolist(), len(records)]):
            if start in oversized:
                offset = records[start].offset()
                self._cursors[partition].pass_over(offset, offset + 1, read_failures.RECORD_TOO_LARGE)
                start += 1
            yield self._block(partition, records[stop - 1].offset() + 1, records[start:stop], headers[start:stop])

    def _handle_event(self, partition: Partition, event: Any) -> Iterator[Block]:
        error, cursor = event.error(), self._cursors.get(partition)
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise read_failures.not_authorized(partition.topic)
        if cursor is None:
            read_failures.raise_if_fatal(error)
        elif error.code() == KafkaError._PARTITION_EOF:
            yield self._block(partition, event.offset())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            cursor.bad_batch = None
            # librdkafka finds where the logs diverge, but tells it only in the text.
            if truncation := re.search(r"truncation detected.*broker end offset is (\d+)", error.str()):
                read_failures.log_truncation(partition, cursor.offset, int(truncation[1]))
                self._move(partition, min(cursor.offset, int(truncation[1])))
            else:
                cursor.out_of_range = True
        elif error.code() in _UNREADABLE:
            _, high = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
            # Where checksums are checked, only a batch that arrived intact gets as far as being unpacked.
            is_checked = str(self._properties["check.crcs"]).lower() == "true"
            is_stored = is_checked and error.code() == KafkaError._BAD_COMPRESSION
            cursor.bad_batch = BadBatch(event, cursor.offset, high, is_stored=is_stored)
            cursor.failure = (
                cursor.failure if is_stored else f"a batch after offset {cursor.offset - 1} arrives damaged"
            )
            yield from self._go_on_with(partition, cursor.bad_batch)
        else:
            read_failures.raise_if_fatal(error)
            cursor.failure = read_failures.error_text(error.code())

    def _follow_up(self, partition: Partition, bad_batch: BadBatch, run: Iterator[Any]) -> Iterator[Block]:
        """The first message that a probe brings tells whether the probe is within the bad batch."""
        for message in run:
            error = message.error()
            if error is None or error.code() in (KafkaError._PARTITION_EOF, *_UNREADABLE):
                bad_batch.note(message)
                yield from self._go_on_with(partition, bad_batch)
            else:
                yield from self._handle_event(partition, message)
            if partition in self._moved or not self._cursors[partition].bad_batch:
                return

    def _go_on_with(self, partition: Partition, bad_batch: BadBatch) -> Iterator[Block]:
        cursor = self._cursors[partition]
        cursor.silent_s = 0
        if bad_batch.is_gone:
            cursor.bad_batch = None
        elif offsets := bad_batch.offsets:
            cursor.bad_batch = None
            cursor.pass_over(offsets.start, offsets.stop, _UNREADABLE[bad_batch.code])
            yield self._block(partition, offsets.stop)
        # After a wrong checksum librdkafka takes some of the batch for a header, and fetches from a wild offset.
        self._moved.add(partition)
        self._needs_new_client = True

    def _replace_a_lost_client(self) -> None:
        """librdkafka can stop fetching a partition without reporting any error. A new client starts from scratch."""
        is_silent = any(cursor.silent_s >= _LONGEST_SILENCE_S for cursor in self._cursors.values())
        if is_silent:
            read_failures.logger.debug("Replacing a silent client: %s", self.trouble)
        if is_silent or self._needs_new_client:
            for cursor in self._cursors.values():
                cursor.silent_s, cursor.out_of_range = 0, False
            self._connect(self._cursors)

    def _skip_deleted_records(self) -> None:
        for partition, cursor in self._cursors.items():
            if cursor.out_of_range:
                try:
                    log_start, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), timeout=1)
                except KafkaException as error:
                    cursor.failure = read_failures.error_text(error.args[0].code())
                    return  # the next read asks again
                cursor.missed += read_failures.offsets_missed(partition, cursor.offset, log_start)
                self._move(partition, log_start)

    def _move(self, partition: Partition, offset: int) -> None:
        cursor = self._cursors[partition]
        cursor.offset, cursor.epoch, cursor.out_of_range, cursor.silent_s = offset, -1, False, 0
        self._moved.add(partition)
        self._consumer.incremental_unassign([TopicPartition(*partition)])
        self._consumer.incremental_assign([cursor.start(partition)])

    def _blocks_of_resting_partitions(self) -> Iterator[Block]:
        """librdkafka reports an end only once. After that, only a fetch that succeeds shows that it still holds."""
        answers, self._fetch_log.answers = self._fetch_log.answers, {}
        for partition, answer in answers.items():
            if not (cursor := self._cursors.get(partition)) or answer.error == KafkaError.OFFSET_OUT_OF_RANGE:
                continue
            if answer.error:
                cursor.failure = read_failures.error_text(answer.error)
            elif answer.stable_offset <= cursor.offset <= answer.end_offset and not cursor.bad_batch:
                cursor.failure = None
                if time.monotonic() - cursor.reported_at_s >= read_failures.REPORT_S:
                    yield self._block(partition, cursor.offset)

    def _count_silence(self) -> None:
        if not self._statistics:
            return
        report = msgspec.json.decode(self._statistics[-1])
        self._statistics.clear()
        answering = {
            broker["nodeid"]
            for broker in report["brokers"].values()
            if broker["state"] == "UP" and (0 <= broker["rxidle"] < 1e6 or not broker["waitresp_cnt"])
        }
        is_busy = any(not each.silent_s and each.offset < each.end_offset for each in self._cursors.values())
        for partition, cursor in self._cursors.items():
            state = report["topics"].get(partition.topic, {}).get("partitions", {}).get(str(partition.number))
            # In a backlog, a partition may only be waiting for its turn.
            is_fetched = state and state["leader"] in answering - {-1} and state["fetch_state"] == "active"
            cursor.silent_s = 1 if is_busy and is_fetched else cursor.silent_s + 1
            if cursor.silent_s >= read_failures.LONG_SILENCE_S:
                cursor.failure = cursor.failure or self._cause_of_silence(state, answering)
        if answering:
            self._connection_error = ""
            self._check_access(report["topics"])

    def _cause_of_silence(self, state: dict[str, Any] | None, answering: set[int]) -> str:
        """`state` is what librdkafka's statistics say of the partition."""
        leader = state["leader"] if state else -1
        if state and leader < 0 and answering:
            code = KafkaError.UNKNOWN_TOPIC_OR_PART if state["unknown"] else KafkaError.LEADER_NOT_AVAILABLE
            return read_failures.error_text(code)
        if state and leader in answering:
            # librdkafka drops the error of a fetch that fails as a whole.
            return f"broker {leader} answers, but not for this partition (fetch state: {state['fetch_state']})"
        who = f"broker {leader} does not answer" if leader >= 0 else "no broker answers"
        return f"{who}: {self._connection_error}" if self._connection_error else who

    def _check_access(self, topics: dict[str, Any]) -> None:
        """A topic that we may not even describe looks to librdkafka like one that has yet to be created."""
        for topic, state in topics.items():
            if any(partition["unknown"] for partition in state["partitions"].values()):
                with suppress(KafkaException):
                    error = self._consumer.list_topics(topic, timeout=1).topics[topic].error
                    if error is not None and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                        raise read_failures.not_authorized(topic)

    def _block(
        self,
        partition: Partition,
        next_offset: int,
        records: Sequence[Any] = (),
        headers: Sequence[Mapping[str, bytes | None]] = (),
    ) -> Block:
        cursor = self._cursors[partition]
        _, high = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        # After a failed fetch there is no watermark, and "at the end" must not be claimed on a guess.
        cursor.end_offset = high if high >= 0 else max(cursor.end_offset, next_offset + 1)
        missed, cursor.missed, cursor.offset = cursor.missed, 0, next_offset
        unreadable, cursor.unreadable = cursor.unreadable, ()
        cursor.silent_s, cursor.failure, cursor.reported_at_s = 0, None, time.monotonic()
        if records and (epoch := records[-1].leader_epoch()) is not None:
            cursor.epoch = epoch
        return Block(
            partition,
            values=_nullable([record.value() for record in records]),
            timestamps_ms=np.array([record.timestamp()[1] for record in records], np.int64),
            offsets=np.array([record.offset() for record in records], np.int64),
            next_offset=next_offset,
            end_offset=cursor.end_offset,
            missed=missed,
            keys=_nullable([record.key() for record in records]) if self._keys else None,
            headers={name: _nullable([found.get(name) for found in headers]) for name in self._headers},
            unreadable=unreadable,
        )


def _nullable(rows: list[bytes | None]) -> NullableColumn:
    return NullableColumn(Column.of([row or b"" for row in rows]), np.array([row is None for row in rows], np.bool_))


def _headers_of(record: Any) -> dict[str, bytes | None]:
    try:
        return dict(_headers(record) or ())
    except (SystemError, UnicodeDecodeError):  # confluent-kafka gives all of a record's headers or none
        return {}
