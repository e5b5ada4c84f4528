import logging

import pytest
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient

from tests.support.brokers import free_port, wait_until
from topstream.agents.kafka.properties import admin_properties, consumer_properties, producer_properties

MIXED = {
    "fetch.min.bytes": "10",
    "max.partition.fetch.bytes": "100000",
    "queued.min.messages": "5",
    "check.crcs": "false",
    "linger.ms": "20",
    "compression.codec": "zstd",
    "batch.size": "1000",
    "request.timeout.ms": "9000",
    "message.max.bytes": "5000000",
    "reconnect.backoff.ms": "2000",
}


@pytest.mark.parametrize(
    "open_client",
    [
        lambda kafka: Consumer(consumer_properties(kafka) | {"group.id": "group"}),
        lambda kafka: Producer(producer_properties(kafka)),
        lambda kafka: AdminClient(admin_properties(kafka)),
    ],
    ids=["consumer", "producer", "admin"],
)
def test_clients_take_mixed_settings_and_log_an_outage_only_at_debug_level(open_client, caplog, capfd):
    caplog.set_level(logging.DEBUG, "topstream.kafka")
    client = open_client(MIXED | {"bootstrap.servers": f"127.0.0.1:{free_port()}"})
    wait_until(lambda: (client.poll(0.05), "Connection refused" in caplog.text)[1], timeout_s=10)
    assert "CONFWARN" not in caplog.text
    assert {(entry.name, entry.levelname) for entry in caplog.records} == {("topstream.kafka", "DEBUG")}
    assert capfd.readouterr().err == ""


def test_the_user_overrides_tuning_under_either_name():
    properties = producer_properties({"compression.codec": "zstd", "linger.ms": "20"})
    assert (properties["compression.type"], properties["linger.ms"]) == ("zstd", "20")
    assert "compression.codec" not in properties


def test_the_user_cannot_override_the_guarantees():
    kafka = {"isolation.level": "read_uncommitted", "acks": "1", "allow.auto.create.topics": "true"}
    assert consumer_properties(kafka)["isolation.level"] == "read_committed"
    assert producer_properties(kafka)["acks"] == "all"
    for build in (consumer_properties, producer_properties, admin_properties):
        assert build(kafka)["allow.auto.create.topics"] is False
