import gzip
import json
import shutil
from collections import Counter
from random import Random
from urllib.parse import urlencode

from tests.support.brokers import wait_until
from tests.support.oracle import assert_true_to
from tests.support.real_data import real_data
from tests.support.workers import Deployment, epoch_ms

RANKINGS = {
    "users": {"item": "user", "window": "1m", "capacity": 100},
    "pages": {"item": "page", "weight": "added", "group_by": "channel", "window": "10m", "capacity": 100},
}


def top(worker, ranking, **parameters):
    status, body = worker.get(f"/api/v1/rankings/{ranking}/top?{urlencode(parameters)}")
    assert status == 200, body
    return json.loads(body)


def wait_for_all(worker, edits):
    totals = {"users": len(edits), "pages": sum(edit["added"] for edit in edits)}
    wait_until(lambda: all(top(worker, name, **{"from": 0})["total"] == total for name, total in totals.items()))


def assert_random_ranges_are_true(worker, edits):
    """The same ranges each time, so that an answer which was cached before a change is asked for after it."""
    random, errors = Random(5), 0
    for _ in range(20):
        asked = dict(
            zip(["from", "to"], sorted(edit["time"] for edit in random.sample(edits[:39_000], 2)), strict=True)
        )
        channel = random.choice([None, "#en.wikipedia", "#vi.wikipedia", "#eo.wikipedia"])
        users = top(worker, "users", **asked)
        pages = top(worker, "pages", k=50, **asked, **({"group.channel": channel} if channel else {}))
        exact_users, exact_pages = Counter(), Counter()
        user_times, page_times = (range(epoch_ms(each["start"]), epoch_ms(each["end"])) for each in (users, pages))
        for edit in edits:
            if edit["ms"] in user_times:
                exact_users[edit["user"]] += 1
            if edit["ms"] in page_times and channel in (None, edit["channel"]):
                exact_pages[edit["page"]] += edit["added"]
        assert_true_to(users, exact_users, 100)
        assert_true_to(pages, exact_pages, 100)
        assert not users["incomplete"] and not pages["incomplete"]
        errors += sum(entry["error"] for entry in users["items"])
    assert errors


def test_random_ranges_of_the_wikipedia_edits_through_a_late_event_a_restart_and_a_wipe(broker, tmp_path):
    lines = gzip.decompress(real_data("wikiticker-2015-09-12-sampled.json.gz").read_bytes()).splitlines()
    edits = [edit | {"ms": epoch_ms(edit["time"])} for edit in map(json.loads, lines)]
    with Deployment(broker, tmp_path, RANKINGS, {"time": "time"}) as run:
        writer, server = run.start("--role", "count,merge"), run.start("--role", "serve")
        run.produce(lines)
        wait_for_all(server.wait_until_ready(), edits)
        assert_random_ranges_are_true(server, edits)
        status, body = writer.get("/api/v1/rankings")
        assert (status, "serve role" in json.loads(body)["error"]) == (404, True)

        late = edits[20_000] | {"user": "latecomer", "channel": "#en.wikipedia", "added": 10**6}
        wait_until(lambda: top(server, "users", to=late["ms"])["status"] == "closed")
        run.produce([late])
        edits.append(late)
        wait_for_all(server, edits)
        assert_random_ranges_are_true(server, edits)
        assert server.metric("topstream_cache_hits_total", kind="answer") > 0
        writer.stop()

        for wipe in (False, True):
            server.stop()
            if wipe:
                shutil.rmtree(run.settings["data_dir"])
            server = run.start("--role", "serve").wait_until_ready()
            assert_random_ranges_are_true(server, edits)
        assert server.get("/healthz")[0] == 200
