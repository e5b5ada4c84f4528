"""The two subscribers of docs/snapshots.md."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

from tests.brokers import wait_until
from tests.manual import blocks
from tests.workers import Deployment, now_ms

MINUTE_MS = 60_000


def last_list(output):
    lines = output.read_text().split("\n")[:-1]
    return json.loads(lines[-1]) if lines else None


def test_the_block_list_stays_right_through_revisions_parts_and_quiet_groups(broker, program, tmp_path):
    program("kcat"), program("jq")
    start_ms = now_ms() // MINUTE_MS * MINUTE_MS - 60 * MINUTE_MS
    ranking = {"item": "client", "weight": "hits", "group_by": "site", "k": 400}
    rankings = {"top-clients": ranking, "other": ranking | {"item": "site"}}
    with Deployment(broker, tmp_path, rankings, {"idle": "1h"}, partitions=1) as run, ExitStack() as stack:
        run.start().wait_until_ready()
        commands = (
            [sys.executable, "-c", blocks("docs/snapshots.md", "python")[0]],
            ["sh", "-c", blocks("docs/snapshots.md", "sh")[0]],
        )
        outputs = [tmp_path / "python.out", tmp_path / "kcat.out"]
        for command, output in zip(commands, outputs, strict=True):
            env = os.environ | {"BROKERS": broker.address, "ID": run.id}
            process = subprocess.Popen(
                command, stdout=stack.enter_context(output.open("w")), env=env, start_new_session=True
            )
            stack.callback(os.killpg, process.pid, signal.SIGKILL)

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
