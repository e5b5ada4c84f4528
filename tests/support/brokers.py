"""Real Apache Kafka on loopback, for tests and benchmarks: one broker, or a cluster of three."""

import itertools
import logging
import os
import random
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

SCRIPT = Path(__file__).parents[2] / "scripts" / "kafka-broker"
START_TIMEOUT_S = 280  # the first start fetches the jars


def _own_ports():
    """A port looks free until its server is up, so each of pytest's processes has its own, and takes them in turn."""
    number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    ports = range(15_000 + number % count, 32_000, count)
    return itertools.cycle(random.SystemRandom().sample(ports, len(ports)))


_PORTS = _own_ports()


def free_port():
    """A port below the range that outgoing connections use, so that it is still free when a broker restarts."""
    while True:
        port = next(_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_until(condition, timeout_s=60):
    """Returns the first true result. A KafkaException counts as "not yet"."""
    deadline = time.monotonic() + timeout_s
    error = None
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except KafkaException as raised:
            error = raised
        time.sleep(0.05)
    raise TimeoutError(f"{condition.__qualname__} did not come true in {timeout_s} s") from error


class _Kafka:
    """What a broker and a cluster have in common. Both have `address`, `start` and `kill`."""

    replication = 1

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.callback(self.kill)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.kill()

    def admin(self):
        """A client with every right. Keep a reference to it while its futures are pending."""
        return AdminClient({"bootstrap.servers": self.address}, logger=logging.getLogger(__name__))

    def wait_for_coordinators(self):
        """Their topics are made on first use, which on a slow machine takes long enough for a worker to warn."""
        kafka = {"bootstrap.servers": self.address, "log_level": 0}
        Producer(kafka | {"transactional.id": "first use"}).init_transactions(60)
        with closing(Consumer(kafka | {"group.id": "first use"})) as consumer:
            wait_until(lambda: consumer.committed([TopicPartition("__consumer_offsets", 0)], 5))
        return self

    def create_topic(self, name, partitions=1, config=None, replicas=None):
        """Returns the name once every partition's leader serves. `replicas` lists each partition's node ids."""
        placement = {"replica_assignment": replicas} if replicas else {"replication_factor": self.replication}
        config = {key: str(value) for key, value in (config or {}).items()}
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, config=config, **placement)])[name].result()
        ends = {TopicPartition(name, number): OffsetSpec.latest() for number in range(partitions)}
        wait_until(lambda: [end.result() for end in admin.list_offsets(ends, request_timeout=5).values()])
        return name


class Broker(_Kafka):
    """One broker, on the same port and data after each restart. Its output goes to `broker.log` in its folder."""

    def __init__(self, dir, properties=None, port=None):
        self.dir = Path(dir)
        self.properties = dict(properties or {})
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None

    def start(self):
        self.launch()
        self.wait_until_serving()

    def launch(self):
        self.dir.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, SCRIPT, "--port", str(self.port), "--dir", self.dir]
        command += [f"--property={name}={value}" for name, value in self.properties.items()]
        with (self.dir / "broker.log").open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_until_serving(self):
        def has_started():
            log = (self.dir / "broker.log").read_text()
            if self.process.poll() is not None:
                raise RuntimeError(f"the broker ended while starting:\n{log[-4000:]}")
            return "Kafka Server started" in log

        wait_until(has_started, START_TIMEOUT_S)

    def stop(self):
        """A clean shutdown."""
        if self.process:
            self.process.terminate()
            self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Cluster(_Kafka):
    """Three brokers, of which any one may be down. `brokers[n]` has node id `n`."""

    replication = 3

    def __init__(self, dir, properties=None):
        ports = [(free_port(), free_port()) for _ in range(3)]
        shared = {
            "controller.quorum.voters": ",".join(f"{node}@127.0.0.1:{port}" for node, (_, port) in enumerate(ports)),
            "default.replication.factor": 3,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            **(properties or {}),
        }
        self.brokers = []
        for node, (port, controller_port) in enumerate(ports):
            listeners = f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}"
            own = {"node.id": node, "listeners": listeners}
            self.brokers.append(Broker(Path(dir) / str(node), shared | own, port))
        self.address = ",".join(broker.address for broker in self.brokers)

    def start(self):
        for broker in self.brokers:
            broker.launch()
        for broker in self.brokers:
            broker.wait_until_serving()

    def kill(self):
        for broker in self.brokers:
            broker.kill()
