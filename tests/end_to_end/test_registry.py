"""A worker whose Schema Registry hangs, or is named garbage."""

import json

from tests.agents.decode.samples import record
from tests.support.brokers import wait_until
from tests.support.registry import Registry, frame_avro
from tests.support.workers import Deployment

SCHEMA = record("Event", a="string")
TIMEOUT_S = 600  # of a request to the registry: longer than the test waits for anything


def test_a_hanging_registry_holds_up_only_its_source_and_garbage_costs_few_requests(broker, tmp_path):
    rankings = {"plain": {"item": "a", "window": "all"}, "framed": {"source": "avro", "item": "a", "window": "all"}}
    with (
        Registry(first_id=12_345) as registry,
        Deployment(broker, tmp_path, rankings, registry={"url": registry.url, "timeout": TIMEOUT_S}) as run,
    ):
        topic = broker.create_topic(f"avro-{run.id}")
        run.settings["sources"]["avro"] = {"topics": [topic], "format": "avro"}
        worker = run.start().wait_until_ready()
        registry.register(SCHEMA)
        registry.stalled = True
        for schema_id in range(1, 20_001):
            run.producer.produce(topic, frame_avro(schema_id, SCHEMA, {"a": "good"}))
        assert run.producer.flush(60) == 0
        wait_until(lambda: registry.requests)

        def total_over_http():
            status, body = worker.get("/api/v1/rankings/plain/top")
            return status == 200 and json.loads(body)["total"]

        run.produce([{"a": "x"}] * 10)
        run.settle({("plain", (), None): {"x": 10}}, status="open", timeout_s=30)
        wait_until(lambda: total_over_http() == 10)
        assert len(registry.requests) == 1  # which still hangs

        registry.stop()
        registry.stalled = False
        registry.start()
        run.settle({("framed", (), None): {"good": 1}}, status="open")
        wait_until(lambda: worker.metric("topstream_events_total", outcome="rejected") == 19_999)
        assert len(registry.requests) < 50
        worker.stop()
