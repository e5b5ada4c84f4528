"""What was never read is unknown: its windows say so, and no others do. Times are seconds after START_MS."""

import pytest

from tests.simulation.test_time import at, flow, incomplete, started, windows
from tests.simulation.world import NAMES, World, make_settings
from topstream.agents.wire.blocks import Partition

EVENTS = Partition("events", 0)


def group_of(world):
    return world.kafka.groups[NAMES.count_group("events")]


def totals(world):
    return {start: total for start, (_, total) in windows(world.run(200, tick_ms=2000)).items() if total}


def one_partition(seconds, **options):
    """A deployment that has counted one event a second."""
    world = started(partitions=1, **options)
    flow(world, seconds, [0])
    return world.run(1)


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("events", [5, 500], ids=["fewer than before", "more than before"])
def test_a_topic_that_is_created_again_is_read_from_its_start(events, stopped):
    world = one_partition(70)
    if stopped:
        world.stop()
    world.kafka.recreate("events")
    for _ in range(events):
        world.produce("a", world.now_ms)
    if stopped:
        world.restart()
    assert totals(world) == {0: 60, 60: 10 + events}
    assert incomplete(world, "top") == [60]


def test_deleting_all_our_topics_gives_a_recount():
    world = one_partition(70)
    world.stop()
    for topic in NAMES.partials, NAMES.panes, NAMES.snapshots:
        world.kafka.recreate(topic)
    assert totals(world.restart()) == {0: 60, 60: 10}
    assert incomplete(world, "top") == []


def test_offsets_that_have_no_label_and_no_state_behind_them_leave_the_past_incomplete():
    world = one_partition(70)
    world.stop()
    group_of(world).labels.clear()
    for topic in NAMES.partials, NAMES.panes, NAMES.snapshots:
        world.kafka.recreate(topic)
    flow(world.restart(), 70, [0])
    assert (totals(world), incomplete(world, "top")) == ({60: 49, 120: 21}, [60])


@pytest.mark.parametrize("offset", [None, 2], ids=["expired", "set back"])
def test_count_goes_on_from_the_ledger_when_its_offsets_are_gone_or_too_low(offset):
    world = one_partition(5)
    world.stop()
    group_of(world).offsets = {} if offset is None else {EVENTS: offset}
    group_of(world).labels.clear()
    world.produce("a", world.now_ms)
    assert (totals(world.restart()), incomplete(world, "top")) == ({0: 6}, [])


def test_an_offset_that_is_set_ahead_marks_what_it_skips():
    world = one_partition(70)
    world.stop()
    flow(world, 70, [0])
    group_of(world).offsets[EVENTS] = 130
    flow(world.restart(), 70, [0])
    assert (totals(world), incomplete(world, "top")) == ({0: 60, 60: 10, 120: 49, 180: 31}, [60, 120])


@pytest.mark.parametrize("deleted", [0, 3])
def test_a_topic_that_is_put_back_after_its_offsets_expired_is_read_again(deleted):
    both = make_settings({"top": {}}, {"topics": ["events", "old"]})
    world = World(both, partitions=1)
    world.kafka.counts["old"] = 1
    world.restart().produce("a", at(0), topic="old")
    world.run(3).restart(make_settings({"top": {}}))
    for _ in range(5):
        world.produce("a", at(1), topic="old")
    del group_of(world.run(3)).offsets[Partition("old", 0)]
    world.kafka.starts[Partition("old", 0)] = deleted
    assert totals(world.restart(both)) == {0: 4 if deleted else 6}
    assert incomplete(world, "top") == ([0] if deleted else [])


def test_when_retention_came_first_the_first_window_is_incomplete():
    world = World(make_settings({"top": {}, "ever": {"window": "all"}}), partitions=1)
    for second in range(-300, 0):
        world.produce("a", at(second))
    world.kafka.starts[EVENTS] = 90
    latest = world.restart().run(10).snapshots().latest
    assert latest.pop(("ever", (), None))["incomplete"]
    assert {(place[2], each["total"]) for place, each in latest.items() if each.get("incomplete")} == {(at(-240), 30)}
    assert world.metric("topstream_missed_offsets_total") == 0


def test_a_topic_that_is_read_from_its_beginning_is_whole_from_its_first_pane_on():
    world = started({"window": {"size": "3m", "step": "1m"}}, partitions=1).run(30)
    flow(world, 200, [0])
    assert incomplete(world, "top") == [-120, -60]


def test_events_out_of_order_at_the_beginning_of_a_topic_leave_their_windows_whole():
    world = started(partitions=1)
    for second in (0, -120, -60):
        world.produce("a", at(second))
    assert (totals(world), incomplete(world, "top")) == ({-120: 1, -60: 1, 0: 1}, [])


@pytest.mark.parametrize("how", ["expired", "recreated"])
def test_merge_goes_on_when_partials_have_vanished_and_marks_their_windows(how, caplog):
    world = one_partition(70).run(2)
    world.stop(world.agents[1])
    flow(world, 18, [0])
    world.run(1).stop()
    if how == "expired":
        world.kafka.starts.update(world.kafka.log_ends([Partition(NAMES.partials, number) for number in (0, 1)]))
    else:
        world.kafka.recreate(NAMES.partials)
    flow(world.restart(), 88, [0])
    assert (totals(world), incomplete(world, "top")) == ({0: 60, 60: 38, 120: 60}, [60])
    assert ("were gone before they were merged" in caplog.text) == (how == "expired")


def test_a_deleted_panes_topic_is_rebuilt_from_the_partials_that_are_left():
    world = one_partition(330)
    world.stop()
    assert world.kafka.starts[Partition(NAMES.partials, 0)] > 0
    for topic in NAMES.panes, NAMES.snapshots:
        world.kafka.recreate(topic)
    flow(world.restart(), 89, [0])
    found = totals(world)
    assert found[360] == 60
    assert incomplete(world, "top") == sorted(found.keys() - {360})


def test_records_that_kafka_has_lost_are_not_counted_twice_and_stop_nothing(caplog):
    world = one_partition(70)
    del world.kafka.logs[EVENTS][65:]
    world.run(20)
    flow(world, 89, [0])
    assert (totals(world), incomplete(world, "top")) == ({0: 60, 60: 39, 120: 60}, [60])
    assert "Kafka has lost records of events partition 0" in caplog.text


def test_an_open_snapshot_is_published_again_before_retention_takes_it():
    world = World(make_settings({"top": {"window": "all", "group_by": "item"}}))
    world.snapshot_retention_ms = 60_000
    flow(world.restart(), 2, event="quiet")
    flow(world, 200, event="busy")
    times = [each["published_at"] for each in world.snapshots().history if each["group"] == {"item": "quiet"}]
    assert times[-1] > "2027-01-15T08:03:00"
    assert len(times) < 15


def test_an_open_snapshot_says_that_its_ranking_was_left_out_for_a_while():
    both = make_settings({"top": {"window": "all"}, "other": {}})
    world = World(both, partitions=1).restart()
    flow(world, 1, [0])
    flow(world.run(3).restart(make_settings({"other": {}})), 9, [0])
    snapshot = world.run(3).restart(both).run(5).snapshots().latest["top", (), None]
    assert (snapshot["total"], snapshot["incomplete"]) == (1, True)
