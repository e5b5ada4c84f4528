"""The reader on confluent-kafka: it takes any librdkafka setting, and pays for a Python object per record."""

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

from ...sketches.column import Column
from ..blocks import Block, NullableColumn, Partition
from ..failures import FatalError
from . import read_failures
from .properties import consumer_properties

_BLOCK_RECORDS = 20_000
_BLOCK_BYTES = 4 << 20
_POLL_S = 0.2  # statistics don't end a poll
_LONGEST_SILENCE_S = 15
_UNREADABLE = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED, KafkaError.INVALID_MSG)

# On a name that is not UTF-8, `headers` returns a broken list with an exception set. Python always notices that in
# this kind of call, but not in a plain one that it has optimised, where the list can then crash it.
_headers = methodcaller("headers")


@dataclass(slots=True)
class _Cursor:
    offset: int
    end_offset: int = 0
    missed: int = 0
    out_of_range: bool = False
    silent_s: int = 0  # counted in librdkafka's reports, so only while we read
    was_fetched: bool = True  # by the last report
    epoch: int = -1  # of the leader that wrote the last record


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

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._connect({partition: _Cursor(offset) for partition, offset in offsets.items()})

    def _connect(self, cursors: dict[Partition, _Cursor]) -> None:
        # A new client has no fetch to wait for and nothing stale in its queue, and no client costs nothing.
        self.close()
        self._cursors = cursors
        self._errors, self._statistics = [], []
        if cursors:
            callbacks = {"error_cb": self._errors.append, "stats_cb": self._statistics.append}
            try:
                self._consumer = Consumer(self._properties | callbacks)
            except KafkaException as error:
                raise FatalError(f"The settings under kafka can't be used: {error.args[0].str()}") from None
            starts = [TopicPartition(*key, each.offset, leader_epoch=each.epoch) for key, each in cursors.items()]
            self._consumer.incremental_assign(starts)

    def read(self, timeout_s: float) -> list[Block]:
        if self._consumer is None:
            time.sleep(timeout_s)
            return []
        deadline = time.monotonic() + timeout_s
        while True:
            self._replace_a_silent_client()
            self._skip_deleted_records()
            first = self._consumer.poll(min(_POLL_S, max(0, deadline - time.monotonic())))
            messages = [] if first is None else [first, *self._consumer.consume(_BLOCK_RECORDS - 1, 0)]
            while self._errors:
                read_failures.raise_if_fatal(self._errors.pop())
            blocks = [*self._blocks_of(messages), *self._blocks_of_resting_partitions()]
            if blocks or time.monotonic() >= deadline:
                return blocks

    @property
    def trouble(self) -> str | None:
        silent = (partition for partition, cursor in self._cursors.items() if cursor.silent_s >= 5)
        return next((read_failures.trouble(partition, "the broker does not answer") for partition in silent), None)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    def _blocks_of(self, messages: list[Any]) -> Iterator[Block]:
        runs: dict[Partition, list[Any]] = {}
        for (*key, are_records), run in groupby(messages, lambda m: (m.topic(), m.partition(), m.error() is None)):
            partition = Partition(*key)
            if are_records:
                runs.setdefault(partition, []).extend(run)
                continue
            yield from self._blocks_of_run(partition, runs.pop(partition, []))
            for event in run:
                yield from self._handle_event(partition, event)
        for partition, records in runs.items():
            yield from self._blocks_of_run(partition, records)

    def _blocks_of_run(self, partition: Partition, records: list[Any]) -> Iterator[Block]:
        if not records:
            return
        cuts = np.flatnonzero(np.diff(np.fromiter(map(len, records), np.int64).cumsum() // _BLOCK_BYTES)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(records)]):
            yield self._block(partition, records[start:stop], records[stop - 1].offset() + 1)

    def _handle_event(self, partition: Partition, event: Any) -> Iterator[Block]:
        error = event.error()
        if error.code() == KafkaError._PARTITION_EOF:
            yield self._block(partition, [], event.offset())
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            cursor = self._cursors[partition]
            # librdkafka finds where the logs diverge, but tells it only in the text.
            if truncation := re.search(r"truncation detected.*broker end offset is (\d+)", error.str()):
                read_failures.log_truncation(partition, cursor.offset, int(truncation[1]))
                self._move(partition, min(cursor.offset, int(truncation[1])))
            else:
                cursor.out_of_range = True
        elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise read_failures.not_authorized(partition.topic)
        elif error.code() in _UNREADABLE and partition in self._cursors:
            raise read_failures.unreadable(partition, self._cursors[partition].offset, error.str())
        else:
            read_failures.raise_if_fatal(error)

    def _replace_a_silent_client(self) -> None:
        """After a broker's restart a client has been seen to fetch nothing more, and to report no error."""
        cursors = self._cursors
        if any(cursor.silent_s >= _LONGEST_SILENCE_S for cursor in cursors.values()):
            self._connect(
                {key: _Cursor(old.offset, missed=old.missed, epoch=old.epoch) for key, old in cursors.items()}
            )

    def _skip_deleted_records(self) -> None:
        for partition, cursor in self._cursors.items():
            if cursor.out_of_range:
                try:
                    log_start, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), timeout=1)
                except KafkaException:
                    return  # the next read asks again
                cursor.missed += read_failures.offsets_missed(partition, cursor.offset, log_start)
                self._move(partition, log_start)

    def _move(self, partition: Partition, offset: int) -> None:
        self._cursors[partition] = _Cursor(offset, missed=self._cursors[partition].missed)
        self._consumer.incremental_unassign([TopicPartition(*partition)])
        self._consumer.incremental_assign([TopicPartition(*partition, offset)])

    def _blocks_of_resting_partitions(self) -> Iterator[Block]:
        """librdkafka reports an end only once. Its statistics tell whether the broker still answers the fetches."""
        if not self._statistics:
            return
        report = msgspec.json.decode(self._statistics[-1])
        self._statistics.clear()
        answering = {b["nodeid"] for b in report["brokers"].values() if b["state"] == "UP" and 0 <= b["rxidle"] < 1e6}
        # In a backlog, a partition may only be waiting for its turn.
        is_busy = any(not each.silent_s and each.offset < each.end_offset for each in self._cursors.values())
        for partition, cursor in self._cursors.items():
            cursor.silent_s = 1 if is_busy else cursor.silent_s + 1
            state = report["topics"].get(partition.topic, {}).get("partitions", {}).get(str(partition.number))
            is_fetched = state and state["fetch_state"] == "active" and state["broker"] in answering
            # Just after a reconnection, the offsets in a report are still those from before it.
            was_fetched, cursor.was_fetched = cursor.was_fetched, bool(is_fetched)
            if is_fetched and was_fetched and 0 <= state["ls_offset"] <= cursor.offset:
                yield self._block(partition, [], cursor.offset)
        if answering:
            self._check_access(report["topics"])

    def _check_access(self, topics: dict[str, Any]) -> None:
        """A topic that we may not even describe looks to librdkafka like one that has yet to be created."""
        for topic, state in topics.items():
            if any(partition["unknown"] for partition in state["partitions"].values()):
                with suppress(KafkaException):
                    error = self._consumer.list_topics(topic, timeout=1).topics[topic].error
                    if error is not None and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                        raise read_failures.not_authorized(topic)

    def _block(self, partition: Partition, records: list[Any], next_offset: int) -> Block:
        cursor = self._cursors[partition]
        _, high = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        # After a failed fetch there is no watermark, and "at the end" must not be claimed on a guess.
        cursor.end_offset = high if high >= 0 else max(cursor.end_offset, next_offset + 1)
        missed, cursor.missed, cursor.offset = cursor.missed, 0, next_offset
        cursor.silent_s = 0
        if records and (epoch := records[-1].leader_epoch()) is not None:
            cursor.epoch = epoch
        headers = list(map(_headers_of, records)) if self._headers else []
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
        )


def _nullable(rows: list[bytes | None]) -> NullableColumn:
    return NullableColumn(Column.of([row or b"" for row in rows]), np.array([row is None for row in rows], np.bool_))


def _headers_of(record: Any) -> dict[str, bytes | None]:
    try:
        return dict(_headers(record) or ())
    except (SystemError, UnicodeDecodeError):  # confluent-kafka gives all of a record's headers or none
        return {}
