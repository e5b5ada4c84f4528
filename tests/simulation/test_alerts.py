import random
from collections import Counter, defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulation.schedule import assert_alerts_alternate
from tests.simulation.test_time import at, flow, started
from tests.simulation.world import NAMES, make_settings
from tests.support.workers import epoch_ms
from topstream.agents.wire.blocks import Partition


def send(world, counts, time_ms=None):
    for item, count in counts.items():
        for _ in range(count):
            world.produce(item, time_ms or world.now_ms)
    return world.run(3)


def told(world):
    return [
        (alert["item"], alert["status"], (epoch_ms(alert["start"]) - at(0)) // 1000, alert["lower"])
        for alert in world.alerts()
    ]


def test_an_alert_fires_before_the_window_closes_and_resolves_when_a_later_one_closes_below():
    world = started({"alert": {"at_least": 10}})
    assert told(send(world, {"a": 9, "b": 1})) == []
    assert told(send(world, {"a": 1})) == [("a", "firing", 0, 10)]
    assert world.metric("topstream_alerts_firing", ranking="top") == 1
    send(world.run(60), {"a": 12})
    send(world.restart().run(60), {"a": 4})
    assert told(world.run(40)) == [("a", "firing", 0, 10)]
    assert told(world.run(30))[1:] == [("a", "resolved", 120, 4)]
    assert world.metric("topstream_alerts_firing") == 0


def test_an_item_outside_the_top_k_fires_too():
    world = send(started({"k": 1, "alert": {"at_least": 5}}), {"a": 9, "b": 5, "c": 4})
    assert [alert["item"] for alert in world.alerts()] == ["a", "b"]


def test_a_share_is_not_judged_on_a_handful_of_events():
    world = started({"alert": {"share": 0.5}})
    assert told(send(world, {"a": 19})) == []
    assert told(send(world, {"b": 1})) == [("a", "firing", 0, 19)]


def test_both_thresholds_must_pass():
    world = started({"alert": {"share": 0.5, "at_least": 30}})
    assert told(send(world, {"a": 29})) == told(send(world, {"a": 2, "b": 29, "c": 10})) == []
    assert told(send(world, {"b": 12})) == [("b", "firing", 0, 41)]


def test_late_events_that_push_an_old_window_over_are_told_once():
    world = send(started({"alert": {"at_least": 10}}), {"a": 9})
    flow(world, 200, event={"item": None, "filler": 1}, partitions=[0])
    for _ in range(2):
        send(world, {"a": 1}, at(5))
    assert [each for each in told(world) if each[0] == "a"] == [("a", "firing", 0, 10), ("a", "resolved", 120, 0)]


def test_a_late_burst_is_told_once_for_all_its_hopping_windows():
    world = started({"alert": {"at_least": 5}, "window": {"size": "1m", "step": "10s"}})
    flow(world, 3, event={"item": "other"}, partitions=[0])
    send(world.run(100), {"a": 5}, at(-600))
    assert [(item, status) for item, status, _, _ in told(world)] == [("a", "firing"), ("a", "resolved")]


def test_an_item_exactly_at_its_share_fires():
    world = send(started({"alert": {"share": 0.07}}), {"a": 7, "b": 93})
    assert [alert["item"] for alert in world.alerts()] == ["b", "a"]


def test_taking_the_alert_out_of_the_settings_resolves_it():
    world = send(started({"alert": {"at_least": 10}}), {"a": 10})
    flow(world.restart(make_settings({"top": {}})), 130)
    assert [alert["status"] for alert in world.alerts()] == ["firing", "resolved"]


def test_a_reset_resolves_alerts_and_deletes_panes_and_snapshots():
    world = started({"alert": {"at_least": 10}, "group_by": "item"})
    flow(world, 130)
    world.stop(world.agents[0])
    world.reset("top")
    assert not world.run(4).snapshots().latest
    assert [alert["status"] for alert in world.alerts()] == ["firing", "resolved"]
    for number in (0, 1):
        world.kafka.compact(Partition(NAMES.panes, number))
    assert sum(entry.value is not None for entry in world.kafka.committed(NAMES.panes)) == 2  # the ledgers


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.sampled_from([8, 20]), st.sampled_from([15, 40]))
def test_alerts_are_true_to_exact_counts(seed, capacity, at_least):
    dice, exact = random.Random(seed), defaultdict(Counter)
    world = started({"alert": {"at_least": at_least}, "capacity": capacity, "k": 2, "window": "10s", "grace": "1s"})
    for _ in range(25):
        shift = dice.randrange(5)
        for _ in range(dice.choice([0, 10, 60])):
            item, time_ms = int(dice.paretovariate(0.8)) + shift, world.now_ms - dice.choice([0, 0, 0, 20_000])
            world.produce({"item": item}, time_ms, dice.randrange(2))
            exact[time_ms // 10_000 * 10_000][item] += 1
        world.run(2)
    alerts = world.run(40, tick_ms=2000).alerts()
    assert_alerts_alternate(alerts)
    for alert in alerts:
        if alert["status"] == "firing":
            assert at_least <= alert["lower"] <= exact[epoch_ms(alert["start"])][alert["item"]]
    for counts in exact.values():
        surely = {item for item, count in counts.items() if count > at_least + 2 * counts.total() / capacity}
        assert surely <= {alert["item"] for alert in alerts}
