"""Many open snapshots take turns, and none stays out of date for long. Alerts and closed snapshots take none."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.simulation.test_time import at, started
from tests.support.workers import epoch_ms
from topstream.agents.count.progress import PartitionProgress
from topstream.agents.merge import task, turns
from topstream.agents.wire.blocks import Partition

GROUPS, ROUNDS = 40, 12


@pytest.fixture
def crowded(monkeypatch):
    monkeypatch.setattr(turns, "_FEW_GROUPS", 4)


def world_of(merge_partitions=1, **ranking):
    return started({"group_by": "item", "window": "1h"} | ranking, partitions=1, merge_partitions=merge_partitions)


def produce(world, rounds, groups=GROUPS):
    for number in range(rounds * groups):
        world.produce({"item": number % groups}, at(0))


def live(world, seconds, groups=GROUPS):
    """One event of each group a second."""
    for _ in range(seconds):
        produce(world, 1, groups)
        world.run(1)
    return world


def totals(world):
    return [each["total"] for each in world.snapshots().latest.values()]


def times_by_group(world):
    times_ms = defaultdict(list)
    for each in world.snapshots().history:
        times_ms[each["group"]["item"]].append(epoch_ms(each["published_at"]))
    return times_ms


@pytest.mark.parametrize("window", ["1h", "all", {"size": "1h", "step": "10m"}])
@pytest.mark.parametrize("restart", [False, True])
def test_every_group_gets_its_turn_and_ends_up_to_date(crowded, window, restart):
    world = live(world_of(window=window), 70)
    assert max(Counter(each["revision"] for each in world.snapshots().history).values()) < GROUPS // 4
    assert len(times_by_group(world)) == GROUPS
    for times_ms in times_by_group(world).values():
        assert max(later - earlier for earlier, later in pairwise([at(0), *times_ms, world.now_ms])) <= 27_000
    if restart:
        world.restart()
    assert totals(world.run(27)) == [70] * GROUPS
    published = len(world.snapshots().history)
    assert len(world.run(30).snapshots().history) == published


def test_the_turns_go_on_when_count_stops(crowded):
    world = live(world_of(), 5).run(1)
    world.stop(world.agents[0])
    assert totals(world.run(25)) == [5] * GROUPS


@pytest.mark.parametrize("merge_partitions", [1, 8])
def test_with_a_hundred_groups_every_change_is_published(merge_partitions):
    world = live(world_of(merge_partitions).run(1), ROUNDS, groups=100)  # the first second starts the tasks
    assert len(world.run(3).snapshots().history) == ROUNDS * 100


def test_a_group_that_floods_goes_out_of_turn(crowded):
    world = live(world_of(), 5)
    for _ in range(1000):
        world.produce({"item": 39}, at(0))
    assert max(totals(live(world, 3))) > 1000


def test_no_more_wait_than_the_limit_and_a_restart_still_reaches_all(crowded, monkeypatch):
    monkeypatch.setattr(turns, "_MOST_WAITING", 10)
    world = live(world_of(), 2)
    assert len(world.agents[1].runner._task._partitions[0]._open["top"].turns) <= 10
    assert totals(world.run(1).restart().run(60)) == [2] * GROUPS
    assert totals(live(world, 1).run(100)) == [3] * GROUPS


def test_no_group_is_left_behind_when_a_flush_can_not_afford_all_that_are_due(monkeypatch):
    monkeypatch.setattr(task, "_PARTITION_BUDGET", 400_000)
    world = live(world_of(), 1).run(6)
    assert min(totals(live(world, 30))) > 25


def test_an_alert_waits_for_no_turn(crowded):
    world = live(world_of(alert={"at_least": 2}), 4)
    assert len(world.alerts()) == GROUPS > len(totals(world))


def test_a_closed_snapshot_waits_for_no_turn(crowded):
    world = world_of(window="10s", grace="0s")
    produce(world, 1)
    closed = [each for each in world.run(13).snapshots().history if each["status"] == "closed"]
    assert [each["total"] for each in closed] == [1] * GROUPS


def test_an_open_transaction_is_no_backlog():
    world = world_of()
    produce(world, 1)
    partition = Partition("events", 0)
    reader = world.kafka.reader()
    reader.assign({partition: 0})
    block = replace(reader.read(0)[0], end_offset=1000)
    for stable_offset, behind in ((GROUPS, False), (GROUPS + 1, True)):
        progress = PartitionProgress(0, "topic id", now_ms=0)
        progress.note(replace(block, stable_offset=stable_offset), None, now_ms=0)
        assert progress.report(partition, 0, idle_ms=1000, lease_ms=1000).behind == behind
