"""In a backlog that changes many panes, merge lets the partials pile up, but holds back nothing that matters."""

from collections import Counter

import pytest
from msgspec import msgpack

from tests.simulation.test_time import at, started
from tests.simulation.world import NAMES
from topstream.agents.merge import task
from topstream.agents.panes.rows import Kind

GROUPS = 70
DAY_S = 86_400


def replay(times_ms, **ranking):
    """Count reads one round a second: an event of each group, at one of these times."""
    world = started({"group_by": "item", "window": "1h"} | ranking, partitions=1, merge_partitions=1)
    for time_ms in times_ms:
        for group in range(GROUPS):
            world.produce({"item": group}, time_ms)
    size = iter(())
    world.kafka.choose_size = lambda: next(size, 10_000)
    for _ in times_ms:
        size = iter([GROUPS])  # count reads first, and merge all that there is
        yield world.run(1)


def pane_writes(world):
    """How many flushes have logged events."""
    entries = world.kafka.committed(NAMES.panes)
    return len({each.transaction for each in entries if each.value and msgpack.decode(each.key)[0] != Kind.LEDGER})


def totals(world, status="open"):
    return Counter(each["total"] for each in world.snapshots().latest.values() if each["status"] == status)


def test_old_events_are_merged_every_15_seconds_and_as_soon_as_the_backlog_ends():
    writes = [pane_writes(world := each) for each in replay([at(-DAY_S)] * 40)]
    assert writes[10] == writes[3] < writes[20] == writes[30] < writes[36]
    assert totals(world.run(2)) == {40: GROUPS}


def test_recent_events_wait_a_tenth_of_their_age():
    *_, world = replay([at(-30)] * 25)
    assert 4 <= pane_writes(world) <= 7


def test_a_window_that_closes_ends_the_wait():
    times_ms = [at(-DAY_S)] * 5 + [at(-DAY_S + 3700)] * 20
    closed = [totals(world, "closed") for world in replay(times_ms)]
    assert (closed[4], closed[7]) == ({}, {5: GROUPS})


def test_an_alert_does_not_wait():
    alerts = [len(world.alerts()) for world in replay([at(-DAY_S)] * 20, alert={"at_least": 6})]
    assert (alerts[4], alerts[7]) == (0, GROUPS)


def test_no_more_waits_than_the_limit(monkeypatch):
    monkeypatch.setattr(task, "_FULL_BYTES", 8000)
    assert [pane_writes(world) for world in replay([at(-DAY_S)] * 20)][14] >= 5


@pytest.mark.parametrize("what", ["restart", "count stops"])
def test_what_waits_is_not_lost(what):
    rounds = replay([at(-DAY_S)] * 30)
    world = [next(rounds) for _ in range(9)][-1]
    assert max(totals(world)) < 4
    if what == "restart":
        world.restart()
    else:
        world.stop(world.agents[0])
    counted = world.run(20).metric("topstream_events_total", outcome="counted")
    assert sum(each["total"] for each in world.snapshots().latest.values()) == counted >= 8 * GROUPS
