"""The example settings, as their users would run them."""

import copy
import json
import os
import random
import re
import shlex
from collections import Counter, defaultdict
from datetime import UTC, datetime
from decimal import Decimal
from ipaddress import ip_network
from zoneinfo import ZoneInfo

import pytest

from tests.agents.decode.samples import PROTO_FILE, Order
from tests.support.brokers import wait_until
from tests.support.manual import ROOT
from tests.support.registry import Registry, frame_avro, frame_protobuf
from tests.support.secure_broker import PASSWORD
from tests.support.workers import Deployment, now_ms

MINUTE_MS, DAY_MS = 60_000, 86_400_000


class Example(Deployment):
    """Runs a file of config/examples as it is, with the environment that it asks for."""

    def __init__(self, broker, folder, name, id, environment):
        super().__init__(broker, folder, {})
        self.id, self.settings["topics"]["partitions"] = id, 8
        self.path, self.env = str(ROOT / "config" / "examples" / name), os.environ | environment

    def config(self):
        return self.path

    def send(self, topic, values):
        for value in values:
            self.producer.produce(topic, json.dumps(value) if isinstance(value, dict) else value)
        assert self.producer.flush(30) == 0


def iso(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat()


def test_an_on_call_engineer_with_access_logs_scram_and_only_the_printed_acls(secure_broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    login = secure_broker.client_properties("SCRAM-SHA-512", "oncall")
    environment = {
        "KAFKA_BOOTSTRAP_SERVERS": login["bootstrap.servers"],
        "KAFKA_USERNAME": "oncall",
        "KAFKA_PASSWORD": PASSWORD,
        "KAFKA_CA_FILE": login["ssl.ca.location"],
    }
    with Example(secure_broker, tmp_path, "access-logs.yaml", "edge", environment) as run:
        dice, exact, start_ms = (
            random.Random(1),
            defaultdict(Counter),
            now_ms() // MINUTE_MS * MINUTE_MS - 5 * MINUTE_MS,
        )
        clients = [
            f"{dice.choice(['203.0.113', '198.51.100', '10.0.0'])}.{int(dice.paretovariate(0.8)) % 256}"
            for _ in range(4000)
        ]
        for client in clients:
            network = str(ip_network(f"{client}/24", strict=False))
            exact["top-ips", (), start_ms][client] += 1
            exact["top-networks", (), start_ms].update([] if client.startswith("10.") else [network])
            exact["envoy-networks", (), start_ms][network] += 1
        line = {"time": iso(start_ms), "status": "200", "request_uri": "/?q=1"}
        run.send(secure_broker.create_topic("nginx.access", 2), [line | {"remote_addr": each} for each in clients])
        envoy = [{"start_time": iso(start_ms + 5), "downstream_remote_address": f"{each}:443"} for each in clients]
        run.send(secure_broker.create_topic("envoy.access", 2), envoy)

        refused = run.command("check", env=run.env)
        assert (refused.returncode, "ACLs" in refused.stderr) == (1, True), refused.stderr
        for options in re.findall(r"kafka-acls.sh --add --allow-principal User:oncall (.*)", refused.stdout):
            resource, name, *rest = shlex.split(options)
            operations = [
                re.sub(r"\B([A-Z])", r"_\1", each).upper() for each in re.findall(r"--operation (\w+)", options)
            ]
            kind = resource[2:].replace("-", "_").upper()
            secure_broker.allow("oncall", operations, kind, name, "PREFIXED" if "prefixed" in rest else "LITERAL")
        checked = run.command("check", env=run.env)
        assert checked.returncode == 0, checked.stderr
        assert "203.0.113.0/24" in checked.stdout

        worker = run.start(env=run.env)
        run.settle(exact, status=None)
        fired = {json.loads(each.value())["item"] for each in run.messages("alerts", 5)}
        assert fired == {"203.0.113.0/24", "198.51.100.0/24", "10.0.0.0/24"}
        worker.wait_until_ready().stop()
        assert not re.search("WARNING|ERROR", worker.log), worker.log
        assert run.command("reset", "top-ips", "--yes", env=run.env).returncode == 0

        intruder = run.start(env=run.env | {"KAFKA_PASSWORD": "a wrong secret"})
        assert intruder.process.wait(60) == 1
        assert "Authentication with Kafka failed" in intruder.log
        assert "wrong secret" not in intruder.log
        assert PASSWORD not in worker.log + refused.stdout + refused.stderr + checked.stdout


def order_schema(*more_fields):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}
    kinds = {"product": "string", "price": price, "quantity": "int", "tags": {"type": "array", "items": "string"}}
    row = {
        "type": "record",
        "name": "Value",
        "fields": [*more_fields, *({"name": n, "type": t} for n, t in kinds.items())],
    }
    source = {"type": "record", "name": "Source", "fields": [{"name": "ts_ms", "type": "long"}]}
    envelope = {"before": ["null", row], "after": ["null", "Value"], "source": source, "op": "string"}
    return {"type": "record", "name": "Envelope", "fields": [{"name": n, "type": t} for n, t in envelope.items()]}


def test_an_analyst_with_debezium_orders_in_avro(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dice, exact = random.Random(1), defaultdict(Counter)

    def changes(schema_id, schema, days_ago):
        """Each order is created and updated; some are deleted, with a tombstone after that."""
        for _ in range(300):
            time_ms = now_ms() - days_ago * DAY_MS - dice.randrange(DAY_MS)
            row = {
                "product": f"product {int(dice.paretovariate(1))}",
                "price": Decimal(dice.randrange(100, 9999)) / 100,
                "quantity": dice.randint(1, 3),
                "tags": dice.sample(["Kitchen", "garden", "sale"], dice.randrange(3)),
                "coupon": "none",
            }
            local = datetime.fromtimestamp(time_ms // 1000, ZoneInfo("Europe/Berlin"))
            day_ms = int(local.replace(hour=0, minute=0, second=0).timestamp() * 1000)
            exact["top-products", (), day_ms][row["product"]] += float(row["price"] * row["quantity"])
            exact["top-tags", (), day_ms].update(tag.lower() for tag in row["tags"])
            for op, before, after in [("c", None, row), ("u", row, row), ("d", row, None)][: dice.randint(2, 3)]:
                yield frame_avro(
                    schema_id, schema, {"before": before, "after": after, "source": {"ts_ms": time_ms}, "op": op}
                )
                yield from [None] * (op == "d")

    with Registry() as registry:
        environment = {"KAFKA_BOOTSTRAP_SERVERS": broker.address, "SCHEMA_REGISTRY_URL": registry.url}
        with Example(broker, tmp_path, "orders.yaml", "sales", environment) as run:
            topic, first, second = (
                broker.create_topic("shop.public.orders"),
                order_schema(),
                order_schema({"name": "coupon", "type": "string"}),
            )
            run.send(topic, changes(registry.register(first), first, 5))
            checked = run.command("check", env=run.env)
            assert checked.returncode == 0, checked.stderr
            worker = run.start(env=run.env)
            run.settle({place: counts for place, counts in exact.items() if counts}, status=None)

            schema_id = registry.register(second)
            registry.stop()
            run.send(topic, changes(schema_id, second, 3))
            wait_until(lambda: "count.orders is waiting" in worker.log)
            registry.start()
            run.settle({place: counts for place, counts in exact.items() if counts}, status=None)
            wait_until(lambda: worker.metric("topstream_events_total", outcome="counted") == 600)
            outcomes = {each.labels["outcome"]: each.value for each in worker.samples("topstream_events_total")}
            assert (outcomes["rejected"], outcomes["filtered"]) == (0, 600 + outcomes["tombstone"])
            worker.stop()


def test_protobuf_whose_schema_gains_a_field_while_the_registry_is_down(broker, tmp_path):
    older = copy.deepcopy(PROTO_FILE)
    (order,) = (each for each in older.message_type if each.name == "Order")
    order.field.remove(next(each for each in order.field if each.name == "count"))
    rankings = {"top": {"item": "name", "group_by": "count", "window": "all"}}
    with (
        Registry() as registry,
        Deployment(broker, tmp_path, rankings, {"format": "protobuf"}, registry={"url": registry.url}) as run,
    ):
        run.produce([frame_protobuf(registry.register(older, "PROTOBUF"), Order(name="a"))] * 3)
        worker = run.start()
        run.settle({("top", (None,), None): {"a": 3}}, status="open")
        registry.stop()
        run.produce([frame_protobuf(registry.register(PROTO_FILE, "PROTOBUF"), Order(name="b", count=7))] * 2)
        wait_until(lambda: "count.events is waiting" in worker.log)
        registry.start()
        run.settle({("top", (None,), None): {"a": 3}, ("top", (7,), None): {"b": 2}}, status="open")
        assert worker.metric("topstream_events_total", outcome="rejected") == 0


@pytest.mark.parametrize(
    ("ranking", "status", "message"),
    [
        ({"item": "url", "weight": "bytes", "group_by": "status"}, 0, "/a  weight 512  group [200]"),
        ({"item": "ulr"}, 2, "the field ulr appears in none of 11 sampled records"),
    ],
)
def test_check_shows_what_would_be_counted_and_changes_nothing(broker, tmp_path, ranking, status, message):
    with Deployment(broker, tmp_path, {"top": ranking}) as run:
        run.produce([{"url": "/a", "bytes": 512, "status": 200}] * 10 + [b"oops", None])
        checked = run.command("check")
        assert (checked.returncode, message in checked.stdout + checked.stderr) == (status, True), checked
        assert "counted 10, filtered 0, rejected 1, tombstone 1" in checked.stdout
        assert f"--topic {run.id}.panes --partitions 2 --config cleanup.policy=compact" in checked.stdout
        assert "Storage: up to about" in checked.stdout
        assert not [topic for topic in run.producer.list_topics().topics if topic.startswith(run.id)]


def test_check_fails_where_the_topics_could_not_be_created(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": {"item": "url"}}, topics={"replication": 3}) as run:
        checked = run.command("check")
        assert (checked.returncode, "topics.replication" in checked.stderr) == (1, True)


def test_a_property_that_librdkafka_does_not_know_is_a_settings_error(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": {"item": "url"}}) as run:
        run.settings["kafka"] = run.kafka | {"sasl.usrname": "me"}
        for command in ("check", "run", "tail"):
            done = run.command(command)
            assert (done.returncode, "did you mean sasl.username?" in done.stderr, "Traceback" in done.stderr) == (
                2,
                True,
                False,
            )
