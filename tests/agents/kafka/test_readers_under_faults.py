"""Both readers side by side, while brokers stop, move and lose records."""

import os
import signal
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import ElectionType, KafkaError, TopicPartition

from tests.agents.kafka.reading import Writer, numbered, open_reader, read_for, read_until, records_in
from tests.support.brokers import Broker, Cluster, free_port, wait_until
from topstream.agents.wire.blocks import Partition


@pytest.fixture
def open_both():
    with ExitStack() as stack:

        def opened(address, offsets):
            readers = [stack.enter_context(closing(open_reader(kind, address))) for kind in ("blocks", "messages")]
            for reader in readers:
                reader.assign(offsets)
            return readers

        yield opened


def assert_silent(readers):
    for reader in readers:
        read_for(reader, 0.6)  # what was on its way
    for _ in range(7):
        assert [reader.read(0.1) for reader in readers] == [[], []]


def test_no_broker_means_no_blocks_and_no_noise(open_both, capfd, caplog):
    for reader in open_both(f"127.0.0.1:{free_port()}", {Partition("topic", 0): 0}):
        assert read_for(reader, 0.3) == []
    assert (capfd.readouterr().err, caplog.text) == ("", "")


@pytest.mark.parametrize("outlasts_the_client", [False, True])
def test_a_broker_that_hangs_restarts_and_loses_its_last_records(
    java, tmp_path, open_both, caplog, outlasts_the_client
):
    with Broker(tmp_path) as broker:
        partition = Partition(broker.create_topic("events"), 0)
        segment = tmp_path / "data" / "events-0" / f"{0:020}.log"
        written = Writer(broker.address).write(partition, numbered(10))
        kept_bytes = segment.stat().st_size
        written += Writer(broker.address).write(partition, numbered(10, b"lost"))
        readers = open_both(broker.address, {partition: 0})
        for reader in readers:
            assert records_in(read_until(reader, {partition: 20})) == written

        broker.process.send_signal(signal.SIGSTOP)
        assert_silent(readers)
        broker.process.send_signal(signal.SIGCONT)
        for reader in readers:
            assert read_until(reader, {partition: 20})[-1].end_offset == 20

        broker.kill()
        assert_silent(readers)
        client = readers[1]._consumer
        while outlasts_the_client and readers[1]._consumer is client:
            assert readers[1].read(0.5) == []
        os.truncate(segment, kept_bytes)
        broker.start()
        # The log grows past the old offset, so only the leader epoch gives the loss away.
        written = Writer(broker.address).write(partition, numbered(30, b"new"))
        assert written[0].offset == 10
        for reader in readers:
            caplog.clear()
            assert records_in(read_until(reader, {partition: 40})) == written
            assert [entry.levelname for entry in caplog.records] == ["ERROR"]
            assert "offsets 10 to 19" in caplog.text


def test_leaders_change_among_three_brokers(java, tmp_path, open_both, caplog):
    with Cluster(tmp_path) as cluster:
        cluster.create_topic("events", 3, replicas=[[0, 1, 2], [1, 2, 0], [2, 0, 1]])
        partitions = [Partition("events", number) for number in range(3)]
        readers = open_both(cluster.address, dict.fromkeys(partitions, 0))
        writer = Writer(cluster.address, {"enable.idempotence": True})

        def first_leader():
            partitions = cluster.admin().list_topics("events", timeout=20).topics["events"].partitions
            return partitions[0].leader if partitions else None

        def write_and_read(leader_of_first):
            written = {partition: writer.write(partition, numbered(100)) for partition in partitions}
            wait_until(lambda: first_leader() == leader_of_first)  # the broker that is asked may be the last to hear
            for reader in readers:
                blocks = read_until(reader, {key: records[-1].offset + 1 for key, records in written.items()})
                assert {partition: records_in(blocks, partition) for partition in partitions} == written

        def first_leader_is_back():
            [(_, error)] = admin.elect_leaders(ElectionType.PREFERRED, [TopicPartition("events", 0)]).result().items()
            return error is not None and error.code() == KafkaError.ELECTION_NOT_NEEDED

        write_and_read(leader_of_first=0)
        cluster.brokers[0].stop()
        write_and_read(leader_of_first=1)
        cluster.brokers[0].start()
        admin = cluster.admin()
        wait_until(first_leader_is_back)  # this time the old leader stays up
        write_and_read(leader_of_first=0)
    assert not [entry for entry in caplog.records if entry.name == "topstream.kafka"]
