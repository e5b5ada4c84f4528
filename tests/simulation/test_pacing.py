"""An agent that has caught up reads once for each flush, and takes the small blocks of that read together."""

from tests.simulation.test_time import at, started
from tests.simulation.world import NAMES
from topstream.agents.wire.chunks import Assembler
from topstream.agents.wire.messages import Progress
from topstream.agents.wire.packing import unpack


def last_report(world):
    entry = world.kafka.committed(NAMES.partials)[-1]
    return unpack(Assembler().add(entry.key, 0, entry.value).value, Progress)


def test_the_pause_lasts_until_the_flush_which_holds_all_that_came_meanwhile():
    world = started().run(2)
    count = world.agents[0]
    world.produce("a", at(0))
    world.run(1)
    world.now_ms += 120
    assert count.runner.pause_ms == 380
    world.produce("b", at(1), partition=0)
    world.produce("c", at(1), partition=1)
    world.run(0.38, tick_ms=380)
    assert world.metric("topstream_events_total", outcome="counted") == 3


def test_a_backlog_has_no_pause_and_puts_the_flush_off_only_a_little():
    world = started(choose_size=lambda: 1)
    for _ in range(50):
        world.produce("a", at(0))
    world.run(0.7, tick_ms=100)  # the task starts at the first tick
    assert (world.agents[0].runner.pause_ms, world.metric("topstream_events_total")) == (0, 0)
    world.run(0.1, tick_ms=100)
    assert (world.agents[0].runner.pause_ms, world.metric("topstream_events_total")) == (0, 8)


def test_each_partition_of_a_bundle_keeps_its_own_times_and_rejects():
    world = started(partitions=4).run(2)
    by_partition = {0: [("a", 2), (b"{", 0), ("a", 1), ("a", 3)], 2: [(b"[", 0)], 3: [(None, 0), (b"}", 0), ("a", 5)]}
    for partition, records in by_partition.items():
        for value, seconds in records:
            world.produce(value, at(seconds), partition)
    world.run(1)
    marks = [(mark.next_offset, mark.first_ms, mark.span_ms) for mark in last_report(world).marks]
    assert marks == [(4, at(2), (at(1), at(3))), (0, None, None), (1, None, None), (3, at(5), (at(5), at(5)))]
    rejects = [(entry.value, dict(entry.headers)) for entry in world.kafka.committed(NAMES.rejects)]
    found = {value: (headers["partition"], headers["offset"]) for value, headers in rejects}
    assert found == {b"{": (b"0", b"1"), b"[": (b"2", b"0"), b"}": (b"3", b"1")}


def test_only_an_agent_that_falls_behind_needs_the_ends_of_its_logs_sampled():
    world = started().run(1)
    count, merge = world.agents
    for _ in range(10):
        world.produce("a", world.now_ms)
        world.run(1)
        assert not (count.runner.lag.needs_samples or merge.runner.lag.needs_samples)
    world.kafka.stalled.add(next(iter(count.session.owned)))
    world.run(3)
    assert (count.runner.lag.needs_samples, merge.runner.lag.needs_samples) == (True, False)
