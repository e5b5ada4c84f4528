"""Both readers side by side, behind a proxy that spoils the broker's answers."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.agents.kafka.reading import Writer, numbered, open_reader, read_for, read_until, records_in
from tests.support import proxy
from tests.support.brokers import wait_until
from topstream.agents.kafka import read_rules
from topstream.agents.wire.blocks import Partition


@pytest.fixture
def partition(proxied_broker):
    return Partition(proxied_broker.create_topic(f"trouble-{uuid.uuid4()}"), 0)


@pytest.fixture
def with_both(proxied_broker, monkeypatch):
    """Calls a function with each reader, at the same time, and returns the results."""
    monkeypatch.setattr(read_rules, "LONG_SILENCE_S", 3)
    with ExitStack() as stack:
        kinds = ("blocks", "messages")
        readers = [stack.enter_context(closing(open_reader(kind, proxied_broker.address))) for kind in kinds]
        threads = stack.enter_context(ThreadPoolExecutor(2))
        yield lambda function: list(threads.map(function, readers))


def trouble_of(reader):
    return wait_until(lambda: (reader.read(0.1), reader.trouble)[1], 20)


@pytest.mark.parametrize(
    ("rewrite", "causes"),
    [
        (proxy.fail_each_partition(proxy.UNKNOWN_SERVER_ERROR), ["UNKNOWN_SERVER_ERROR"] * 2),
        (proxy.fail_each_partition(proxy.KAFKA_STORAGE_ERROR), ["KAFKA_STORAGE_ERROR"] * 2),
        (proxy.fail_each_partition(proxy.CORRUPT_MESSAGE), ["INVALID_MSG"] * 2),
        (proxy.fail_whole_fetch(proxy.UNKNOWN_SERVER_ERROR), ["UNKNOWN_SERVER_ERROR", "not for this partition"]),
        (proxy.withhold, ["does not answer"] * 2),
    ],
    ids=["server error", "storage error", "corrupt log", "whole fetch", "silence"],
)
def test_failing_fetches_show_their_cause_until_they_work_again(proxied_broker, partition, with_both, rewrite, causes):
    writer = Writer(proxied_broker.address)
    with_both(lambda reader: (reader.assign({partition: 0}), read_until(reader, {partition: 0})))
    assert with_both(lambda reader: reader.trouble) == [None, None]

    with proxied_broker.proxy.rewriting(proxy.FETCH, rewrite):
        with_both(lambda reader: read_for(reader, 0.3))  # what was on its way
        written = writer.write(partition, numbered(10))
        assert with_both(lambda reader: read_for(reader, 1.2)) == [[], []], "the old end is still reported"
        for trouble, cause in zip(with_both(trouble_of), causes, strict=True):
            assert trouble.startswith(f"partition 0 of topic {partition.topic} ")
            assert cause in trouble

    assert with_both(lambda reader: records_in(read_until(reader, {partition: 10}))) == [written, written]
    assert with_both(lambda reader: reader.trouble) == [None, None]


def test_a_partition_without_a_leader(proxied_broker, partition, with_both):
    with proxied_broker.proxy.rewriting(proxy.METADATA, proxy.hide_leaders):
        with_both(lambda reader: reader.assign({partition: 0}))
        for trouble in with_both(trouble_of):
            assert "LEADER_NOT_AVAILABLE" in trouble
    with_both(lambda reader: read_until(reader, {partition: 0}))
    assert with_both(lambda reader: reader.trouble) == [None, None]


def test_a_topic_that_does_not_exist(with_both):
    with_both(lambda reader: reader.assign({Partition("absent", 0): 0}))
    for trouble in with_both(trouble_of):
        assert "UNKNOWN_TOPIC_OR_PART" in trouble


@pytest.mark.parametrize("kind", ["blocks", "messages"])
@pytest.mark.parametrize("flips", [[1, 1], [1, 2, 3, 4, 5]], ids=["twice alike", "each time anew"])
def test_damage_in_transit_loses_nothing(proxied_broker, partition, kind, flips):
    writer, flips = Writer(proxied_broker.address), flips.copy()
    written = writer.write(partition, numbered(10)) + writer.write(partition, numbered(10))
    with (
        proxied_broker.proxy.rewriting(proxy.FETCH, proxy.damage_records(flips)),
        closing(open_reader(kind, proxied_broker.address)) as reader,
    ):
        reader.assign({partition: 0})
        blocks = read_until(reader, {partition: 20})
    assert not flips
    assert records_in(blocks) == written
    assert not any(block.missed or block.unreadable for block in blocks)
