"""Whatever count accepts, merge, serve, /metrics, `tail` and `top` can handle."""

import json
from contextlib import closing

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.fuzz.pipeline import DEPTHS, VALUES, WEIGHTS, Api, check_pipeline, nested, pipeline_settings, record_of
from tests.simulation.test_gauges import samples
from tests.simulation.world import START_MS, World, make_settings

LONGEST_INTEGER = b"-" + b"9" * 4300

_SCALARS = (
    st.sampled_from(range(len(VALUES))).map(lambda index: VALUES[index])  # they are too long to print
    | st.binary(max_size=8).map(lambda text: b'"%b"' % text)
    | (st.integers() | st.floats()).map(lambda number: repr(number).encode())
)
_LISTS = st.lists(_SCALARS, max_size=3).map(lambda values: b"[%b]" % b",".join(values))
_FIELDS = st.builds(nested, _SCALARS | _LISTS, st.sampled_from(DEPTHS))
_RECORDS = st.builds(record_of, _FIELDS, _FIELDS, st.sampled_from(WEIGHTS) | _FIELDS) | st.binary(max_size=20)


@settings(max_examples=20, phases=[Phase.generate])  # shrinking through the whole pipeline takes minutes
@given(st.lists(_RECORDS, min_size=4, max_size=10))
def test_any_records_are_counted_or_rejected_and_then_shown(records):
    check_pipeline(records)


@pytest.mark.parametrize("depth", [15, 16, 17])
def test_lists_at_the_limit_of_nesting(depth):
    deep = nested(b"1", depth)
    check_pipeline([record_of(b'"a"', deep, b"1"), record_of(deep, b'"g"', b"1"), record_of(deep, deep, b"1")])


def test_each_awkward_value_as_an_item_a_group_and_a_weight():
    for start in range(0, len(VALUES), 16):
        some = VALUES[start : start + 16]
        check_pipeline(
            [record for value in some for record in (record_of(value, value, b"1"), record_of(b"1", b"1", value))]
        )


def test_a_number_with_no_weight_beside_the_same_digits_as_text():
    check_pipeline([record_of(b"200", b'"g"', b"0"), record_of(b'"200"', b'"g"', b"1")])


def test_totals_beyond_64_bits():
    check_pipeline([record_of(b'"a"', b'"g"', b"%d" % 2**53)] * 5000 + [record_of(b'"b"', b'"g"', b"0.5")])


def counted(records):
    world = World(pipeline_settings(), partitions=1)
    for record in records:
        world.produce(record, START_MS)
    return world.restart().run(3)


def test_the_longest_integer_has_a_gauge_and_can_be_asked_for():
    world = counted([record_of(LONGEST_INTEGER, LONGEST_INTEGER, b"7")])
    (sample,) = [each for each in samples(world) if each.labels["ranking"] == "grouped"]
    assert (sample.value, sample.labels["item"][:4], sample.labels["group"][:4]) == (7, "-999", "-999")
    with closing(Api(world)) as api:
        found = api.ask("grouped", "item", **dict.fromkeys(["item", "group.g"], LONGEST_INTEGER.decode()))
    assert (found["item"], found["lower"]) == (int(LONGEST_INTEGER), 7)


@pytest.mark.parametrize("text", ["NaN", "[Infinity]", "1e999", '"\\ud800"', "9" * 4301, "[" * 5000, "{}"], ids=len)
def test_a_parameter_that_spells_no_item_is_text(text):
    value = json.dumps(text).encode()
    with closing(Api(counted([record_of(value, value, b"7")]))) as api:
        found = api.ask("grouped", "item", **dict.fromkeys(["item", "group.g"], text))
    assert (found["item"], found["group"], found["lower"]) == (text, {"g": text}, 7)


def test_groups_whose_labels_are_cut_alike_stay_series_of_their_own():
    def totals(groups):
        records = [record_of(b"1", json.dumps(group).encode(), b"%d" % (2**n)) for n, group in enumerate(groups)]
        found = samples(counted(records), "topstream_top_weight")
        return {each.labels["group"]: each.value for each in found if each.labels["ranking"] == "grouped"}

    groups = ["M" * 300 + "1", "M" * 300 + "2", "M" * 200, [1] * 150, json.dumps([1] * 150, separators=(",", ":"))]
    labels = totals(groups)
    assert sorted(labels.values()) == [1, 2, 4, 8, 16]
    assert all(len(label) == 200 for label in labels)
    with_lookalikes = totals([*groups, *labels])
    assert len(with_lookalikes) == 10
    assert labels.items() <= with_lookalikes.items()


def test_the_longest_integer_leads_a_snapshot_that_goes_in_parts():
    world = World(make_settings({"top": {"k": 200, "window": "all"}}), partitions=1)
    for record in [b'{"item": %b}' % LONGEST_INTEGER] * 2 + [{"item": f"{number:08000}"} for number in range(100)]:
        world.produce(record, START_MS)
    (snapshot,) = world.restart().run(3).snapshots().latest.values()
    assert (snapshot["parts"], len(snapshot["items"]), snapshot["items"][0]["item"]) == (2, 101, int(LONGEST_INTEGER))
