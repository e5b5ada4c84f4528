"""A broker that takes only so many bytes a second, and aborts a transaction that has run for 15 s."""

from collections import Counter

import pytest

from tests.simulation.kafka import Session
from tests.simulation.test_time import at
from tests.simulation.world import NAMES, START_MS, World, make_settings
from topstream.agents.failures import AbortedError
from topstream.agents.wire.blocks import Partition

BYTES_PER_MS = 20


def throttled(world):
    class Throttled(Session):
        def commit(self, records, offsets):
            def slowly():
                began_ms = world.now_ms
                for record in records:
                    world.now_ms += len(record.value or b"") // BYTES_PER_MS
                    if world.now_ms > began_ms + 15_000:
                        raise AbortedError("the transaction timed out")
                    yield record

            return super().commit(slowly(), offsets)

    world.session_class = Throttled
    return world.restart()


@pytest.mark.parametrize(("groups", "items"), [(1500, 4), (30, 200)], ids=["many groups", "large panes"])
def test_flushes_shrink_until_they_commit(groups, items):
    settings = make_settings({"top": {"group_by": "group", "window": "all", "k": 1}})
    world = throttled(World(settings, partitions=1, merge_partitions=1, choose_size=lambda: 10_000))
    exact = {("top", (group,), None): Counter() for group in range(groups)}
    for extra in range(items), [0]:  # the second round is a small partial that has every pane written again
        for group in range(groups):
            for item in extra:
                world.produce({"item": f"{item:0100}", "group": group}, at(0))
                exact["top", (group,), None][f"{item:0100}"] += 1
        assert any(not world.run(10).snapshots().unsettled(exact, "open") for _ in range(30))
    world.snapshots().assert_true_to(exact)
    assert 0 < world.metric("topstream_aborts_total") < 8


def test_no_chunk_of_a_pane_is_left_behind_when_the_limit_has_risen():
    def start(value_bytes):
        for agent in world.restart().agents:
            agent.session.limits.value_bytes = value_bytes

    world = World(make_settings({"top": {"history": "2m"}}), merge_partitions=1)
    for value_bytes in 100, 100_000:
        start(value_bytes)
        for item in range(100):
            world.produce({"item": item}, START_MS)
        world.run(3)
    world.run(600, tick_ms=2000).kafka.compact(Partition(NAMES.panes, 0))
    assert sum(entry.value is not None for entry in world.kafka.committed(NAMES.panes)) == 1  # the ledger
