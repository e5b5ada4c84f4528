from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from tests.simulation.test_time import flow, started
from tests.simulation.world import World, make_settings


def samples(world, name="topstream_top_count"):
    families = text_string_to_metric_families(generate_latest(world.metrics.registry).decode())
    return [sample for family in families for sample in family.samples if sample.name.startswith(name)]


def test_a_thousand_windows_with_other_leaders_leave_metrics_the_same_size():
    world = started({"window": "1s", "grace": "0s", "metrics": {"item_labels": True}}, partitions=1, merge_partitions=1)
    sizes = set()
    for window in range(1000):
        flow(world, 1, partitions=[0], event=f"leader {window}")
        if window % 100 == 99:
            sizes.add(len(samples(world, "topstream_")))
    assert len(sizes) == 1
    assert {each.labels["window"] for each in samples(world)} == {"open", "closed"}


def test_items_are_labels_only_where_asked_for():
    world = started()
    flow(world, 5, event="someone@example.com")
    assert [each.labels for each in samples(world)] == [{"ranking": "top", "window": "open", "group": "", "rank": "1"}]


def test_only_the_heaviest_groups_get_gauges_and_their_labels_keep_types_apart():
    world = started({"group_by": "group", "metrics": {"groups": 4, "ranks": 1}})
    for events, group in enumerate(["small", 200, "200", None, "a\n\u202eb"], start=1):
        for item in "a" * events + "b":
            world.produce({"item": item, "group": group}, world.now_ms)
    found = {each.labels["group"]: each.value for each in samples(world.run(3))}
    assert found == {"200": 2, '"200"': 3, "null": 4, '"a\\n\\u202eb"': 5}


def test_gauges_go_with_their_partition_and_come_back_with_its_next_owner():
    world = started()
    flow(world, 70)
    before = samples(world.run(3))
    assert len(before) == 2
    world.stop()
    assert not samples(world) + samples(world, "topstream_lag") + samples(world, "topstream_watermark")
    assert sorted(map(str, samples(world.restart().run(2)))) == sorted(map(str, before))


def test_two_sources_of_one_topic_each_have_their_own_lag():
    def lags():
        return {each.labels["agent"]: each.value for each in samples(world, "topstream_lag_records")}

    settings = make_settings({"top": {}, "other": {}})
    settings.sources["again"] = settings.sources["events"]
    settings.rankings["other"] = settings.rankings["other"].model_copy(update={"source": "again"})
    world = World(settings, partitions=1, choose_size=lambda: 1)
    for _ in range(100):
        world.produce("a", world.now_ms)
    first = world.start("count")
    world.run(10).start("count", source="again")
    world.run(5)
    assert lags()["count.again"] - lags()["count.events"] == 10
    world.stop(first)
    assert list(lags()) == ["count.again"]
