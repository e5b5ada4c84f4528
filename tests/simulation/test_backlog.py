"""While count works through a backlog, many open snapshots take turns, and none stays out of date."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.simulation.test_time import at, started
from topstream.agents.count.progress import PartitionProgress
from topstream.agents.merge import due
from topstream.agents.wire.blocks import Partition

GROUPS, ROUNDS = 40, 12


@pytest.fixture(autouse=True)
def _few_turns(monkeypatch):
    monkeypatch.setattr(due, "_OPEN_IN_A_BACKLOG", 8)


def world_of(**ranking):
    """Count reads one event of each group a second."""
    ranking = {"group_by": "item", "window": "1h"} | ranking
    world = started(ranking, partitions=1, merge_partitions=1)
    world.kafka.choose_size = lambda: GROUPS
    return world


def produce(world, rounds, groups=GROUPS):
    for number in range(rounds * GROUPS):
        world.produce({"item": number % groups}, at(0))


def totals(world):
    return [each["total"] for each in world.snapshots().latest.values()]


def most_in_a_flush(world):
    return max(Counter(each["revision"] for each in world.snapshots().history).values())


@pytest.mark.parametrize("window", ["1h", "all", {"size": "1h", "step": "20m"}])
@pytest.mark.parametrize("restart", [False, True])
def test_every_group_gets_its_turn_and_ends_up_to_date(window, restart):
    world = world_of(window=window)
    produce(world, ROUNDS)
    world.run(ROUNDS - 2)
    assert most_in_a_flush(world) == 8
    assert len(totals(world)) == GROUPS
    world.run(2)
    if restart:
        world.restart().run(30)  # it restores as slowly as it reads
    assert totals(world.run(6)) == [ROUNDS] * GROUPS
    published = len(world.snapshots().history)
    assert len(world.run(10).snapshots().history) == published


def test_the_turns_go_on_when_count_stops_in_a_backlog():
    world = world_of()
    produce(world, ROUNDS)
    world.run(3).stop(world.agents[0])
    (counted,) = set(totals(world.run(20)))
    assert totals(world) == [counted] * GROUPS
    assert counted * GROUPS == world.metric("topstream_events_total", outcome="counted")


def test_without_a_backlog_every_change_is_published():
    world = world_of()
    for _ in range(ROUNDS):
        produce(world, 1)
        world.run(1)
    assert len(world.run(3).snapshots().history) == ROUNDS * GROUPS


def test_few_groups_take_no_turns():
    world = world_of()
    produce(world, ROUNDS, groups=8)
    assert len(world.run(ROUNDS + 3).snapshots().history) == ROUNDS * 8


def test_an_alert_waits_for_no_turn():
    world = world_of(alert={"at_least": 2})
    produce(world, ROUNDS)
    assert len(world.run(4).alerts()) == GROUPS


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
