"""Kafka's logs, transactions and groups in memory, with nothing left to timing."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from topstream.agents.failures import AbortedError, UnavailableError
from topstream.agents.runtime.limits import WriteLimits
from topstream.agents.runtime.ports import Committed
from topstream.agents.wire.blocks import Block, NullableColumn, Partition
from topstream.agents.wire.records import MAX_VALUE_BYTES
from topstream.sketches.native.column import Column


class Crash(BaseException):
    """The process is gone, wherever it was."""


@dataclass(eq=False)
class Transaction:
    state: str = "open"
    partitions: dict = field(default_factory=dict)  # the first offset in each
    group: object = None
    offsets: dict = field(default_factory=dict)


@dataclass(slots=True)
class Entry:
    key: bytes | None
    value: bytes | None
    timestamp_ms: int = 0
    transaction: Transaction | None = None
    headers: list | None = None

    @property
    def visible(self):
        return self.transaction is None or self.transaction.state == "committed"


class Group:
    def __init__(self, kafka, topics):
        self.kafka, self.topics = kafka, topics
        self.members, self.generation, self.assignment, self.offsets = [], 0, {}, {}
        self.labels = {}  # by partition and offset, so that an offset which a test sets has none

    def rebalance(self, choose=None):
        self.generation += 1
        self.assignment = defaultdict(set)
        partitions = [Partition(topic, n) for topic in self.topics for n in range(self.kafka.counts[topic])]
        for index, partition in enumerate(partitions if self.members else []):
            self.assignment[choose(self.members) if choose else self.members[index % len(self.members)]].add(partition)

    def expel(self, session):
        if session in self.members:
            self.members.remove(session)
            self.rebalance()


class Kafka:
    """Also serves as the `Cluster`. In a log, None stands for a transaction marker or a record that was removed."""

    def __init__(self, counts, choose_size=lambda: 1000):
        self.counts, self.choose_size = dict(counts), choose_size
        self.logs, self.starts = defaultdict(list), defaultdict(int)
        self.groups, self.open, self.stalled = {}, [], set()
        self.senders, self.incarnations = itertools.count(), defaultdict(int)

    def partition_counts(self, topics):
        return {topic: self.counts[topic] for topic in topics}

    def log_ranges(self, partitions, *, stable=False):
        return {p: range(self.starts[p], self.stable_end(p) if stable else len(self.logs[p])) for p in partitions}

    def log_ends(self, partitions):
        return {partition: len(self.logs[partition]) for partition in partitions}

    def topic_ids(self, topics):
        return {topic: f"{topic}#{self.incarnations[topic]}" for topic in topics}

    def recreate(self, topic):
        """Deletes a topic and creates it again. The groups keep their offsets, as they do under a running worker."""
        self.incarnations[topic] += 1
        for partition in [partition for partition in self.logs if partition.topic == topic]:
            self.logs[partition], self.starts[partition] = [], 0

    def trim(self, offsets):
        self.starts.update(offsets)

    def reader(self):
        return Reader(self)

    def stable_end(self, partition):
        firsts = [each.partitions[partition] for each in self.open if partition in each.partitions]
        return min(firsts, default=len(self.logs[partition]))

    def end(self, transaction, state):
        if transaction.state == "open":
            transaction.state = state
            self.open.remove(transaction)
            for partition in transaction.partitions:
                self.logs[partition].append(None)
            if state == "committed" and transaction.group:
                for partition, (offset, label) in transaction.offsets.items():
                    transaction.group.offsets[partition], transaction.group.labels[partition, offset] = offset, label

    def committed(self, topic):
        logs = [log for partition, log in sorted(self.logs.items()) if partition.topic == topic]
        return [entry for log in logs for entry in log if entry and entry.visible]

    def compact(self, partition, up_to=None):
        """Kafka's cleaner may stop anywhere, even inside a transaction that has committed."""
        log, newest = self.logs[partition], set()
        for offset in reversed(range(self.stable_end(partition))[:up_to]):
            if (entry := log[offset]) and entry.visible and entry.key not in newest:
                newest.add(entry.key)
            else:
                log[offset] = None


def _nullable(rows):
    return NullableColumn(Column.of([row or b"" for row in rows]), np.array([row is None for row in rows], bool))


class Reader:
    trouble, is_caught_up = None, False

    def __init__(self, kafka):
        self._kafka, self._positions = kafka, {}

    def assign(self, offsets):
        self._positions = dict(offsets)

    def read(self, timeout_s):
        blocks = [self._block(partition) for partition in sorted(self._positions.keys() - self._kafka.stalled)]
        self.is_caught_up = bool(blocks) and all(block.drained for block in blocks)
        return blocks

    def close(self):
        pass

    def _block(self, partition):
        kafka, log = self._kafka, self._kafka.logs[partition]
        if self._positions[partition] > len(log):
            raise AbortedError("the offset is beyond the end")
        start = max(self._positions[partition], kafka.starts[partition])
        missed = start - self._positions[partition]
        stop = self._positions[partition] = max(start, min(start + kafka.choose_size(), kafka.stable_end(partition)))
        offsets = [offset for offset in range(start, stop) if log[offset] and log[offset].visible]
        if not offsets:
            return Block(partition, _NO_ROWS, _NO_NUMBERS, _NO_NUMBERS, stop, len(log), missed, _NO_ROWS)
        entries = [log[offset] for offset in offsets]
        values, keys = _nullable([each.value for each in entries]), _nullable([each.key for each in entries])
        timestamps_ms = np.array([each.timestamp_ms for each in entries], np.int64)
        offsets, stable = np.array(offsets, np.int64), kafka.stable_end(partition)
        return Block(partition, values, timestamps_ms, offsets, stop, len(log), missed, keys, stable_offset=stable)


_NO_ROWS, _NO_NUMBERS = _nullable([]), np.empty(0, np.int64)


class Session:
    """Like the real broker, this one checks a member's generation when offsets are sent, and nothing else.

    `interrupt(stage)` is called between the steps of a commit. It may raise, or let others act.
    """

    def __init__(self, kafka, group, topics, interrupt=lambda stage: None):
        self._kafka, self._interrupt = kafka, interrupt
        self.group = kafka.groups.setdefault(group, Group(kafka, topics))
        self.group.topics = topics
        self.reader, self.sender = kafka.reader(), b"%d" % next(kafka.senders)
        self.owned, self._generation, self.limits = set(), None, WriteLimits(MAX_VALUE_BYTES)
        self.out_of_touch = False  # it hears of no rebalance, as if it had been stopped
        self.group.members.append(self)
        self.group.rebalance()

    def poll(self):
        if self.out_of_touch:
            return False
        before, missed_one = self.owned, self._generation not in (self.group.generation, self.group.generation - 1)
        if self not in self.group.members:
            self.group.members.append(self)
            self.group.rebalance()
            missed_one = True
        self.owned, self._generation = set(self.group.assignment[self]), self.group.generation
        return missed_one or self.owned != before

    def committed(self):
        if any(each.group is self.group and each.offsets.keys() & self.owned for each in self._kafka.open):
            raise UnavailableError("the offsets are not stable")
        offsets, labels = self.group.offsets, self.group.labels
        return {
            key: Committed(offsets[key], labels.get((key, offsets[key]), "")) if key in offsets else None
            for key in sorted(self.owned)
        }

    def commit(self, records, offsets):
        kafka, transaction, tracked = self._kafka, Transaction(), {}
        kafka.open.append(transaction)
        try:
            for record in records:
                partition = Partition(record.topic, max(record.partition, 0))
                self._check(transaction)
                transaction.partitions.setdefault(partition, len(kafka.logs[partition]))
                if record.tracked:
                    tracked[partition] = len(kafka.logs[partition])
                kafka.logs[partition].append(Entry(record.key, record.value, 0, transaction, record.headers))
                self._interrupt("record")
            if positions := offsets():
                if self._generation != self.group.generation or self not in self.group.members:
                    raise AbortedError("fenced")
                transaction.group, transaction.offsets = self.group, dict(positions)
            self._interrupt("offsets")
            self._check(transaction)
            kafka.end(transaction, "committed")
            self._interrupt("committed")
        except Exception:
            kafka.end(transaction, "aborted")
            raise
        return tracked

    def close(self):
        self.group.expel(self)

    @staticmethod
    def _check(transaction):
        if transaction.state != "open":
            raise AbortedError("the transaction timed out")
