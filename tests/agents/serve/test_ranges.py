"""Random ranges beside exact counts."""

import tracemalloc
from collections import Counter
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agents.serve.rig import DAY, HOUR, MINUTE, T0, Rig
from tests.support.oracle import assert_true_to
from tests.support.workers import epoch_ms

CAPACITY = 16
SHAPES = {
    "seconds": ({"window": "1s"}, 3 * HOUR),
    "minutes": ({"window": "1m"}, 3 * DAY),
    "hopping": ({"window": {"size": "21m", "step": "7m"}}, 3 * DAY),
    "local hours": ({"window": {"size": "2h", "timezone": "Europe/Berlin"}}, 200 * DAY),
}


def random_events(random, length_ms, count):
    """Leaders shift with time, and a stretch in the middle is empty."""
    for _ in range(count):
        share = random.choice([random.uniform(0, 0.4), random.uniform(0.6, 1)])
        item = f"i{int(random.paretovariate(0.6) + 4 * share) % 300}"
        yield T0 + int(share * length_ms), item, random.choice([1, 1, 2, 0.25, 30]), (random.choice("xxxyz"),)


@pytest.fixture(scope="module", params=SHAPES)
def shape(request, tmp_path_factory):
    ranking, length_ms = SHAPES[request.param]
    ranking = ranking | {"group_by": "g", "capacity": CAPACITY, "k": 5}
    with Rig(tmp_path_factory.mktemp("rig"), ranking) as rig:
        rig.add(list(random_events(Random(1), length_ms, 4000)))
        yield rig, length_ms


def draw(shape, random):
    """A range and a group. Late events come between the questions."""
    rig, length_ms = shape
    rig.add(list(random_events(random, length_ms, 2)))
    start_ms = T0 + random.randrange(-length_ms // 10, length_ms)
    end_ms = start_ms + 1 + int(random.random() ** 2 * length_ms)
    group = random.choice([None, None, ("x",), ("z",), ("absent",)])
    return rig, (start_ms, end_ms, group and {"g": group[0]}), group


def exact_in(rig, part, group):
    return rig.exact(epoch_ms(part["start"]), epoch_ms(part["end"]), group)


randomly = given(random=st.randoms(use_true_random=True))


@settings(max_examples=25)
@randomly
def test_top_has_the_exact_total_and_true_bounds(shape, random):
    rig, asked, group = draw(shape, random)
    answer = rig.ask("top", *asked, k=random.choice([1, 5, 50]))
    longest_pane_ms = rig.definition.windows.pane_ms * (1.5 if rig.definition.windows.timezone else 1)
    assert 0 <= asked[0] - epoch_ms(answer["start"]) < longest_pane_ms
    assert 0 <= epoch_ms(answer["end"]) - asked[1] < longest_pane_ms
    assert_true_to(answer, exact_in(rig, answer, group), CAPACITY)


@settings(max_examples=15)
@randomly
def test_any_item_is_bounded_in_the_range_and_in_each_step(shape, random):
    rig, asked, group = draw(shape, random)
    item, steps = f"i{random.choice([1, 2, 5, 40, 999])}", random.choice([1, 2, 7, 30])
    answer = rig.ask("item", *asked, item=item, steps=steps)
    assert 1 <= len(answer["steps"]) <= steps
    assert (answer["steps"][0]["start"], answer["steps"][-1]["end"]) == (answer["start"], answer["end"])
    assert all(one["end"] == other["start"] for one, other in pairwise(answer["steps"]))
    for part in [answer, *answer["steps"]]:
        exact = exact_in(rig, part, group)
        assert part["lower"] <= exact[item] <= part["upper"] <= part["lower"] + 2 * exact.total() / CAPACITY
        assert part["total"] == exact.total()


@settings(max_examples=25)
@randomly
def test_every_true_change_lies_in_its_interval(shape, random):
    rig, asked, group = draw(shape, random)
    baseline = random.choice([None, f"{random.randrange(1, 300) * rig.definition.windows.pane_ms}ms"])
    answer = rig.ask("movers", *asked, baseline=baseline, k=100)
    now, before = exact_in(rig, answer, group), exact_in(rig, answer["baseline"], group)
    assert (answer["total"], answer["baseline"]["total"]) == (now.total(), before.total())
    assert baseline or answer["baseline"]["end"] == answer["start"]
    times_ms = min(event.time_ms for event in rig.events[:4000]), max(event.time_ms for event in rig.events)
    for direction, sign, end in ("rising", 1, "change_lower"), ("falling", -1, "change_upper"):
        surely = [sign * mover[end] for mover in answer[direction]]
        assert surely == sorted(surely, reverse=True)
        lower_side = answer["baseline"] if sign > 0 else answer
        known = times_ms[0] <= epoch_ms(answer["baseline"]["start"]) and epoch_ms(lower_side["end"]) <= times_ms[1]
        assert [mover["certain"] for mover in answer[direction]] == [known and change > 0 for change in surely]
        for mover in answer[direction]:
            item = mover["item"]
            assert mover["change_lower"] <= now[item] - before[item] <= mover["change_upper"]
            assert mover["lower"] <= now[item] <= mover["upper"]
            assert mover["baseline_lower"] <= before[item] <= mover["baseline_upper"]
        beyond_doubt = 2 * (now.total() + before.total()) / CAPACITY
        moved = {item for item in now | before if sign * (now[item] - before[item]) > beyond_doubt}
        assert moved <= {mover["item"] for mover in answer[direction] if sign * mover[end] > 0}


@settings(max_examples=10)
@randomly
def test_groups_have_their_exact_totals(shape, random):
    rig, asked, _ = draw(shape, random)
    answer = rig.ask("groups", *asked[:2])
    exact = +Counter({name: exact_in(rig, answer, (name,)).total() for name in "xyz"})
    assert {each["group"]["g"]: each["lower"] for each in answer["groups"]} == exact


def test_the_runner_up_of_every_minute_wins_the_hour(tmp_path):
    with Rig(tmp_path, {"k": 1}) as rig:
        rig.add([(T0 + n * MINUTE, item, weight) for n in range(60) for item, weight in [(n, 10), ("steady", 9)]])
        assert rig.ask("top", T0, T0 + MINUTE)["items"][0]["item"] == 0
        (winner,) = rig.ask("top", T0, T0 + HOUR)["items"]
        assert (winner["item"], winner["lower"], winner["guaranteed"]) == ("steady", 540, True)


def test_an_item_that_the_baseline_evicted_counts_as_its_bound_there(tmp_path):
    with Rig(tmp_path, {"k": 2, "capacity": 2}) as rig:
        rig.add([(T0, "a", 50), (T0, "b", 40), (T0, "c", 30), (T0 + MINUTE, "c", 20)])
        answer = rig.ask("movers", T0 + MINUTE, T0 + 2 * MINUTE, k=5)
        (mover,) = [each for each in answer["rising"] + answer["falling"] if each["item"] == "c"]
        assert (mover["change_lower"], mover["change_upper"], mover["certain"]) == (-10, 20, False)


def test_a_new_range_of_days_is_made_of_the_spans_of_another(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add([(T0 + n * MINUTE, n % 5) for n in range(3 * 24 * 60)])
        rig.ask("top", T0, T0 + 3 * DAY)
        assert rig.metric("cache_misses_total", kind="span") == 3 + 3 * 24
        assert rig.ask("top", T0 + 90 * MINUTE, T0 + 50 * HOUR + MINUTE)["total"] == 50 * 60 + 1 - 90
        assert rig.metric("cache_misses_total", kind="span") == 3 + 3 * 24
        assert rig.metric("cache_hits_total", kind="span") == 22 + 1 + 2


def test_sparse_panes_over_a_century_take_few_spans(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add([(T0 + n * 7 * HOUR, n % 5) for n in range(1250)])
        assert rig.ask("top", 0, "2070-01-01")["total"] == 1250
        assert rig.metric("cache_misses_total", kind="span") < 20


def test_memory_does_not_grow_with_the_groups_of_a_range(tmp_path):
    with Rig(tmp_path, {"group_by": "g", "capacity": 10}) as rig:
        rig.add([(T0, f"{n:04000}", 1 + (n == 77), (n,)) for n in range(5000)])  # 20 MB of panes
        tracemalloc.start()
        top, groups = rig.ask("top"), rig.ask("groups", k=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_true_to(top, rig.exact(T0, T0 + MINUTE))
        assert (groups["total"], groups["groups"][0]["group"]) == (5001, {"g": 77})
        assert peak < 6e6


@pytest.mark.parametrize(
    ("window", "start", "end"),
    [("1m", "00:08", "00:09"), ("2m", "00:06", "00:08"), ({"size": "3m", "step": "2m"}, "00:06", "00:09")],
)
def test_steady_traffic_has_no_movers_while_a_window_fills(tmp_path, window, start, end):
    with Rig(tmp_path, {"window": window}) as rig:
        rig.add([(T0 + second * 1000, "steady") for second in range(9 * 60 + 10)])
        answer = rig.ask("movers")
        assert (answer["start"][11:16], answer["end"][11:16]) == (start, end)
        assert answer["rising"] == answer["falling"] == []


def test_movers_of_a_ranking_that_went_quiet_are_those_of_its_last_events(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add([(T0, "a")])
        rig.report(span_ms=(T0 + HOUR, T0 + HOUR))
        assert [each["item"] for each in rig.ask("movers")["rising"]] == ["a"]
