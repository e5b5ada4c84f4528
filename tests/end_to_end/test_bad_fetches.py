"""Workers on Apache Kafka, when fetches bring enormous batches or fail."""

import re
from pathlib import Path

import pytest

from tests.agents.kafka.bombs import append_batch, spaces_batch
from tests.agents.kafka.encoding import encode_batch, encode_record
from tests.support import proxy
from tests.support.brokers import wait_until
from tests.support.workers import Deployment
from topstream.agents.kafka.read_rules import NOT_UNPACKED, RECORD_TOO_LARGE
from topstream.agents.wire.blocks import Partition

RANKINGS = {"top": {"item": "item", "window": "all"}}
EVERYTHING = ("top", (), None)


def peak_memory_bytes(worker):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{worker.process.pid}/status").read_text())[1]) << 10


@pytest.mark.parametrize("reader", ["blocks", "messages"])
def test_enormous_records_are_rejects_and_their_neighbours_are_counted(broker, tmp_path, reader):
    event = b'{"item": "a"}'
    between_events = [encode_record(0, event)], [encode_record(2, event)]
    just_under_the_limit = {"blocks": 255 << 20, "messages": 30_000_000}[reader]
    bomb = spaces_batch(270_000_000)
    batches = [bomb, bomb, spaces_batch(just_under_the_limit, "zstd", 0, *between_events)]
    with Deployment(broker, tmp_path, RANKINGS, partitions=1, reader=reader) as run:
        for batch in batches:
            run.produce([event])
            append_batch(broker, Partition(run.topic, 0), batch)
        run.produce([event])
        worker = run.start()
        run.settle({EVERYTHING: {"a": 6}}, status=None)
        rejects = [dict(message.headers()) for message in run.messages("rejects", 3)]
        assert [(int(each["offset"]), each["reason"].decode()) for each in rejects] == [
            (1, NOT_UNPACKED),
            (3, NOT_UNPACKED),
            (6, RECORD_TOO_LARGE),
        ]
        wait_until(lambda: run.poll().latest[EVERYTHING].get("incomplete"))
        wait_until(lambda: worker.metric("topstream_missed_offsets_total") == 3)
        assert peak_memory_bytes(worker) < 1 << 30
        worker.wait_until_ready().stop()


def test_one_batch_of_millions_of_records_is_counted(broker, tmp_path):
    count = 2_000_000
    batch = encode_batch(0, [encode_record(delta, b'{"item":1}') for delta in range(count)], "zstd")
    with Deployment(broker, tmp_path, RANKINGS, partitions=1, topic_config={"max.message.bytes": 30 << 20}) as run:
        append_batch(broker, Partition(run.topic, 0), batch)
        worker = run.start()
        run.settle({EVERYTHING: {1: count}}, status=None)
        assert peak_memory_bytes(worker) < 1 << 30


def test_failing_fetches_show_in_the_log_the_probe_and_the_lag(proxied_broker, tmp_path):
    with Deployment(proxied_broker, tmp_path, RANKINGS, partitions=1) as run:
        worker = run.start().wait_until_ready()
        run.produce([{"item": "a"}] * 10)
        run.settle({EVERYTHING: {"a": 10}}, status=None)

        with proxied_broker.proxy.rewriting(proxy.FETCH, proxy.fail_each_partition(proxy.UNKNOWN_SERVER_ERROR)):
            run.produce([{"item": "a"}] * 500)
            wait_until(lambda: re.search(rf"WARNING.*{run.topic}.*UNKNOWN_SERVER_ERROR", worker.log))
            wait_until(lambda: worker.get("/readyz")[0] == 503)
            wait_until(lambda: worker.metric("topstream_lag_records", topic=run.topic) == 500)
            lag_s = wait_until(lambda: worker.metric("topstream_lag_seconds", agent="count.events"))
            wait_until(lambda: worker.metric("topstream_lag_seconds", agent="count.events") > max(10, lag_s + 1))
            # Count goes on reporting, and merge can't fetch those reports either.
            wait_until(lambda: worker.metric("topstream_lag_seconds", agent="merge") >= 26)
            wait_until(lambda: re.search(r"WARNING.*merge is \d+ s behind", worker.log))

        run.settle({EVERYTHING: {"a": 510}}, status=None)
        worker.wait_until_ready()
        wait_until(lambda: worker.metric("topstream_lag_records", topic=run.topic) == 0)
        assert "incomplete" not in run.snapshots.latest[EVERYTHING]
