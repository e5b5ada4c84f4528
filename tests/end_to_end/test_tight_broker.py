"""A broker with a low limit on records, and with a quota."""

import random
import socket
import struct
from collections import Counter, defaultdict

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.brokers import Broker, wait_until
from tests.support.workers import Deployment

ALL = {"item": "item", "window": "all"}
EVER = ("top", (), None)


@pytest.fixture(scope="module")
def tight(java, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("tight"), {"message.max.bytes": 200_000}) as broker:
        yield broker.wait_for_coordinators()


def set_limit(broker, topic, limit):
    entry = ConfigEntry("max.message.bytes", str(limit), incremental_operation=AlterConfigOpType.SET)
    admin = broker.admin()
    for future in admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=[entry])]
    ).values():
        future.result()


def set_quota(broker, client_id, name, value):
    """By an AlterClientQuotas request of version 0, which librdkafka lacks."""

    def text(words):
        return struct.pack(">h", len(words)) + words.encode()

    one = struct.pack(">i", 1)
    entry = one + text("client-id") + text(client_id) + one + text(name) + struct.pack(">d?", value, False)
    request = struct.pack(">hhi", 49, 0, 1) + text("tests") + one + entry + b"\0"
    with socket.create_connection(("127.0.0.1", broker.port)) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        assert connection.makefile("rb").read(18)[16:] == b"\0\0"  # its error code


def test_our_topics_get_the_limit_that_they_need_and_records_fit_one_that_is_lowered(tight, tmp_path):
    dice, exact = random.Random(1), Counter()

    def count_more():
        items = [dice.randbytes(500).hex() for _ in range(1500)]
        exact.update(items)
        run.produce({"item": item} for item in items)
        run.settle({EVER: exact}, status="open")

    ranking = ALL | {"k": 1000, "capacity": 1000}
    with Deployment(tight, tmp_path, {"top": ranking}, topic_config={"max.message.bytes": 2**21}) as run:
        worker = run.start()
        count_more()
        assert worker.metric("topstream_aborts_total") == 0
        for name in "partials", "panes", "snapshots":
            set_limit(tight, f"{run.id}.{name}", 200_000)
        count_more()
        assert run.snapshots.latest[EVER]["parts"] > 5
        worker.wait_until_ready().stop()

        set_limit(tight, f"{run.id}.alerts", 50_000)
        assert f"max.message.bytes of {run.id}.alerts is 50,000: raise it" in run.command("check").stderr


def test_under_a_quota_flushes_get_smaller_and_the_log_names_it(tight, tmp_path):
    set_quota(tight, "limited", "producer_byte_rate", 512 * 1024)
    dice, exact, events = random.Random(1), defaultdict(Counter), []
    for number in range(600_000):
        events.append({"item": dice.randbytes(16).hex(), "group": number % 3000})
        exact["top", (number % 3000,), None][events[-1]["item"]] += 1
    ranking = ALL | {"group_by": "group", "k": 1}
    with Deployment(tight, tmp_path, {"top": ranking}, topic_config={"max.message.bytes": 2**21}) as run:
        run.settings["kafka"] = run.kafka | {"client.id": "limited"}
        run.produce(events)
        worker = run.start()
        wait_until(lambda: worker.metric("topstream_events_total"), 60)
        run.settle(exact, status="open", timeout_s=200)
        assert "producer_byte_rate" in worker.log
        assert worker.metric("topstream_aborts_total") < 5
