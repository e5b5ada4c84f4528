"""The brokers that tests share. Tests keep out of each other's way by the names of their topics."""

import os
import shutil

import pytest

from tests.support.brokers import Broker
from tests.support.proxy import ProxiedBroker
from tests.support.secure_broker import SecureBroker


@pytest.fixture(scope="session")
def java():
    """For tests that start brokers of their own."""
    if not (shutil.which("java") and shutil.which("mvn")):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("NOT TESTED against Apache Kafka: that needs Java 17 and Maven on PATH")


@pytest.fixture(scope="session")
def broker(java, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running.wait_for_coordinators()


@pytest.fixture(scope="session")
def proxied_broker(java, tmp_path_factory):
    with ProxiedBroker(tmp_path_factory.mktemp("proxied-broker")) as running:
        yield running.wait_for_coordinators()


@pytest.fixture(scope="session")
def secure_broker(java, tmp_path_factory):
    with SecureBroker(tmp_path_factory.mktemp("secure-broker")) as running:
        yield running.wait_for_coordinators()
