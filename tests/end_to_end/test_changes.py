"""Settings that change under a deployment."""

import pytest

from tests.end_to_end.load import RANKING, Load
from tests.support.brokers import wait_until
from tests.support.workers import Deployment

ALL = {"item": "item", "window": "all"}


def refusal(run, *arguments):
    worker = run.start(*arguments)
    assert worker.process.wait(90) == 1
    assert "Traceback" not in worker.log
    return worker.log.splitlines()[-1]


def test_a_ranking_added_in_a_rolling_restart_says_which_windows_it_saw_in_part(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": RANKING}) as run:
        old = run.start()
        with Load(run) as load:
            wait_until(lambda: run.poll().history)
            run.settings["rankings"]["added"] = run.settings["rankings"]["top"]
            run.start()
            wait_until(lambda: any(place[0] == "added" for place in run.poll().latest))
            old.stop()
            wait_until(
                lambda: any(
                    each["ranking"] == "added" and "incomplete" not in each and each["status"] == "closed"
                    for each in run.poll().history
                )
            )
        run.settle(load.exact)
        added = {place: each for place, each in run.snapshots.latest.items() if place[0] == "added"}
        assert added[min(added, key=lambda place: place[2])]["incomplete"]
        whole = {place: load.exact["top", *place[1:]] for place, each in added.items() if "incomplete" not in each}
        assert whole
        wait_until(lambda: not run.poll().unsettled(whole))


def test_an_edited_ranking_is_refused_until_it_is_reset(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": ALL | {"group_by": "group"}, "kept": ALL}) as run:
        run.produce([{"item": "a", "other": "x", "group": 1}] * 4)
        old = run.start()
        run.settle({("top", (1,), None): {"a": 4}}, status="open")
        run.settings["rankings"]["top"] = run.settings["rankings"]["kept"] | {"item": "other"}
        assert "topstream reset CONFIG top" in refusal(run)

        assert "stop them first" in run.command("reset", "top", "--yes").stderr
        old.stop()
        assert run.command("reset", "tpo", "--yes").returncode == 2
        declined = run.command("reset", "top", input="n\n")
        assert (declined.returncode, "Delete all history" in declined.stderr) == (1, True)
        assert "has changed" in run.command("check").stderr
        assert run.command("reset", "top", input="y\n").returncode == 0

        run.produce([{"item": "a", "other": "y"}])
        run.start()
        wait_until(lambda: ("top", (1,), None) not in run.poll().latest)
        run.settle({("top", (), None): {"y": 1}, ("kept", (), None): {"a": 5}}, status="open")
        assert run.snapshots.latest["top", (), None]["incomplete"]


@pytest.mark.parametrize(
    ("name", "partitions", "config", "message"),
    [
        ("partials", 3, {}, "has 3 partitions, but topics.partitions is 2"),
        ("panes", 2, {"cleanup.policy": "compact,delete"}, "must have cleanup.policy=compact"),
        ("rejects", 1, {}, "topics.create is false, and these topics are missing"),
    ],
)
def test_topics_that_are_unfit_are_refused(broker, tmp_path, name, partitions, config, message):
    with Deployment(broker, tmp_path, {"top": ALL}, topics={"partitions": 2, "create": False}) as run:
        broker.create_topic(f"{run.id}.{name}", partitions, config)
        assert message in refusal(run)
