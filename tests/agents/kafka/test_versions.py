"""A broker without KIP-447 is refused. A proxy makes Apache Kafka claim the versions of Kafka 2.4."""

import pytest
from confluent_kafka import Producer

from tests.support import proxy
from tests.support.brokers import free_port
from tests.support.secure_broker import MECHANISMS
from tests.support.workers import Deployment
from topstream.agents.failures import FatalError, UnavailableError
from topstream.agents.kafka import versions
from topstream.agents.kafka.versions import refuse_if_unfenced


def with_txn_offset_commit(broker, newest):
    return broker.proxy.rewriting(proxy.API_VERSIONS, proxy.limit_version(proxy.TXN_OFFSET_COMMIT, newest))


def test_version_3_is_the_oldest_that_passes(proxied_broker):
    kafka = {"bootstrap.servers": proxied_broker.address, "log_level": "0"}
    with with_txn_offset_commit(proxied_broker, 3):
        refuse_if_unfenced(kafka)
    with with_txn_offset_commit(proxied_broker, 2), pytest.raises(FatalError, match=proxied_broker.address):
        refuse_if_unfenced(kafka)


def test_an_old_broker_is_found_behind_a_new_one(proxied_broker):
    """The broker's own port tells the true versions, and names the proxy as a broker of the cluster."""
    with with_txn_offset_commit(proxied_broker, 2), pytest.raises(FatalError, match=proxied_broker.address):
        refuse_if_unfenced({"bootstrap.servers": f"127.0.0.1:{proxied_broker.port}"})


def test_every_broker_of_a_cluster_is_asked():
    host = Producer({"test.mock.num.brokers": 3, "log_level": 0})
    addresses = [f"{broker.host}:{broker.port}" for broker in host.list_topics(timeout=10).brokers.values()]
    assert versions._api_versions({"bootstrap.servers": addresses[0]}).keys() == set(addresses)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_versions_are_seen_with_each_mechanism_and_no_permission(secure_broker, mechanism, monkeypatch):
    kafka = secure_broker.client_properties(mechanism, "bob")
    refuse_if_unfenced(kafka)
    monkeypatch.setattr(versions, "_FENCING_VERSION", 100)
    with pytest.raises(FatalError, match="lacks version 100"):
        refuse_if_unfenced(kafka)


def test_a_wrong_password_is_no_outage(secure_broker, monkeypatch):
    monkeypatch.setattr(versions, "_TIMEOUT_S", 2)
    with pytest.raises(FatalError, match="Authentication"):
        refuse_if_unfenced(secure_broker.client_properties("PLAIN") | {"sasl.password": "wrong"})


def test_no_broker_is_an_outage(monkeypatch):
    monkeypatch.setattr(versions, "_TIMEOUT_S", 0.3)
    with pytest.raises(UnavailableError, match="Connection refused"):
        refuse_if_unfenced({"bootstrap.servers": f"127.0.0.1:{free_port()}"})


def test_run_and_check_refuse_and_create_nothing(proxied_broker, tmp_path):
    with (
        Deployment(proxied_broker, tmp_path, {"top": {"item": "item", "window": "1m"}}) as run,
        with_txn_offset_commit(proxied_broker, 2),
    ):
        checked = run.command("check")
        assert (checked.returncode, "Kafka 2.5" in checked.stderr) == (1, True)
        worker = run.start()
        assert worker.process.wait(60) == 1
        assert "Kafka 2.5" in worker.log and "Traceback" not in worker.log
        assert f"{run.id}.partials" not in proxied_broker.admin().list_topics(timeout=10).topics
