"""What merge reads and writes follows the events, not the size of the panes that they touch."""

import random
from collections import Counter, defaultdict

import pytest
from msgspec import msgpack

from tests.simulation.test_time import at, started
from tests.simulation.world import NAMES, START_MS
from topstream.agents.merge import checkpoints, partition, turns
from topstream.agents.panes.rows import Kind
from topstream.agents.panes.store import PaneStore
from topstream.agents.wire.blocks import Partition

GROUPS = 20


class Traffic:
    """Groups whose panes are full, and then get a few events at a time."""

    def __init__(self, fill_at=(0,), **ranking):
        self.dice, self.exact = random.Random(1), defaultdict(Counter)
        ranking = {"group_by": "group", "window": "all", "capacity": 200} | ranking
        self.world = started(ranking, partitions=1, merge_partitions=1, choose_size=lambda: 10**6)
        for seconds in fill_at:
            self.send(400, at(seconds))
        self.world.run(30)

    def send(self, events, time_ms, groups=range(GROUPS)):
        for group in groups:
            for _ in range(events):
                item = self.dice.randbytes(12).hex()
                self.world.produce({"item": item, "group": group}, time_ms)
                self.exact["top", (group,), None][item] += 1

    def flow(self, seconds, groups=range(GROUPS)):
        for _ in range(seconds):
            self.send(2, self.world.now_ms, groups)
            self.world.run(1)

    def bytes_in(self, topic):
        return sum(len(entry.value or b"") for entry in self.world.kafka.committed(topic))

    def deltas(self):
        self.world.kafka.compact(Partition(NAMES.panes, 0))
        entries = self.world.kafka.committed(NAMES.panes)
        return [each.value for each in entries if each.value and msgpack.decode(each.key)[0] == Kind.DELTA]

    def assert_exact_after_a_rebuild(self):
        self.deltas()
        self.world.restart()
        self.flow(1)
        snapshots = self.world.run(30).snapshots()
        assert not snapshots.unsettled(self.exact, "open")
        snapshots.assert_true_to(self.exact)


@pytest.fixture
def reads(monkeypatch):
    """A list that gets each pane that is read."""
    keys, read = [], PaneStore._pane
    monkeypatch.setattr(PaneStore, "_pane", lambda *arguments: keys.append(arguments[2]) or read(*arguments))
    return keys


@pytest.fixture
def no_turns(monkeypatch):
    """So that a test sees only what else reads panes."""
    monkeypatch.setattr(turns.Turns, "due", lambda *_: [])


def test_bytes_to_the_panes_topic_follow_the_partials(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEAST_PENDING_BYTES", 1000)
    traffic = Traffic()
    before = [traffic.bytes_in(topic) for topic in (NAMES.partials, NAMES.panes)]
    traffic.flow(150)
    partials, panes = (
        traffic.bytes_in(topic) - old for topic, old in zip((NAMES.partials, NAMES.panes), before, strict=True)
    )
    assert partials < panes < 3 * partials
    assert 0 < len(traffic.deltas()) < 100
    traffic.assert_exact_after_a_rebuild()


def test_the_tail_stays_within_its_limit(monkeypatch):
    monkeypatch.setattr(partition, "_TAIL_BYTES", 30_000)
    monkeypatch.setattr(checkpoints, "_LEAST_DELTA_BYTES", 0)
    traffic = Traffic()
    (store,) = traffic.world.agents[1].runner._task._stores.values()
    for _ in range(40):
        traffic.flow(1)
        assert store.tail("top").size_bytes <= 30_000
    assert store.tail("top").size_bytes > 0
    traffic.assert_exact_after_a_rebuild()


def test_a_group_that_goes_quiet_keeps_few_deltas_on_the_topic(monkeypatch):
    monkeypatch.setattr(partition, "_TAIL_BYTES", 200_000)
    traffic = Traffic()
    traffic.flow(1)
    traffic.flow(60, groups=[0])
    assert 0 < len(traffic.deltas()) < 20
    traffic.assert_exact_after_a_rebuild()


def test_a_window_that_closes_leaves_no_deltas():
    traffic = Traffic(window="1m")
    traffic.flow(10)
    assert traffic.deltas()
    traffic.world.run(40)
    assert not traffic.deltas()


def test_an_alert_reads_a_pane_only_when_its_headroom_is_used_up(reads, no_turns):
    traffic = Traffic(window="1h", alert={"at_least": 200})
    reads.clear()
    traffic.flow(30)
    assert not reads
    for seconds in range(20):
        for _ in range(10):
            traffic.world.produce({"item": "flood", "group": 7}, traffic.world.now_ms)
        assert len(traffic.world.run(3).alerts()) == (seconds == 19)
    assert 0 < len(reads) < 10


def test_a_flood_with_timestamps_from_ahead_fires_at_once():
    world = started({"alert": {"at_least": 5}}, partitions=1)
    for _ in range(5):
        world.produce("flood", at(1800))
    assert [alert["item"] for alert in world.run(3).alerts()] == ["flood"]


def test_an_open_hopping_window_merges_its_finished_panes_once_and_again_for_a_late_event(reads):
    traffic = Traffic(fill_at=range(-3600, 1, 600), window={"size": "1d", "step": "10m"})
    traffic.flow(3)
    reads.clear()
    traffic.flow(10)
    assert {key.pane - START_MS // 600_000 for key in reads} == {-1, 0}  # the window began within the grace of -1
    traffic.send(5, at(-1800), groups=[3])
    latest = traffic.world.run(3).snapshots().latest
    assert latest["top", (3,), at(600 - 86_400)]["total"] == traffic.exact["top", (3,), None].total()


def test_an_event_from_ahead_leaves_its_window_no_false_headroom():
    world = started({"window": {"size": "10m", "step": "1m"}, "alert": {"at_least": 100}}, partitions=1)
    world.produce("stray", at(61))
    for wait_s, events in (4, 60), (66, 50):
        world.run(wait_s)
        for _ in range(events):
            world.produce("flood", world.now_ms)
    assert [alert["item"] for alert in world.run(4).alerts()] == ["flood"]


def test_no_prefix_outlives_a_reset_whose_last_writes_were_lost():
    traffic = Traffic(fill_at=range(-3600, 1, 600), window={"size": "1d", "step": "10m"})
    traffic.flow(1)
    world = traffic.world.run(12)
    count, merge = world.agents
    world.stop(count)
    world.stop(merge)
    other = world.start("merge")
    world.reset("top")
    world.run(6).stop(other)
    world.start("merge", disk=merge.disk)
    world.run(3).start("count")
    traffic.send(1, world.now_ms, groups=[0])
    assert [each["total"] for each in world.run(5).snapshots().latest.values()] == [1]
