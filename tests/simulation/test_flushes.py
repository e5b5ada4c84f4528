"""No flush takes on more than fits in a transaction, and what it leaves is done by the next."""

from collections import Counter

from tests.simulation.test_time import at, started, windows
from tests.simulation.world import NAMES, World, make_settings
from topstream.agents.decode.decoder import Decoder
from topstream.agents.failures import UnavailableError
from topstream.agents.merge import task


def records_per_transaction(world):
    return Counter(entry.transaction for entry in world.kafka.committed(NAMES.snapshots))


def test_resetting_hopping_windows_of_many_groups():
    world = started({"group_by": "item", "window": {"size": "100m", "step": "1m"}}, merge_partitions=1)
    for group in range(200):
        world.produce({"item": group}, at(0))
    assert len(world.run(8).snapshots().latest) == 200
    world.stop(world.agents[0])
    world.reset("top")
    assert not world.run(10).snapshots().latest
    assert max(records_per_transaction(world).values()) < 5000


def test_late_events_in_long_hopping_windows(monkeypatch):
    monkeypatch.setattr(task, "_FLUSH_BUDGET", 4 * 2**20)
    monkeypatch.setattr(task, "_PARTITION_BUDGET", 2**20)
    world = started({"group_by": "item", "window": {"size": "100s", "step": "1s"}}, partitions=1, merge_partitions=4)
    world.produce("first", at(0))
    world.run(10)
    for group in range(60):
        world.produce({"item": group}, at(-1000))
    late = [each for each in world.run(70).snapshots().history if each["group"]["item"] != "first"]
    assert sum(each["total"] for each in late) == 60 * 100
    assert max(records_per_transaction(world).values()) < 700


def test_a_backlog_of_reports_alone_takes_several_flushes(monkeypatch):
    monkeypatch.setattr(task, "_PARTITION_BUDGET", 10_000)
    world = World(make_settings({"top": {}}), merge_partitions=1)
    world.start("count")
    world.run(400).start("merge")
    world.run(90)
    ledgers = world.kafka.committed(NAMES.panes)
    revisions = [int.from_bytes(entry.value[1:9], "little") for entry in ledgers]
    assert revisions[0] < 100 < 400 < revisions[-1]


def test_commits_between_failed_attempts_at_a_block_are_no_progress(monkeypatch):
    def down(*_):
        raise UnavailableError("the registry is down")

    world = started().run(3)
    count, before_ms = world.agents[0], world.agents[0].runner.progress_ms
    world.produce("a", at(0))
    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "decode", down)
        for _ in range(10):
            count.read()
            count.fold()
            count.read()
            world.now_ms += 1000
            count.read()
    assert count.runner.progress_ms == before_ms
    assert windows(world.run(4)) == {0: ("open", 1)}
    assert count.runner.progress_ms == world.now_ms


def test_overflow_from_before_a_reset_stays_deleted():
    world = World(make_settings({"top": {"group_by": "item", "max_groups": 1}}))
    count = world.start("count")
    for group in range(50):
        world.produce({"item": group}, at(0))
    world.run(3).stop(count)
    world.reset("top")
    world.start("count")
    world.run(2).start("merge")
    assert windows(world.run(10)) == {}
