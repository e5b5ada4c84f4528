import gzip
import json
import subprocess
from collections import Counter, defaultdict

import pytest

from tests.support.brokers import wait_until
from tests.support.real_data import real_data
from tests.support.workers import TOPSTREAM, Deployment, Snapshots, epoch_ms

HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def counted(broker, tmp_path_factory):
    lines = gzip.decompress(real_data("wikiticker-2015-09-12-sampled.json.gz").read_bytes()).splitlines()
    exact = defaultdict(Counter)
    for edit in map(json.loads, lines):
        start_ms = epoch_ms(edit["time"]) // HOUR_MS * HOUR_MS
        exact["users", (), start_ms][edit["user"]] += 1
        exact["pages", (edit["channel"],), start_ms][edit["page"]] += edit["added"]
    rankings = {
        "users": {"item": "user", "window": "1h", "capacity": 100},
        "pages": {"item": "page", "weight": "added", "group_by": "channel", "window": "1h", "capacity": 100},
    }
    with Deployment(broker, tmp_path_factory.mktemp("wikipedia"), rankings, {"time": "time"}, partitions=4) as run:
        workers = run.start(), run.start()
        wait_until(
            lambda: [each.metric("topstream_owned_partitions", agent="count.events") for each in workers] == [2, 2]
        )
        run.produce(lines)
        run.settle(exact)
        yield run, exact


def test_two_workers_share_the_edits_and_every_bound_holds(counted):
    run, _ = counted
    counts = [worker.metric("topstream_events_total", outcome="counted") for worker in run.workers]
    assert counts == [19_622, 19_622]
    assert any(entry["error"] for snapshot in run.snapshots.latest.values() for entry in snapshot["items"])
    assert not any("incomplete" in snapshot for snapshot in run.snapshots.history)


def test_kcat_reads_the_snapshots(counted, program):
    run, exact = counted
    command = [
        program("kcat"),
        "-C",
        "-e",
        "-q",
        "-b",
        run.broker.address,
        "-t",
        f"{run.id}.snapshots",
        "-f",
        "%k\\t%s\\n",
    ]
    snapshots = Snapshots()
    for line in subprocess.run(command, capture_output=True, check=True, timeout=60).stdout.splitlines():
        snapshots.add(*line.split(b"\t"))
    assert not snapshots.unsettled(exact)
    snapshots.assert_true_to(exact)


def test_tail_prints_one_ranking_as_json_lines(counted):
    run, exact = counted
    users = {place: counts for place, counts in exact.items() if place[0] == "users"}
    snapshots = Snapshots()
    with subprocess.Popen([TOPSTREAM, "tail", run.config(), "users", "--json"], stdout=subprocess.PIPE) as tail:
        while snapshots.unsettled(users):
            snapshot = json.loads(line := tail.stdout.readline())
            snapshots.add(json.dumps([snapshot["ranking"], snapshot["group"], snapshot["start"], 1]), line)
        tail.terminate()
    assert {ranking for ranking, _, _ in snapshots.latest} == {"users"}
    snapshots.assert_true_to(users)


def test_tail_shows_a_table(counted):
    run, _ = counted
    with subprocess.Popen([TOPSTREAM, "tail", run.config(), "users"], stdout=subprocess.PIPE, text=True) as tail:
        assert any("users" in line and "2015-09-1" in line for line in tail.stdout)
        tail.terminate()


def test_sigterm_is_a_clean_stop(counted):
    for worker in counted[0].workers:
        worker.stop()
        assert "WARNING" not in worker.log
