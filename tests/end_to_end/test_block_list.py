"""The two subscribers of docs/snapshots.md."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack

from confluent_kafka import Producer

from tests.support.brokers import wait_until
from tests.support.manual import blocks
from tests.support.workers import Deployment, now_ms

MINUTE_MS = 60_000


def lists_in(output):
    return [json.loads(line) for line in output.read_text().split("\n")[:-1]]


def last_list(output):
    return next(reversed(lists_in(output)), None)


def start_recipes(stack, broker, deployment_id, folder):
    """Returns the files that the two print to."""
    commands = (
        [sys.executable, "-c", blocks("docs/snapshots.md", "python")[0]],
        ["sh", "-c", blocks("docs/snapshots.md", "sh")[0]],
    )
    outputs = [folder / "python.out", folder / "kcat.out"]
    for command, output in zip(commands, outputs, strict=True):
        env = os.environ | {"BROKERS": broker.address, "ID": deployment_id}
        process = subprocess.Popen(
            command, stdout=stack.enter_context(output.open("w")), env=env, start_new_session=True
        )
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
    return outputs


def test_a_late_start_prints_only_the_present_list_and_windows_may_be_under_a_second(broker, program, tmp_path):
    program("kcat"), program("jq")
    deployment_id = f"t{uuid.uuid4().hex[:8]}"
    topic = broker.create_topic(f"{deployment_id}.snapshots", 4)  # the last partition stays empty
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": deployment_id})
    producer.init_transactions(60)

    def publish(*snapshots):
        producer.begin_transaction()
        for site, seconds, status, clients in snapshots:
            start = seconds and f"2027-01-02T10:00:{seconds}Z"
            items = [{"item": client, "lower": 1000} for client in clients]
            value = {"start": start, "status": status, "parts": 1, "items": items}
            key = ["top-clients", {"site": site}, start, 1]
            producer.produce(topic, json.dumps(value), json.dumps(key), partition=site % 3)
        producer.commit_transaction(60)

    for site in range(3):
        publish((site, "00", "closed", [f"old {site}"]), (site, "00.500", "closed", []))
    publish((1, "01", "open", ["present"]), (3, None, "open", ["of all time"]))
    with ExitStack() as stack:
        outputs = start_recipes(stack, broker, deployment_id, tmp_path)
        wait_until(lambda: all(map(lists_in, outputs)))
        publish((1, "01.500", "closed", ["next"]))
        wait_until(lambda: all("next" in last_list(output) for output in outputs))
    assert [lists_in(output) for output in outputs] == [[["of all time", "present"], ["next", "of all time"]]] * 2


def test_the_block_list_stays_right_through_revisions_parts_and_quiet_groups(broker, program, tmp_path):
    program("kcat"), program("jq")
    start_ms = now_ms() // MINUTE_MS * MINUTE_MS - 60 * MINUTE_MS
    ranking = {"item": "client", "weight": "hits", "group_by": "site", "k": 400}
    rankings = {"top-clients": ranking, "other": ranking | {"item": "site"}}
    with Deployment(broker, tmp_path, rankings, {"idle": "1h"}, partitions=1) as run, ExitStack() as stack:
        run.start().wait_until_ready()
        outputs = start_recipes(stack, broker, run.id, tmp_path)

        def step(minute, site, hits, expected):
            events = [{"client": client, "hits": count, "site": site} for client, count in hits.items()]
            run.produce(events, timestamp=start_ms + minute * MINUTE_MS + 30_000)
            wait_until(lambda: [last_list(output) for output in outputs] == [sorted(expected)] * 2)

        many = [f"{number:04}" * 500 for number in range(300)]
        step(0, "a", {"x": 999, "y": 1000}, ["y"])
        step(0, "a", {"x": 1}, ["x", "y"])  # a revision
        step(0, "b", dict.fromkeys(many, 1000), ["x", "y", *many])  # in parts
        assert (
            max(
                each["parts"]
                for each in wait_until(lambda: [each for each in run.poll().history if len(each["items"]) == 300])
            )
            > 1
        )
        step(1, "a", {"y": 1000, "z": 1000}, ["x", "y", "z", *many])  # minute 0 is the newest closed one
        step(2, "a", {"z": 1}, ["y", "z"])  # b has gone quiet
        step(0, "a", {"too late": 5000}, ["y", "z"])
        step(1, "a", {"late": 5000}, ["y", "z", "late"])
        step(4, "c", {"v": 1}, [])
