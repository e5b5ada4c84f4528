"""Both readers on Apache Kafka, each held to exactly the records that were written, and so to each other."""

import itertools
import random
import time
import uuid
from contextlib import closing

import pytest
from confluent_kafka import Producer, TopicPartition

from tests.agents.kafka.bombs import append_batch, spaces_batch
from tests.agents.kafka.encoding import encode_batch, encode_record
from tests.agents.kafka.reading import HEADERS, Writer, numbered, open_reader, read_for, read_until, records_in
from tests.support.brokers import wait_until
from topstream.agents.failures import AbortedError
from topstream.agents.kafka import read_rules
from topstream.agents.kafka.consume import message_reader
from topstream.agents.wire.blocks import Partition


@pytest.fixture(params=["blocks", "messages"])
def kind(request):
    return request.param


@pytest.fixture
def reader(kind, broker):
    with closing(open_reader(kind, broker.address)) as opened:
        yield opened


def new_partitions(broker, count=1, config=None):
    topic = broker.create_topic(f"readers-{uuid.uuid4()}", count, config)
    return [Partition(topic, number) for number in range(count)]


def read(reader, partition, start, end):
    reader.assign({partition: start})
    return read_until(reader, {partition: end})


def transactional_writer(broker):
    writer = Writer(broker.address, {"transactional.id": str(uuid.uuid4())})
    writer.producer.init_transactions(30)
    writer.producer.begin_transaction()
    return writer


@pytest.mark.parametrize("batch_records", [1, 500])
def test_every_codec_in_one_partition(broker, reader, batch_records):
    [partition] = new_partitions(broker)
    written = []
    for codec in ["none", "gzip", "snappy", "lz4", "zstd", "none"]:
        writer = Writer(broker.address, {"compression.type": codec, "batch.num.messages": batch_records})
        written += writer.write(partition, numbered(20 + batch_records * 2, codec.encode() * 50))
    assert records_in(read(reader, partition, 0, len(written))) == written
    assert records_in(read(reader, partition, 7, len(written))) == written[7:]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_batches_that_java_compressed(broker, reader, codec):
    [partition] = new_partitions(broker, config={"compression.type": codec})
    written = Writer(broker.address, {"compression.type": "none"}).write(partition, numbered(3000, b"x" * 100))
    assert records_in(read(reader, partition, 0, 3000)) == written


def test_keys_tombstones_and_headers(broker, reader):
    [partition] = new_partitions(broker)
    trace, long_name = HEADERS
    headers = [[(trace, b"1"), ("other", b"2"), (trace, b"last")], [(long_name, b"")], [(trace, None)], []]
    written = Writer(broker.address).write(partition, [b"a", b"", None, b"\xff"], [b"k", None, b"gone", b""], headers)
    assert [record.headers for record in written] == [(b"last", None), (None, b""), (None, None), (None, None)]
    assert records_in(read(reader, partition, 0, 4)) == written


def test_a_header_name_that_is_not_text_loses_no_record(broker, reader):
    [partition] = new_partitions(broker)
    record = encode_record(0, b"value", headers=[(b"\xff\xfe", b"1"), (b"trace", b"2")])
    append_batch(broker, partition, encode_batch(0, [record]))
    assert [record.value for record in records_in(read(reader, partition, 0, 1))] == [b"value"]


def test_log_append_time(broker, reader):
    [partition] = new_partitions(broker, config={"message.timestamp.type": "LogAppendTime"})
    before_ms = time.time() * 1000 - 1
    Writer(broker.address).write(partition, numbered(50))
    times_ms = [record.timestamp_ms for record in records_in(read(reader, partition, 0, 50))]
    assert before_ms <= min(times_ms) <= max(times_ms) <= time.time() * 1000


def test_aborted_and_open_transactions(broker, reader):
    [partition] = new_partitions(broker)
    good, bad, plain = transactional_writer(broker), transactional_writer(broker), Writer(broker.address)
    bad.write(partition, numbered(3, b"aborted"))  # 0-2
    committed = good.write(partition, numbered(3))  # 3-5
    bad.write(partition, numbered(2, b"aborted"))  # 6-7
    bad.producer.abort_transaction()
    read(reader, partition, 0, 3)
    bad.producer.begin_transaction()
    committed += bad.write(partition, numbered(2))  # 9-10
    bad.producer.commit_transaction()
    bad.producer.begin_transaction()
    bad.write(partition, numbered(1, b"aborted"))  # 12
    committed += plain.write(partition, numbered(1))  # 13

    held_back = read(reader, partition, 0, 3)
    assert (records_in(held_back), held_back[-1].next_offset, held_back[-1].end_offset) == ([], 3, 14)
    assert read(reader, partition, 14, 14)[-1].end_offset == 14  # a start behind the open transaction

    reader.assign({partition: 0})
    good.producer.commit_transaction()
    bad.producer.abort_transaction()
    blocks = read_until(reader, {partition: 16})
    assert (records_in(blocks), blocks[-1].next_offset, blocks[-1].end_offset) == (committed, 16, 16)
    assert records_in(read(reader, partition, 7, 16)) == committed[3:]


def test_compaction_holes(broker):
    config = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0.01}
    [partition] = new_partitions(broker, config=config)
    writer = Writer(broker.address, {"batch.num.messages": 20})
    keys = [b"%d" % key for key in random.Random(1).choices(range(60), k=300)]
    written = writer.write(partition, [*numbered(299), None], keys)
    survivors = sorted({record.key: record for record in written}.values())

    def is_compacted(reader):
        writer.producer.produce(partition.topic, b"", b"rolls the segment", timestamp=next(later_ms))
        writer.producer.flush()
        return [record for record in records_in(read(reader, partition, 0, 300)) if record.offset < 300] == survivors

    later_ms = itertools.count(int(time.time() * 1000) + 1000, 1000)
    with closing(open_reader("messages", broker.address)) as reader:
        wait_until(lambda: is_compacted(reader))
    with closing(open_reader("blocks", broker.address)) as reader:
        blocks = read(reader, partition, 1, 301)
    assert [record for record in records_in(blocks) if record.offset < 300] == survivors
    assert not any(block.missed for block in blocks)


def test_oversized_batches_reach_every_partition(broker, reader):
    partitions = new_partitions(broker, 3, {"max.message.bytes": 8 << 20})
    writer = Writer(broker.address, {"message.max.bytes": 8 << 20, "compression.type": "none"})
    values = [b"small", random.Random(1).randbytes(5 << 20), b"small", random.Random(2).randbytes(1_200_000)]
    written = {partition: writer.write(partition, values) for partition in partitions}
    reader.assign(dict.fromkeys(partitions, 0))
    blocks = read_until(reader, dict.fromkeys(partitions, 4))
    assert {partition: records_in(blocks, partition) for partition in partitions} == written


def test_backlogs_are_read_evenly_in_bounded_blocks(broker, reader):
    partitions = new_partitions(broker, 6)
    producer = Producer({"bootstrap.servers": broker.address, "batch.size": 100_000})
    for partition in partitions:
        for _ in range(800):
            producer.produce(partition.topic, bytes(10_000), partition=partition.number)
    producer.flush()
    reader.assign(dict.fromkeys(partitions, 0))
    blocks = read_until(reader, dict.fromkeys(partitions, 800))
    assert max(len(block.values.column.packed()) for block in blocks) < 4_300_000
    first_done = next(at for at, block in enumerate(blocks) if block.next_offset == 800)
    reached = {block.partition: block.next_offset for block in blocks[:first_done]}
    assert min(reached.get(partition, 0) for partition in partitions) >= 400


def test_resting_partitions_report_about_once_a_second(broker, reader):
    empty, filled = new_partitions(broker, 2)
    Writer(broker.address).write(filled, numbered(5))
    reader.assign({empty: 0, filled: 5})
    first, later = (
        [(block.partition, len(block), block.next_offset, block.end_offset) for block in blocks]
        for blocks in (read_until(reader, {empty: 0, filled: 5}), read_for(reader, 3.5))  # connecting is not timed
    )
    assert set(first) == set(later) == {(empty, 0, 0, 0), (filled, 0, 5, 5)}
    assert all(2 <= later.count(report) <= 4 for report in later)


def test_a_read_after_a_pause_brings_all_that_came_meanwhile(broker):
    partitions = new_partitions(broker, 3)
    writer = Writer(broker.address)
    with closing(open_reader("blocks", broker.address)) as reader:
        reader.assign(dict.fromkeys(partitions, 0))
        assert not reader.is_caught_up
        read_until(reader, dict.fromkeys(partitions, 0))
        assert reader.is_caught_up
        written = [record for partition in partitions for record in writer.write(partition, numbered(5))]
        assert sorted(records_in(reader.read(10))) == sorted(written)
        assert reader.is_caught_up


def test_a_client_that_stops_fetching_a_partition_is_replaced(broker, monkeypatch):
    monkeypatch.setattr(message_reader, "_LONGEST_SILENCE_S", 3)
    stuck, other = new_partitions(broker, 2)
    writer = Writer(broker.address)
    written = writer.write(stuck, numbered(5))
    with closing(open_reader("messages", broker.address)) as reader:
        reader.assign({stuck: 0, other: 0})
        blocks = read_until(reader, {stuck: 5, other: 0})
        client = reader._consumer
        blocks += read_for(reader, 5)
        assert reader._consumer is client
        client.incremental_unassign([TopicPartition(*stuck)])
        written += writer.write(stuck, numbered(5))
        assert records_in(blocks + read_until(reader, {stuck: 10})) == written


def test_assign_drops_what_was_fetched(broker, reader):
    first, second = new_partitions(broker, 2)
    writer = Writer(broker.address)
    written = {partition: writer.write(partition, numbered(30_000)) for partition in (first, second)}
    reader.assign({first: 0, second: 0})
    assert wait_until(lambda: reader.read(1))
    reader.assign({})
    assert reader.read(0.05) == []
    reader.assign({first: 0})
    assert records_in(read(reader, second, 29_990, 30_000)) == written[second][29_990:]


def test_deleted_records_are_reported_once(broker, reader):
    [partition] = new_partitions(broker)
    written = Writer(broker.address).write(partition, numbered(100))
    admin = broker.admin()
    for log_start in (40, 100):
        [deleted] = admin.delete_records([TopicPartition(*partition, log_start)]).values()
        deleted.result()
        blocks = read(reader, partition, 15, 100) + read_for(reader, 0.1)
        assert records_in(blocks) == written[log_start:]
        assert blocks[0].missed == sum(block.missed for block in blocks) == log_start - 15


def test_an_offset_beyond_the_end_makes_the_agent_start_over(broker, reader):
    [partition] = new_partitions(broker)
    with pytest.raises(AbortedError, match=f"Offset 5 is beyond the end of partition 0 of topic {partition.topic}"):
        read(reader, partition, 5, 5)


def unreadable_in(blocks):
    batches = [batch for block in blocks for batch in block.unreadable]
    assert sum(block.missed for block in blocks) == sum(batch.offsets for batch in batches)
    return batches


@pytest.mark.parametrize("victims", [[0], [1], [1, 2], [3]], ids=["first", "between", "two in a row", "last"])
def test_batches_that_are_damaged_on_disk_are_passed_over(broker, reader, victims):
    [partition] = new_partitions(broker)
    for number in range(4):
        records = [encode_record(delta, value) for delta, value in enumerate(numbered(10, b"batch %d" % number))]
        append_batch(broker, partition, encode_batch(0, records))
    [segment] = (broker.dir / "data" / f"{partition.topic}-0").glob("*.log")
    with segment.open("r+b") as file:
        for victim in victims:
            file.seek(segment.read_bytes().index(b"batch %d 5" % victim))
            file.write(b"B")
    blocks = read(reader, partition, 3, 40)
    lost = [offset for offset in range(3, 40) if offset // 10 in victims]
    assert [record.offset for record in records_in(blocks)] == [at for at in range(3, 40) if at not in lost]
    assert [first + n for first, count, _ in unreadable_in(blocks) for n in range(count)] == lost
    assert {batch.reason for batch in unreadable_in(blocks)} == {read_rules.DAMAGED}
    assert reader.trouble is None


@pytest.fixture(scope="module")
def bombed(broker):
    """Offsets 0, 7 and 10 are small records. 1 to 6 are one bomb with neighbours, and 8 and 9 two more."""
    [partition] = new_partitions(broker)
    small, bomb = encode_batch(0, [encode_record(0, b"small")], "zstd"), spaces_batch(270_000_000)
    crowded = spaces_batch(270_000_000, after=[encode_record(delta, b"neighbour") for delta in range(1, 6)])
    for batch in (small, crowded, small, bomb, bomb, small):
        append_batch(broker, partition, batch)
    return partition


def test_batches_that_unpack_to_too_much_are_passed_over(reader, bombed):
    blocks = read(reader, bombed, 0, 11)
    assert [(record.offset, record.value) for record in records_in(blocks)] == [(at, b"small") for at in (0, 7, 10)]
    assert unreadable_in(blocks) == [(*span, read_rules.NOT_UNPACKED) for span in [(1, 6), (8, 1), (9, 1)]]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_an_oversized_record_is_passed_over_and_its_neighbours_are_not(broker, reader, codec):
    [partition] = new_partitions(broker)
    before, after = [encode_record(0, b"before")], [encode_record(2, b"after")]
    append_batch(broker, partition, spaces_batch(read_rules.MAX_RECORD_BYTES + 1, codec, 0, before, after))
    blocks = read(reader, partition, 0, 3)
    assert [record.value for record in records_in(blocks)] == [b"before", b"after"]
    assert unreadable_in(blocks) == [(1, 1, read_rules.RECORD_TOO_LARGE)]


def test_reading_creates_no_topic(broker, reader):
    partition = Partition(f"absent-{uuid.uuid4()}", 0)
    reader.assign({partition: 0})
    assert read_for(reader, 0.3) == []
    assert partition.topic not in broker.admin().list_topics(timeout=10).topics


def test_the_built_in_cluster_of_the_demo(kind):
    writer = Writer("", {"test.mock.num.brokers": 2})
    address = ",".join(f"{b.host}:{b.port}" for b in writer.producer.list_topics("demo", 10).brokers.values())
    partitions = [Partition("demo", number) for number in range(4)]
    written = {partition: writer.write(partition, numbered(100)) for partition in partitions}
    with closing(open_reader(kind, address)) as reader:
        reader.assign(dict.fromkeys(partitions, 0))
        blocks = read_until(reader, dict.fromkeys(partitions, 100))
    for partition in partitions:
        assert [record.value for record in records_in(blocks, partition)] == [r.value for r in written[partition]]
