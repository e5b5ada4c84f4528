"""Event time, on the real agents with a clock that the tests move. Times are seconds after START_MS."""

import pytest

from tests.simulation.world import NAMES, START_MS, World, make_settings
from topstream.agents.count.job import refuse_changed
from topstream.agents.failures import FatalError
from topstream.agents.panes.lookup import look_up_ledger
from topstream.agents.wire.blocks import Partition

YEAR_S = 365 * 86_400


def at(seconds):
    return START_MS + seconds * 1000


def started(ranking=None, source=None, **options):
    return World(make_settings({"top": ranking or {}}, source), **options).restart()


def windows(world, name="top"):
    """The status and total of each window, by its start."""
    latest = world.snapshots().latest
    return {
        (start_ms - START_MS) // 1000: (each["status"], each["total"])
        for (ranking, _, start_ms), each in latest.items()
        if ranking == name
    }


def incomplete(world, name):
    latest = world.snapshots().latest
    return sorted(
        (place[2] - START_MS) // 1000 for place, each in latest.items() if place[0] == name and each.get("incomplete")
    )


def flow(world, seconds, partitions=(0, 1), event="a"):
    """One event a second in each of these partitions."""
    for _ in range(seconds):
        for partition in partitions:
            world.produce(event, world.now_ms, partition)
        world.run(1)


def test_a_window_closes_when_every_partition_has_passed_its_end_and_grace():
    world = started(source={"idle": "1h"})
    world.run(70)
    for partition, seconds in [(0, 1), (1, 2), (0, 66), (1, 64)]:
        world.produce("a", at(seconds), partition)
    assert windows(world.run(3)) == {0: ("open", 2), 60: ("open", 2)}
    world.produce("a", at(65), 1)
    assert windows(world.run(3)) == {0: ("closed", 2), 60: ("open", 3)}


def test_windows_close_when_only_one_of_four_partitions_is_written():
    world = started(partitions=4)
    flow(world, 70, partitions=[2])
    assert windows(world)[0] == ("closed", 60)


def test_after_silence_the_window_closes_and_leaves_the_gauges():
    world = started()
    for _ in range(10):
        world.produce("a", at(0))

    def gauges():
        return [world.metric("topstream_top_count", window=status) for status in ("open", "closed")]

    assert (windows(world.run(60)), gauges()) == ({0: ("open", 10)}, [10, 0])
    assert (windows(world.run(10)), gauges()) == ({0: ("closed", 10)}, [0, 10])
    assert (windows(world.run(600)), gauges()) == ({0: ("closed", 10), 60: ("closed", 0)}, [0, 0])
    assert [snapshot["items"] for snapshot in world.snapshots().history].count([]) == 1


def test_idle_time_closes_no_window_that_a_paused_replay_will_fill():
    world = started()
    world.produce("a", at(-YEAR_S))
    world.run(600, tick_ms=2000)
    world.produce("a", at(-YEAR_S + 120))
    assert windows(world.run(3))[-YEAR_S + 120] == ("open", 1)


def test_a_stalled_backlog_closes_no_window_early():
    world = started()
    for seconds in range(-YEAR_S, -YEAR_S + 600, 10):
        for partition in (0, 1):
            world.produce("a", at(seconds), partition)
    world.kafka.stalled.add(Partition("events", 1))
    assert set(windows(world.run(120)).values()) == {("open", 6)}
    world.kafka.stalled.clear()
    world.run(30)
    assert [each["total"] for each in world.snapshots().history if each["status"] == "closed"] == [12] * 10 + [0]


def test_the_partition_of_a_dead_owner_is_not_idle():
    world = started()
    dead = world.start("count")
    flow(world, 20, partitions=[0])
    world.agents.remove(dead)
    flow(world, 100)
    assert windows(world)[0][0] == "open"
    dead.session.close()
    world.run(5)
    assert [each["total"] for each in world.snapshots().history if each["status"] == "closed"] == [100]


@pytest.mark.parametrize("stray_ms", [at(86_400), at(1) * 1000, 0, -1])
@pytest.mark.parametrize("source", [{}, {"time": {"field": "ts", "format": "epoch_ms"}}])
def test_one_bad_timestamp_harms_no_other_event(stray_ms, source):
    world = started(source=source, partitions=1)
    world.produce({"item": "stray", "ts": stray_ms}, stray_ms)
    world.run(3)
    for _ in range(10):
        world.produce({"item": "a", "ts": at(3)}, at(3))
    assert windows(world.run(3))[0] == ("open", 10)
    assert windows(world.run(70))[0] == ("closed", 10)
    assert world.metric("topstream_late_events_total") == 0
    assert world.metric("topstream_events_total", outcome="rejected") == (
        stray_ms > at(3) or (stray_ms, source) == (-1, {})
    )


@pytest.mark.parametrize("restart", [False, True])
def test_an_event_a_little_ahead_opens_and_closes_nothing_before_its_time(restart):
    world = started(partitions=1)
    world.produce("early", at(600))
    flow(world, 30, partitions=[0])
    assert windows(world.run(2)) == {0: ("open", 30)}
    assert world.metric("topstream_top_count", window="open") == 30
    if restart:
        world.restart()
    assert 600 not in windows(world.run(560, tick_ms=2000))
    assert windows(world.run(20))[600] == ("open", 1)
    assert windows(world.run(120, tick_ms=2000))[600] == ("closed", 1)


def test_events_from_ahead_bring_hopping_windows_no_more_snapshots():
    def snapshots_with(ahead):
        world = started({"window": {"size": "1h", "step": "1m"}}, partitions=1)
        for _ in range(ahead):
            world.produce("a", at(3000))
        flow(world, 30, partitions=[0])
        return [(each["start"], each["total"]) for each in world.snapshots().history]

    assert snapshots_with(ahead=40) == snapshots_with(ahead=0) != []


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("window", "holding"), [("1m", [60]), ({"size": "3m", "step": "1m"}, [-60, 0, 60])])
def test_a_late_event_is_published_in_each_window_that_holds_it(window, holding, restart):
    world = started({"window": window})
    flow(world, 300)
    world.run(400, tick_ms=2000)
    before, published = windows(world), len(world.snapshots().history)
    assert {status for status, _ in before.values()} == {"closed"}
    if restart:
        world.restart()
    world.produce("late", at(90))
    assert windows(world.run(6)) == before | {start: ("closed", before[start][1] + 1) for start in holding}
    again = world.snapshots().history[published:]
    assert [[entry["item"] for entry in each["items"]] for each in again] == [["a", "late"]] * len(holding)
    assert world.metric("topstream_late_events_total") == 1


@pytest.mark.parametrize("window", ["1m", {"size": "2m", "step": "1m"}])
def test_an_event_for_a_pane_that_has_left_history_is_expired(window, caplog):
    world = started({"history": "5m", "window": window})
    flow(world, 400)
    before = windows(world)
    world.restart().produce("straggler", at(30))
    flow(world, 6)
    assert world.metric("topstream_expired_events_total") == 1
    assert "1 events of top are older than its history" in caplog.text
    assert windows(world)[0] == before[0]
    assert all(entry["item"] == "a" for each in world.snapshots().history for entry in each["items"])


def test_a_window_that_has_lost_a_pane_is_not_published_again():
    world = started({"history": "5m", "window": {"size": "2m", "step": "1m"}})
    flow(world, 380)
    before = windows(world)
    world.produce("late", at(70))
    after = windows(world.run(3))
    assert (after[0], after[60]) == (before[0], ("closed", before[60][1] + 1))


def test_history_runs_from_the_last_write_and_spares_open_windows():
    world = started({"history": "1m", "window": "1h"})
    world.produce("a", at(-YEAR_S))
    world.run(600, tick_ms=2000)
    world.produce("a", at(-YEAR_S))
    assert windows(world.run(3)) == {-YEAR_S: ("open", 2)}


def test_expired_panes_leave_the_topic():
    world = started({"history": "2m", "group_by": "item"}, merge_partitions=1)
    flow(world, 130)
    world.run(600, tick_ms=2000)
    world.kafka.compact(Partition(NAMES.panes, 0))
    assert sum(entry.value is not None for entry in world.kafka.committed(NAMES.panes)) == 1  # the ledger


def test_windows_close_beside_a_partition_of_bad_records():
    world = started()
    for _ in range(70):
        world.produce(b"not json", world.now_ms, 1)
        flow(world, 1, partitions=[0])
    assert windows(world)[0] == ("closed", 60)


def test_filtered_events_move_time():
    world = started({"where": {"item": "a"}}, {"idle": "1h"})
    flow(world, 10)
    flow(world, 60, event="b")
    assert windows(world) == {0: ("closed", 20)}


def test_windows_close_after_a_topic_is_taken_out():
    world = World(make_settings({"top": {}}, {"topics": ["events", "old"]}))
    world.kafka.counts["old"] = 1
    world.restart().produce("a", at(0), topic="old")
    flow(world, 3)
    flow(world.restart(make_settings({"top": {}})), 70)
    assert windows(world)[0] == ("closed", 121)


@pytest.mark.parametrize("start", ["earliest", "latest"])
def test_an_added_partition_is_counted_from_its_beginning(start):
    world = started(source={"start": start}).run(2)
    flow(world, 5)
    world.kafka.counts["events"] = 3
    for _ in range(7):
        world.produce("a", world.now_ms, 2)
    world.kafka.groups[NAMES.count_group("events")].rebalance()
    assert windows(world.run(70))[0] == ("closed", 17)


def test_start_latest_skips_old_events_once_and_says_so():
    world = World(make_settings({"top": {}}, {"start": "latest"}))
    world.produce("old", at(0))
    flow(world.restart().run(2), 70)
    world.stop()
    world.produce("while stopped", world.now_ms)
    assert windows(world.restart().run(70)) == {0: ("closed", 116), 60: ("closed", 25)}
    assert incomplete(world, "top") == [0]


def test_a_local_day_on_which_the_clocks_change_is_one_window():
    world = started({"window": {"size": "1d", "timezone": "Europe/Berlin"}}, {"time": "ts"}, partitions=1)
    for moment in [
        "24T23:59:59+02",
        "25T00:00:00+02",
        "25T02:30:00+02",
        "25T02:30:00+01",
        "25T23:59:59+01",
        "26T00:00:05+01",
    ]:
        world.produce({"item": "a", "ts": f"2026-10-{moment}:00"}, 0)
    closed = [
        (each["start"], each["end"], each["total"])
        for each in world.run(3).snapshots().history
        if each["status"] == "closed"
    ]
    assert closed == [
        ("2026-10-23T22:00:00Z", "2026-10-24T22:00:00Z", 1),
        ("2026-10-24T22:00:00Z", "2026-10-25T23:00:00Z", 4),
    ]


def test_window_all_stays_open_and_never_expires():
    world = started({"window": "all", "history": "1m"})
    flow(world, 5)
    flow(world.run(600, tick_ms=2000).restart(), 5)
    (snapshot,) = world.run(3).snapshots().latest.values()
    assert (snapshot["start"], snapshot["end"], snapshot["status"], snapshot["total"]) == (None, None, "open", 20)


def test_a_ranking_added_in_a_rolling_restart_marks_the_windows_that_it_saw_in_part():
    world = started()
    old_count = world.agents[0]
    flow(world, 90)
    both = make_settings({"top": {}, "added": {}})
    world.start("count", settings=both)
    flow(world, 60)
    world.stop(old_count)
    flow(world, 100)
    assert (incomplete(world, "top"), incomplete(world, "added")) == ([], [60, 120])
    assert windows(world, "added")[180] == windows(world)[180] == ("closed", 120)


def test_an_edited_ranking_is_refused_even_before_merge_has_heard_of_it():
    world = World(make_settings({"top": {}}))
    world.start("count")
    ledger = look_up_ledger(world.run(3).kafka, NAMES)
    refuse_changed(make_settings({"top": {"k": 3, "capacity": 50, "grace": "1m", "window": "60s"}}), ledger)
    with pytest.raises(FatalError, match="topstream reset CONFIG top"):
        refuse_changed(make_settings({"top": {"item": "other"}}), ledger)


def test_merge_adds_up_no_two_definitions(caplog):
    world = started().run(2)
    world.start("count", settings=make_settings({"top": {"weight": "weight"}}))
    flow(world, 70, event={"item": "a", "weight": 1000})
    assert (windows(world)[0], incomplete(world, "top")[0]) == (("closed", 58), 0)
    assert "defines it differently" in caplog.text


def test_merged_partials_are_deleted_and_never_missed():
    world = started()
    flow(world, 320)
    assert all(world.kafka.starts[Partition(NAMES.partials, number)] > 100 for number in (0, 1))
    assert windows(world.restart().run(70))[300] == ("closed", 40)


def test_groups_beyond_the_limit_go_to_one_group_and_totals_add_up():
    world = started({"group_by": "item", "max_groups": 3})
    for _ in range(3):
        for number in range(40):
            world.produce(f"g{number}", world.now_ms)
        world.restart().run(4)
    first = [each for (_, _, start_ms), each in world.run(70).snapshots().latest.items() if start_ms == at(0)]
    assert sorted((each["total"], each["status"], "$overflow" in each["group"]) for each in first) == [
        *[(3, "closed", False)] * 6,  # three on each of the two partitions
        (102, "closed", True),
    ]
