"""The reader on librdkafka's consumer. It honours any setting, and pays for a Python object per record."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import methodcaller
from threading import Thread
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from ....sketches.native.column import Column
from ...failures import FatalError
from ...wire.blocks import Block, NullableColumn, Partition
from .. import read_rules
from ..errors import error_text, logger, raise_if_fatal
from ..properties import consumer_properties
from .bad_batch import BadBatchSearch
from .fetch_log import FetchLog

_Headers = dict[str, bytes | None]

_BLOCK_BYTES = 4 << 20
_POLL_S = 0.2  # statistics don't end a poll
_LONGEST_SILENCE_S = 15
_CLOSE_WAIT_S = 3
_UNREADABLE = {
    KafkaError._BAD_MSG: read_rules.DAMAGED,
    KafkaError._NOT_IMPLEMENTED: read_rules.DAMAGED,
    KafkaError._BAD_COMPRESSION: read_rules.NOT_UNPACKED,
}

# On a name that is not UTF-8, `headers` returns a broken list with an exception set. Python always notices that in
# this kind of call, but not in a plain one that it has optimised, where the list can then crash it.
_headers = methodcaller("headers")


@dataclass(slots=True)
class _Cursor(read_rules.Cursor):
    """A cursor, with what we must track because librdkafka does the fetching."""

    end_offset: int = 0
    out_of_range: bool = False
    search: BadBatchSearch | None = None  # while we find out where an unreadable batch ends

    def assignment(self, partition: Partition) -> TopicPartition:
        offset = self.search.probe if self.search else self.offset
        return TopicPartition(*partition, offset, leader_epoch=self.leader_epoch)


class MessageReader:
    """A `Reader` on a consumer with assigned partitions. It never joins `group_id`, and needs no permission on it."""

    def __init__(
        self, kafka: Mapping[str, str], *, group_id: str, keys: bool = False, headers: Sequence[str] = ()
    ) -> None:
        ours = {"group.id": group_id, "enable.partition.eof": True, "statistics.interval.ms": 1000}
        self._properties = consumer_properties(kafka) | ours
        self._keys, self._headers = keys, headers
        self._consumer: Any = None
        self._cursors: dict[Partition, _Cursor] = {}
        self._errors: list[KafkaError] = []
        self._statistics: list[str] = []
        self._fetch_log = FetchLog(self._properties)
        self._connection_error = ""
        self._repositioned: set[Partition] = set()  # what the last poll brought for these is outdated
        self._needs_new_client = False
        self._undrained: set[Partition] = set()
        self.is_caught_up = False

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._connect({partition: _Cursor(offset) for partition, offset in offsets.items()})

    def _connect(self, cursors: dict[Partition, _Cursor]) -> None:
        """Replaces the client, since a new one has no pending fetch to wait for and nothing stale in its queue."""
        self.close()
        self._cursors, self._needs_new_client = cursors, False
        self._errors, self._statistics = [], []
        self._undrained, self.is_caught_up = set(), False
        if cursors:
            callbacks = {"error_cb": self._errors.append, "stats_cb": self._statistics.append}
            self._fetch_log.fetches.clear()
            try:
                self._consumer = Consumer(self._properties | callbacks | self._fetch_log.properties)
            except KafkaException as error:
                raise FatalError(f"The settings under kafka can't be used: {error.args[0].str()}") from None
            self._consumer.incremental_assign([cursor.assignment(partition) for partition, cursor in cursors.items()])

    def read(self, timeout_s: float) -> list[Block]:
        if self._consumer is None:
            time.sleep(timeout_s)
            return []
        deadline = time.monotonic() + timeout_s
        while True:
            self._replace_a_stuck_client()
            self._skip_deleted_records()
            first = self._consumer.poll(min(_POLL_S, max(0, deadline - time.monotonic())))
            messages = [] if first is None else [first, *self._consumer.consume(read_rules.BLOCK_RECORDS - 1, 0)]
            self._check_client_errors()
            blocks = [*self._blocks_of(messages), *self._idle_blocks()]
            self._count_silence()
            self._note_drained(blocks, is_whole_queue=len(messages) < read_rules.BLOCK_RECORDS)
            if blocks or time.monotonic() >= deadline:
                return blocks

    @property
    def trouble(self) -> str | None:
        return read_rules.first_trouble({partition: cursor.failure for partition, cursor in self._cursors.items()})

    def close(self) -> None:
        """librdkafka can hang for good while it destroys a client, so that gets a thread which can be left behind."""
        if self._consumer is not None:
            closing = Thread(target=self._consumer.close, name="close", daemon=True)
            closing.start()
            closing.join(_CLOSE_WAIT_S)
            self._consumer = None

    def _note_drained(self, blocks: list[Block], *, is_whole_queue: bool) -> None:
        for block in blocks:
            if block.drained:
                self._undrained.discard(block.partition)
            else:
                self._undrained.add(block.partition)
        self.is_caught_up = bool(blocks) and is_whole_queue and not self._undrained

    def _check_client_errors(self) -> None:
        while self._errors:
            error = self._errors.pop(0)
            raise_if_fatal(error)
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                self._connection_error = error.str()

    def _blocks_of(self, messages: list[Any]) -> Iterator[Block]:
        """Sorts one poll's messages by partition. Each is a record, or an event such as an error or the log's end."""
        pending: dict[Partition, list[Any]] = {}  # records that are not yet in a block
        self._repositioned.clear()
        for (*key, are_records), run in groupby(messages, lambda m: (m.topic(), m.partition(), m.error() is None)):
            partition = Partition(*key)
            if partition in self._repositioned:
                continue
            if (cursor := self._cursors.get(partition)) and cursor.search:
                yield from self._note_probe(partition, cursor.search, run)
            elif are_records:
                pending.setdefault(partition, []).extend(run)
            else:
                yield from self._record_blocks(partition, pending.pop(partition, []))
                for event in run:
                    if partition not in self._repositioned:
                        yield from self._handle_event(partition, event)
        for partition, records in pending.items():
            yield from self._record_blocks(partition, records)

    def _record_blocks(self, partition: Partition, records: list[Any]) -> Iterator[Block]:
        """Cuts a partition's records into blocks of bounded size, and passes over any record that is too large."""
        if not records:
            return
        headers = list(map(_headers_of, records)) if self._headers else []
        sizes = np.fromiter(map(len, records), np.int64)
        if self._keys:
            sizes += [len(record.key() or b"") for record in records]
        for name in self._headers:
            sizes += [len(found.get(name) or b"") for found in headers]
        oversized = np.flatnonzero(sizes > read_rules.MAX_RECORD_BYTES).tolist()
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BLOCK_BYTES)) + 1  # there is one before each oversized record
        for start, stop in pairwise([0, *cuts.tolist(), len(records)]):
            if start in oversized:
                offset = records[start].offset()
                self._cursors[partition].missed.add_unreadable(offset, offset + 1, read_rules.RECORD_TOO_LARGE)
                start += 1
            yield self._block(partition, records[stop - 1].offset() + 1, records[start:stop], headers[start:stop])

    def _handle_event(self, partition: Partition, event: Any) -> Iterator[Block]:
        """Acts on a message that is no record: the log's end, an offset out of range, a bad batch or another error."""
        error, cursor = event.error(), self._cursors.get(partition)
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise read_rules.not_authorized(partition.topic)
        if cursor is None:
            raise_if_fatal(error)
        elif error.code() == KafkaError._PARTITION_EOF:
            yield self._block(partition, event.offset())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            cursor.search = None
            # librdkafka finds where the logs diverge, but tells it only in the text.
            if truncation := re.search(r"truncation detected.*broker end offset is (\d+)", error.str()):
                read_rules.log_truncation(partition, cursor.offset, int(truncation[1]))
                self._seek(partition, min(cursor.offset, int(truncation[1])))
            else:
                cursor.out_of_range = True
        elif error.code() in _UNREADABLE:
            # Where checksums are checked, only a batch that arrived intact gets as far as being unpacked.
            is_checked = str(self._properties["check.crcs"]).lower() == "true"
            is_in_log = is_checked and error.code() == KafkaError._BAD_COMPRESSION
            cursor.search = BadBatchSearch(event, cursor.offset, self._high_watermark(partition), is_in_log=is_in_log)
            if not is_in_log:
                cursor.failure = f"a batch after offset {cursor.offset - 1} arrives damaged"
            yield from self._continue_search(partition, cursor.search)
        else:
            raise_if_fatal(error)
            cursor.failure = error_text(error.code())

    def _note_probe(self, partition: Partition, search: BadBatchSearch, run: Iterator[Any]) -> Iterator[Block]:
        """Gives the search the first message that its probe brought, which tells whether that was inside the batch."""
        for message in run:
            error = message.error()
            if error is None or error.code() in (KafkaError._PARTITION_EOF, *_UNREADABLE):
                search.note(message)
                yield from self._continue_search(partition, search)
            else:
                yield from self._handle_event(partition, message)
            if partition in self._repositioned or not self._cursors[partition].search:
                return

    def _continue_search(self, partition: Partition, search: BadBatchSearch) -> Iterator[Block]:
        """Ends the search if it has a result. Either way, the next read starts a new client at the right offset."""
        cursor = self._cursors[partition]
        cursor.silent_s = 0
        if search.was_transient:
            cursor.search = None
        elif offsets := search.offsets:
            cursor.search = None
            cursor.missed.add_unreadable(offsets.start, offsets.stop, _UNREADABLE[search.code])
            yield self._block(partition, offsets.stop)
        # After a wrong checksum librdkafka takes some of the batch for a header, and fetches from a wild offset.
        self._repositioned.add(partition)
        self._needs_new_client = True

    def _replace_a_stuck_client(self) -> None:
        """Starts a new client if one is needed. librdkafka can stop fetching a partition and report no error."""
        is_silent = any(cursor.silent_s >= _LONGEST_SILENCE_S for cursor in self._cursors.values())
        if is_silent:
            logger.debug("Replacing a silent client: %s", self.trouble)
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
                    cursor.failure = error_text(error.args[0].code())
                    return  # the next read asks again
                cursor.missed.count += read_rules.deleted_offsets(partition, cursor.offset, log_start)
                self._seek(partition, log_start)

    def _seek(self, partition: Partition, offset: int) -> None:
        cursor = self._cursors[partition]
        cursor.offset, cursor.leader_epoch, cursor.out_of_range, cursor.silent_s = offset, -1, False, 0
        self._repositioned.add(partition)
        self._consumer.incremental_unassign([TopicPartition(*partition)])
        self._consumer.incremental_assign([cursor.assignment(partition)])

    def _idle_blocks(self) -> Iterator[Block]:
        """Empty blocks for partitions that a fetch has found still at their end. librdkafka reports that only once."""
        fetches, self._fetch_log.fetches = self._fetch_log.fetches, {}
        for partition, fetch in fetches.items():
            if not (cursor := self._cursors.get(partition)) or fetch.error == KafkaError.OFFSET_OUT_OF_RANGE:
                continue
            if fetch.error:
                cursor.failure = error_text(fetch.error)
            elif fetch.stable_offset <= cursor.offset <= fetch.end_offset and not cursor.search:
                cursor.failure = None
                if cursor.is_block_due:
                    yield self._block(partition, cursor.offset)

    def _count_silence(self) -> None:
        """Counts a silent second for each partition whenever librdkafka gives statistics, and diagnoses long ones."""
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
            if cursor.silent_s >= read_rules.LONG_SILENCE_S:
                cursor.failure = cursor.failure or self._cause_of_silence(state, answering)
        if answering:
            self._connection_error = ""
            self._check_access(report["topics"])

    def _cause_of_silence(self, state: dict[str, Any] | None, answering: set[int]) -> str:
        """`state` is the partition's entry in librdkafka's statistics, and `answering` holds ids of brokers."""
        leader = state["leader"] if state else -1
        if state and leader < 0 and answering:
            code = KafkaError.UNKNOWN_TOPIC_OR_PART if state["unknown"] else KafkaError.LEADER_NOT_AVAILABLE
            return error_text(code)
        if state and leader in answering:
            # librdkafka drops the error of a fetch that fails as a whole.
            return f"broker {leader} answers, but not for this partition (fetch state: {state['fetch_state']})"
        who = f"broker {leader} does not answer" if leader >= 0 else "no broker answers"
        return f"{who}: {self._connection_error}" if self._connection_error else who

    def _check_access(self, topics: dict[str, Any]) -> None:
        """Raises for a topic that we may not even describe, which librdkafka takes for one that is yet to be made."""
        for topic, state in topics.items():
            if any(partition["unknown"] for partition in state["partitions"].values()):
                with suppress(KafkaException):
                    error = self._consumer.list_topics(topic, timeout=1).topics[topic].error
                    if error is not None and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                        raise read_rules.not_authorized(topic)

    def _high_watermark(self, partition: Partition) -> int:
        return self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)[1]

    def _block(
        self, partition: Partition, next_offset: int, records: Sequence[Any] = (), headers: Sequence[_Headers] = ()
    ) -> Block:
        """Makes a block of these records, and moves the partition's cursor to `next_offset`."""
        cursor = self._cursors[partition]
        high = self._high_watermark(partition)
        # After a failed fetch there is no watermark, and "at the end" must not be claimed on a guess.
        cursor.end_offset = high if high >= 0 else max(cursor.end_offset, next_offset + 1)
        missed = cursor.advance(next_offset)
        if records and (epoch := records[-1].leader_epoch()) is not None:
            cursor.leader_epoch = epoch
        return Block(
            partition,
            values=_nullable([record.value() for record in records]),
            timestamps_ms=np.array([record.timestamp()[1] for record in records], np.int64),
            offsets=np.array([record.offset() for record in records], np.int64),
            next_offset=next_offset,
            end_offset=cursor.end_offset,
            missed=missed.count,
            keys=_nullable([record.key() for record in records]) if self._keys else None,
            headers={name: _nullable([found.get(name) for found in headers]) for name in self._headers},
            unreadable=missed.unreadable,
        )


def _nullable(rows: list[bytes | None]) -> NullableColumn:
    return NullableColumn(Column.of([row or b"" for row in rows]), np.array([row is None for row in rows], np.bool_))


def _headers_of(record: Any) -> _Headers:
    try:
        return dict(_headers(record) or ())
    except (SystemError, UnicodeDecodeError):  # confluent-kafka gives all of a record's headers or none
        return {}
