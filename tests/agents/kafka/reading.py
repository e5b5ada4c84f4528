"""Writes records, reads them back as plain tuples, and checks on the way what every block promises."""

import logging
import time
from typing import NamedTuple

from confluent_kafka import Producer

from topstream.agents.kafka.readers import open_event_reader
from topstream.config.settings import Settings

HEADERS = ("trace", "a-name-of-more-than-sixteen-bytes")


class Record(NamedTuple):
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    headers: tuple = (None, None)  # the values of HEADERS


def open_reader(kind, kafka):
    kafka = {"bootstrap.servers": kafka} if isinstance(kafka, str) else kafka
    return open_event_reader(
        Settings.model_construct(id="readers", kafka=kafka, reader=kind), keys=True, headers=HEADERS
    )


def records_of(block):
    def rows(nullable):
        assert not nullable.column.sizes()[nullable.missing].any()
        return [None if gone else row for row, gone in zip(nullable.column.to_list(), nullable.missing, strict=True)]

    headers = zip(*(rows(block.headers[name]) for name in HEADERS), strict=True)
    fields = block.offsets.tolist(), block.timestamps_ms.tolist(), rows(block.keys), rows(block.values), headers
    return [Record(*record) for record in zip(*fields, strict=True)]


def read_for(reader, duration_s):
    deadline, blocks = time.monotonic() + duration_s, []
    while (left_s := deadline - time.monotonic()) > 0:
        blocks += reader.read(left_s)
    return blocks


def read_until(reader, ends, timeout_s=40):
    """All blocks, until each partition has reached its offset in `ends`."""
    deadline, blocks, reached = time.monotonic() + timeout_s, [], {}
    while any(reached.get(partition, -1) < end for partition, end in ends.items()):
        assert time.monotonic() < deadline, f"reached only {reached} of {ends}"
        for block in reader.read(0.5):
            assert (block.offsets >= reached.get(block.partition, 0)).all()
            assert (block.offsets < block.next_offset).all()
            reached[block.partition] = block.next_offset
            blocks.append(block)
    return blocks


def records_in(blocks, partition=None):
    return [record for block in blocks if partition in (None, block.partition) for record in records_of(block)]


class Writer:
    """Keeps what it wrote, with the offsets that the broker gave."""

    def __init__(self, address, properties=None):
        quick = {"bootstrap.servers": address, "compression.type": "lz4"}  # idempotence would wait for a producer id
        self.producer = Producer(quick | (properties or {}), logger=logging.getLogger(__name__))

    def write(self, partition, values, keys=None, headers=None):
        written = []
        for number, value in enumerate(values):
            key, own_headers = keys[number] if keys else None, headers[number] if headers else []
            wanted = tuple(dict(own_headers).get(name) for name in HEADERS)

            def keep(error, message, fields=(key, value, wanted)):
                assert error is None
                written.append(Record(message.offset(), message.timestamp()[1], *fields))

            timestamp_ms = int(time.time() * 1000) - number * 7919 % 100_000
            self.producer.produce(
                partition.topic, value, key, partition.number, keep, timestamp=timestamp_ms, headers=own_headers
            )
        assert self.producer.flush(40) == 0
        return written


def numbered(count, label=b"value"):
    return [b"%s %d" % (label, number) for number in range(count)]
