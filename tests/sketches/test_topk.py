import copy
import datetime
import decimal
import itertools
import lzma
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sketches.exact import assert_promises, count, sketch_of
from tests.support.real_data import real_data
from topstream.sketches import TopK, topk


def rows(sketch, k=10):
    return [(entry.item, entry.count, entry.error) for entry in sketch.top(k)]


def zipf(seed, size, exponent=1.1, distinct=50_000):
    odds = np.arange(1, distinct + 1) ** -exponent
    return np.random.default_rng(seed).choice(distinct, size, p=odds / odds.sum())


def test_an_empty_sketch():
    assert (TopK().top(), TopK().total, TopK().bounds("a")) == ([], 0, (0, 0))


def test_weights_add_up():
    sketch = sketch_of(list("yyxyz"), [1, 1, 5, 1, 10])
    assert rows(sketch, 2) == [("z", 10, 0), ("x", 5, 0)]
    assert all(entry.guaranteed and type(entry.count) is int for entry in sketch.top(2))


def test_ties_go_by_item():
    assert [entry.item for entry in sketch_of(["b", 10, "a", -3, 2, "ab"]).top()] == ["a", "ab", "b", -3, 2, 10]


def test_decimal_weights_show_no_rounding_noise():
    sketch = sketch_of(["a"] * 3 + ["b"] * 1_000_000, [0.1] * 1_000_003)
    assert rows(sketch) == [("b", 100_000, 0), ("a", 0.3, 0)]
    assert sketch.total == 100_000.3


def test_five_sketches_that_are_not_full_merge_exactly():
    parts = [[f"item {(n * 7 + part) % 150}" for n in range(100 + part)] for part in range(5)]
    merged = TopK(150)
    for items in parts:
        merged.merge(TopK.from_bytes(sketch_of(items, capacity=150).to_bytes()))
    assert {item: (found, error) for item, found, error in rows(merged, 150)} == {
        item: (truth, 0) for item, truth in count([*itertools.chain(*parts)]).items()
    }


@pytest.mark.parametrize(("ours", "theirs"), [(30, 30), (30, 200), (200, 30), (1, 500), (500, 1)])
def test_fill_evict_merge_then_insert_more(ours, theirs):
    first, second, third = (zipf(seed, 5000, 0.9, 2000).tolist() for seed in range(3))
    sketch = sketch_of(first, capacity=ours)
    sketch.merge(sketch_of(second, capacity=theirs))
    sketch.update(third)
    assert_promises(sketch, count(first + second + third), min(ours, theirs))


def test_a_small_filter_stays_small_in_a_large_sketch_until_that_evicts():
    items, large = zipf(1, 5000).tolist(), TopK(2**24 - 1)
    large.merge(sketch_of(items, capacity=30))
    assert len(large.to_bytes()) < 3000
    assert_promises(TopK.from_bytes(large.to_bytes()), count(items), 30)


def test_a_newcomer_with_a_third_of_the_traffic_is_found():
    steady, later = zipf(1, 300_000, 1.0), zipf(2, 300_000, 1.0)
    later[np.random.default_rng(3).random(len(later)) < 0.3] = -1
    assert -1 in [entry.item for entry in sketch_of(np.concatenate([steady, later]), capacity=30).top(2)]


def test_a_heavy_item_that_was_evicted_keeps_its_weight_in_its_bounds():
    sketch = sketch_of(["whale", *range(200)], [2e10] + [3e10] * 200, capacity=10)
    assert sketch.bounds("whale")[0] == 0
    sketch.update(["whale"], [4e10])
    lower, upper = sketch.bounds("whale")
    assert lower <= 6e10 <= upper


@pytest.mark.parametrize("order", ["ascending", "descending", "shuffled"])
def test_item_i_weighs_i(order):
    items = list(range(1, 100_001))
    {"ascending": list.sort, "descending": list.reverse, "shuffled": random.Random(1).shuffle}[order](items)
    sketch = sketch_of(items, items, capacity=100)
    assert_promises(sketch, {item: item for item in items})
    assert all(entry.item > 99_990 for entry in sketch.top(10) if entry.guaranteed)


def test_nothing_is_guaranteed_among_items_seen_once():
    sketch = sketch_of(np.arange(100_000), capacity=100)
    assert [entry.guaranteed for entry in sketch.top(10)] == [False] * 10
    assert sketch.total == 100_000


def test_empty_and_null_sides_merge_alike_in_every_order():
    sides = [[], [None, None, None], pa.array([], pa.string()), pa.nulls(2), ["a", "b", "a"]]
    for order in itertools.permutations(sides):
        merged = TopK(10)
        for items in order:
            merged.merge(sketch_of(items))
        assert rows(merged) == [(None, 5, 0), ("a", 2, 0), ("b", 1, 0)]


def test_items_keep_their_type():
    items = [None, "null", "", 1, 1.0, "1", True, "é", "\u00e9", 2**63 - 1, 2**63 - 2, 2**64 - 1, 2**64 - 2, [1, "1"]]
    found = {repr(item): found for item, found, _ in rows(sketch_of(items), 20)}
    assert found == {repr(item): 1 for item in items if repr(item) != "1.0"} | {"1": 2, "'é'": 2}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([3, 3, -1], np.int8), [3, -1]),
        (np.array([2**64 - 1, 2**64 - 1, 0], np.uint64), [2**64 - 1, 0]),
        (np.array([3.0, 3.0, 0.5]), [3, 0.5]),
        (np.array([np.nan, np.nan, 1]), [None, 1]),
        (np.array([True, True, False]), [True, False]),
        (np.array(["a", "a", "b"]), ["a", "b"]),
        (np.array([[1, 2], [1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (np.array(["2024-01-02", "2024-01-02", "2024-01-03"], "datetime64[D]"), ["2024-01-02", "2024-01-03"]),
        (np.array(["2024-01-02T10:00"] * 2 + ["NaT"], "datetime64[ns]"), ["2024-01-02T10:00:00", None]),
        (list(np.array(["2024-01-02T10:00"] * 2, "datetime64[ns]")), ["2024-01-02T10:00:00"]),
        (np.ma.array([1, 1, 2], mask=[0, 0, 1]), [1, None]),
        (np.arange(6)[::2] // 4, [0, 1]),
        (pa.array(["x", "a", None, "a"])[1:], ["a", None]),
        (pa.array(["a", "a", "b"], pa.string_view()), ["a", "b"]),
        (pa.array(["a", "a", "b"]).dictionary_encode(), ["a", "b"]),
        (pa.chunked_array([[7], [], [7, None]], pa.int32()), [7, None]),
        (pa.array([b"a", b"a", b"\xff"]), ["a", "\\xff"]),
        ([datetime.date(2024, 1, 2)] * 2 + [decimal.Decimal("1.10")], ["2024-01-02", "1.10"]),
        (["\udca0", "\udca0", 10**30], ["\udca0", 10**30]),
        (iter(["a", "a", ("b", None)]), ["a", ["b", None]]),
        (range(2), [0, 1]),
    ],
)
def test_every_kind_of_array(values, expected):
    assert [repr(entry.item) for entry in sketch_of(values).top()] == [repr(item) for item in expected]


@pytest.mark.parametrize(
    ("items", "weights", "error", "message"),
    [
        (["a", "b"], [1, -1], ValueError, r"weights\[1\] is -1"),
        (["a", "b"], [1, float("nan")], ValueError, r"weights\[1\] is nan"),
        (["a", "b"], [1, 1e308], ValueError, r"0 to 2\^53"),
        (["a", "b"], pa.array([1, None]), ValueError, r"weights\[1\]"),
        (["a", "b"], [1], ValueError, "2 items need 2 weights"),
        (["a", {"b": 1}], None, TypeError, "an item is"),
        (["a", object()], None, TypeError, "object"),
        ("abc", None, TypeError, "not one str"),
    ],
)
def test_a_refused_update_counts_nothing(items, weights, error, message):
    sketch = TopK()
    with pytest.raises(error, match=message):
        sketch.update(items, weights)
    assert (sketch.total, sketch.top()) == (0, [])


@pytest.mark.parametrize("capacity", [0, -1, 2**24])
def test_capacity_has_limits(capacity):
    with pytest.raises(ValueError, match="capacity"):
        TopK(capacity)


def test_a_sketch_merges_with_itself_and_copies():
    items = zipf(1, 3000).tolist()
    sketch = sketch_of(items, capacity=20)
    twin = copy.deepcopy(sketch)
    sketch.merge(sketch)
    assert_promises(sketch, count(items * 2))
    assert_promises(twin, count(items))


def test_the_secret_seed_changes_no_result(monkeypatch):
    stored = sketch_of(zipf(1, 40_000), capacity=50).to_bytes()
    monkeypatch.setattr(topk, "SEED", topk.SEED ^ 0x5DEECE66D)
    assert sketch_of(zipf(1, 40_000), capacity=50).to_bytes() == stored


@pytest.mark.parametrize("exponent", [0.5, 1.5])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_array_of_integers_is_counted_like_their_list(exponent, weighted):
    items = (zipf(1, 30_000, exponent) - 3) * 2**47
    weights = np.random.default_rng(2).random(len(items)) if weighted else None
    sketch = sketch_of(items, weights, capacity=40)
    assert sketch.to_bytes() == sketch_of(items.tolist(), weights, capacity=40).to_bytes()
    sketch.update([*items[:100].tolist(), "text"])
    weights = None if weights is None else [*weights, *[1] * 101]
    assert_promises(sketch, count([*items.tolist(), *items[:100].tolist(), "text"], weights))


@pytest.mark.parametrize("capacity", [1, 300, 20_000])
def test_integers_beside_items_that_resemble_them(capacity):
    lookalikes = [2**63, 2**63 + 1, 0.5, "123456789", [0], None]
    items = np.concatenate([zipf(seed, 40_000, exponent) - 2 for seed, exponent in enumerate((1.5, 0.5, 1.1))])
    items[::50], items[1::70] = -(2**63), 1 - 2**63
    sketches = [sketch_of(lookalikes * 5000, capacity=capacity) for _ in range(2)]
    sketches[0].update(items)
    sketches[1].update(items.tolist())
    assert sketches[0].to_bytes() == sketches[1].to_bytes()


@given(
    st.lists(st.tuples(st.sampled_from([0, 7, 15, 23, 30]), st.text("\0a\xe9", max_size=3)), max_size=200), st.data()
)
def test_the_top_is_in_order_whatever_items_have_in_common(parts, data):
    items = ["a" * shared + rest for shared, rest in parts]
    k = data.draw(st.integers(0, len(items) + 1))
    expected = sorted(Counter(items).items(), key=lambda pair: (-pair[1], pair[0].encode()))[:k]
    assert [(entry.item, entry.count) for entry in sketch_of(items).top(k)] == expected


def test_weights_follow_their_chunks():
    items = pa.chunked_array([[1, 2], [], [None, 2], [1]])
    assert rows(sketch_of(items, [1, 10, 100, 1000, 10_000])) == [(1, 10_001, 0), (2, 1010, 0), (None, 100, 0)]


def test_items_that_differ_in_any_one_byte_are_told_apart():
    items = [
        "a" * at + letter + "a" * (size - at - 1) for size in range(1, 70) for at in range(size) for letter in "bc"
    ]
    assert {item: found for item, found, _ in rows(sketch_of(items * 2, capacity=5000), 5000)} == count(items * 2)


def test_a_sketch_keeps_its_items_when_its_input_is_gone():
    sketch, exact = TopK(20), count([])
    for seed in range(200):
        items = [f"{number} is an item of more than sixteen bytes" for number in zipf(seed, 15, distinct=300)]
        buffer = bytearray("".join(items).encode())
        offsets = pa.py_buffer(np.cumsum([0, *map(len, items)]))
        sketch.update(pa.Array.from_buffers(pa.large_string(), len(items), [None, offsets, pa.py_buffer(buffer)]))
        buffer[:] = bytes(len(buffer))
        exact += count(items)
    assert_promises(sketch, exact)
    assert len(sketch.top(1000)) < 64


def test_product_pages():
    keys = np.frombuffer(lzma.decompress(real_data("web07.trace.xz").read_bytes()), ">i4")
    sketch, exact = sketch_of(keys), count(keys.tolist())
    assert_promises(sketch, exact)
    assert [entry.item for entry in sketch.top(10)] == [item for item, _ in exact.most_common(10)]


WEIGHTS = {
    "ones": lambda dice: 1,
    "whole": lambda dice: dice.randint(0, 9),
    "wild": lambda dice: int(10 ** dice.uniform(0, 11)),
    "decimal": lambda dice: round(dice.uniform(0, 99), 2),
}
LEAVES = st.tuples(st.sampled_from([1, 2, 3, 10, 33, 100]), st.integers(0, 600))
TREES = st.recursive(LEAVES, lambda trees: st.lists(trees, min_size=2, max_size=4), max_leaves=10)


@given(TREES, st.sampled_from(list(WEIGHTS)), st.sampled_from([2, 10, 100, 2000]), st.integers(0, 2**32))
def test_the_promises_hold_under_any_weights_and_merge_tree(tree, weights, distinct, seed):
    dice, exact, capacities = random.Random(seed), count([]), []

    def feed(sketch, size):
        shift = dice.choice([0, dice.randrange(distinct)])
        items = [(int(distinct * dice.random() ** 3) + shift) % distinct for _ in range(size)]
        drawn = [WEIGHTS[weights](dice) for _ in items]
        sketch.update(items, drawn)
        exact.update(count(items, drawn))
        return sketch

    def grow(node):
        if isinstance(node, tuple):
            capacities.append(node[0])
            return feed(TopK(node[0]), node[1])
        sketch = grow(node[0])
        for other in node[1:]:
            sketch.merge(grow(other))
        return feed(TopK.from_bytes(sketch.to_bytes()), dice.choice([0, 100]))

    sketch = grow(tree)
    assert_promises(sketch, exact, min(capacities))
