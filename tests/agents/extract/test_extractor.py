import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agents.extract.extracting import extract, extractor_of, rejects, values
from topstream.agents.decode.events import Events, Values
from topstream.agents.extract.extractor import Extractor
from topstream.config.loading import load_settings
from topstream.sketches.items.codec import encode

NOW_MS = 1_700_000_000_000
HOUR_MS = 3_600_000


def items_of(term, candidates, **ranking):
    extraction = extract(extractor_of(r={"item": term, **ranking}), [{"x": value} for value in candidates])
    return values(extraction.rows["r"].items), rejects(extraction)


def test_a_file_without_times():
    extraction = extract(extractor_of(r={"item": "a"}), [{"a": "x"}, {}, {"a": [1, "y"]}])
    rows = extraction.rows["r"]
    assert (values(rows.items), rows.weights, rows.groups) == (["x", None, [1, "y"]], None, None)
    assert (rows.times_ms.tolist(), extraction.times_ms.tolist()) == ([0, 0, 0], [])


def test_record_timestamps():
    timestamps_ms = [-1, 0, NOW_MS + HOUR_MS, NOW_MS + HOUR_MS + 1]
    extraction = extract(
        extractor_of(r={"item": "a", "where": {"a": 1}}), [{"a": 1}] * 2 + [{}] * 2, NOW_MS, timestamps_ms
    )
    assert rejects(extraction) == {
        "the record's timestamp is missing or negative": [0],
        "the record's timestamp is more than 1 hour ahead of the clock": [3],
    }
    assert (extraction.counted, extraction.rejected, extraction.filtered) == (1, 2, 1)
    assert (extraction.times_ms.min(), extraction.times_ms.max()) == (0, NOW_MS + HOUR_MS)


def test_a_file_may_be_ahead_but_not_out_of_range():
    events = [{"t": it} for it in ("3000-01-01", "9999-12-31", "0000-01-01", None)]
    extraction = extract(extractor_of({"field": "t", "timezone": "Etc/GMT-1"}, r={"item": "t"}), events)
    assert set(extraction.times_ms) == {32_503_680_000_000 - HOUR_MS}
    assert rejects(extraction) == {
        "the time in t is after the year 8999": [1],
        "the time in t is before the year 1000": [2],
        "the time in t is missing": [3],
    }


def test_rejects_name_positions_in_the_block():
    fields = {"a": Values(encode(["x", {}, "y"])), "w": Values(encode([1, 1, -1]))}
    events = Events(fields, np.array([1, 4, 5]), {"not JSON": np.array([0, 3]), "unused": np.array([], np.int64)})
    extraction = extractor_of(plain={"item": "a"}, weighted={"item": "a", "weight": "w"}).extract(events, None)
    assert [(it.ranking, it.reason, it.records.tolist()) for it in extraction.rejects] == [
        (None, "not JSON", [0, 3]),
        ("plain", "the item field a is an object", [4]),
        ("weighted", "the item field a is an object", [4]),
        ("weighted", "the weight w is negative", [5]),
    ]
    assert (extraction.counted, extraction.rejected, extraction.filtered) == (2, 3, 0)


def test_weights():
    pairs = [("2.5", 4), ("", 3), ("-", 3), (None, 3), (2**53, 1), (-1, -1), ("NaN", 1), (1e308, 0), (2**30, 2**30)]
    extraction = extract(extractor_of(r={"item": "x", "weight": ["a", "b"]}), [{"a": a, "b": b} for a, b in pairs])
    assert extraction.rows["r"].weights.tolist() == [10, 0, 0, 0, 2**53]
    assert rejects(extraction) == {
        "the weight a is negative": [5],
        "the weight a is not a number such as 1234.5": [6],
        "the weight a is above 2^53": [7],
        "the weight a × b is above 2^53": [8],
    }


@given(st.lists(st.text("aZéÉ/ЖȺ😀\udca0") | st.none() | st.integers() | st.booleans()))
def test_lower(candidates):
    expected = [it.lower() if isinstance(it, str) else it for it in candidates]
    assert items_of({"field": "x", "lower": True}, candidates) == (expected, {})


@given(
    st.lists(st.text("a1é/\n", max_size=5) | st.none() | st.integers(-999, 999)),
    st.sampled_from(["^/(.)", "[0-9]+", "é(a*)"]),
)
def test_extract(candidates, pattern):
    matches = [it is not None and re.search(pattern, str(it)) for it in candidates]
    expected = [match[match.re.groups] if match else None for match in matches]
    assert items_of({"field": "x", "extract": pattern}, candidates) == (expected, {})


def test_derivations_chain_and_reject_what_they_cannot_read():
    term = {"field": "x", "extract": "^[^,]+", "lower": True, "ip_prefix": 16}
    assert items_of(term, ["1.2.3.4, 5.6.7.8", "unknown", ",", "FE80::1", {}], nulls="skip") == (
        ["1.2.0.0/16", "fe80::/64"],
        {"the item field x is not an IP address": [1, 4]},
    )
    assert items_of({"field": "x", "extract": "."}, [1.5, None]) == ([None], {"the item field x is not text": [0]})


def test_sizes_are_judged_after_derivations():
    too_large = {"the item (x) is larger than max_item_size, 3 bytes": [1]}
    assert items_of("x", ["abc", "abé"], max_item_size=3) == (["abc"], too_large)
    assert items_of({"field": "x", "extract": "^."}, ["abcd"], max_item_size=3) == (["a"], {})


def test_a_small_record_cannot_multiply_into_a_huge_block():
    events = [{"g": "g" * 8_000, "a": [0] * count} for count in (100_000, 2)]
    extraction = extract(extractor_of(r={"item": "a[]", "group_by": "g"}), events)
    assert rejects(extraction) == {"g, repeated for each element of an array, takes more than 4 MiB": [0]}
    assert len(extraction.rows["r"].groups) == 2


def test_unseen_paths():
    extractor = extractor_of("t", r={"item": "a[]", "weight": "w", "where": {"t": {"exists": True}}})
    assert extractor.paths == ("t", "a[]", "w")
    extract(extractor, [{"t": 0, "a": [None], "w": None}])
    assert extractor.unseen_paths() == ["a[]", "w"]
    extract(extractor, [{}, {"a": [1]}])
    assert extractor.unseen_paths() == ["w"]


SCALARS = st.sampled_from([None, "a", "b", "far too long", {}])
WEIGHTS = st.sampled_from([None, 2, "3", 0.5, 2, -1, "x"])
LINES = st.lists(st.fixed_dictionaries({"sku": SCALARS, "price": WEIGHTS}), max_size=3)
TIMES = st.sampled_from([NOW_MS, NOW_MS + 1, NOW_MS + 2, None])
EVENTS = st.fixed_dictionaries({"t": TIMES, "shop": SCALARS, "rate": WEIGHTS, "lines": LINES})
TERMS = st.sampled_from([[], ["shop"], ["lines[].sku"], ["lines[].sku", "shop"]])
RANKINGS = st.fixed_dictionaries(
    {
        "item": TERMS.filter(len),
        "group_by": TERMS,
        "weight": st.lists(st.sampled_from(["rate", "lines[].price"]), unique=True),
        "where": TERMS.map(lambda paths: {path: {"not": "b"} for path in paths}),
        "nulls": st.sampled_from(["count", "skip"]),
        "max_item_size": st.just(10),
    }
)


def expected_rows(ranking, event):
    """An event's rows by a plain loop, or None if the ranking rejects it."""
    by_line = any("[]" in path for path in ranking["item"] + ranking["group_by"] + ranking["weight"])
    rows = []
    for lines in [[line] for line in event["lines"]] if by_line else [event["lines"]]:
        at = {name: [event[name]] for name in event} | {
            f"lines[].{name}": [it[name] for it in lines] for name in ("sku", "price")
        }
        item, group, factors = ([at[path][0] for path in ranking[part]] for part in ("item", "group_by", "weight"))
        if any("b" in at[path] for path in ranking["where"]) or (ranking["nulls"] == "skip" and None in item):
            continue
        if any(value in ({}, "far too long", -1, "x") for value in item + group + factors):
            return None
        rows.append(
            (item if len(item) > 1 else item[0], group, np.prod([float(it or 0) for it in factors]), event["t"])
        )
    return rows


@settings(max_examples=300)
@given(st.lists(EVENTS, max_size=6), st.fixed_dictionaries({"p": RANKINGS}, optional={"q": RANKINGS}))
def test_against_a_plain_loop(events, rankings):
    extraction = extract(extractor_of("t", **rankings), events, NOW_MS)
    outcomes = {
        name: [expected_rows(it, event) if event["t"] else None for event in events] for name, it in rankings.items()
    }
    for name, by_event in outcomes.items():
        rows = extraction.rows[name]
        groups = [[]] * len(rows.items) if rows.groups is None else values(rows.groups)
        weights = [1] * len(rows.items) if rows.weights is None else rows.weights
        found = list(zip(values(rows.items), groups, weights, rows.times_ms, strict=True))
        assert found == [row for rows in by_event for row in rows or []]
        rejected = sorted(at for it in extraction.rejects if it.ranking in (None, name) for at in it.records)
        assert rejected == [at for at, rows in enumerate(by_event) if rows is None]
    fates = [
        "counted" if any(it) else "rejected" if None in it else "filtered"
        for it in zip(*outcomes.values(), strict=True)
    ]
    for fate in ("counted", "rejected", "filtered"):
        assert getattr(extraction, fate) == fates.count(fate)


ORDER = {"product": "kettle", "price": "19.5", "quantity": 2, "tags": ["Kitchen", "gift"]}
REQUEST = {"time": "2023-11-14T23:13:20+01:00", "remote_addr": "192.0.2.7", "status": "502", "request_uri": "/a?b"}


@pytest.mark.parametrize(
    ("file", "source", "events", "expected"),
    [
        (
            "access-logs",
            "nginx",
            [REQUEST, REQUEST | {"remote_addr": "10.0.0.1", "status": "200"}],
            {"top-ips": ["192.0.2.7", "10.0.0.1"], "top-networks": ["192.0.2.0/24"], "failing-paths": ["/a"]},
        ),
        (
            "access-logs",
            "envoy",
            [{"start_time": "2023-11-14T22:13:20.000Z", "downstream_remote_address": "[2001:db8::7]:5000"}],
            {"envoy-ips": ["2001:db8::7/128"], "envoy-networks": ["2001:db8::/64"]},
        ),
        (
            "orders",
            "orders",
            [{"op": op, "after": None if op == "d" else ORDER, "source": {"ts_ms": NOW_MS}} for op in "cud"],
            {"top-products": ["kettle"], "top-tags": ["kitchen", "gift"]},
        ),
    ],
)
def test_the_examples_count_their_events(file, source, events, expected, monkeypatch):
    path = Path(__file__).resolve().parents[3] / "config" / "examples" / f"{file}.yaml"
    for name in re.findall(r"\$\{(\w+)\}", path.read_text("utf-8")):
        monkeypatch.setenv(name, "example")
    found = load_settings(path)
    extraction = extract(Extractor(found.sources[source], found.rankings_of(source)), events, NOW_MS)
    assert {name: values(rows.items) for name, rows in extraction.rows.items()} == expected
    assert (extraction.rejects, set(extraction.times_ms)) == ([], {NOW_MS})
