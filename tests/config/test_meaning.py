import json

import pytest

from tests.config.minimal import settings_with


def meaning(source=None, ranking=None):
    return json.dumps(settings_with(source, ranking).meaning("top"), sort_keys=True)


def test_is_pinned_because_stored_data_depends_on_it():
    assert json.loads(meaning()) == {
        "source": "requests",
        "format": "json",
        "item": [{"field": "url"}],
        "window": {"size_ms": 60_000, "step_ms": 60_000},
    }
    source = {"pattern": "combined", "time": {"field": "time", "format": "%F", "timezone": "Asia/Tokyo"}}
    ranking = {
        "item": [{"field": "client", "ip_prefix": 24}, {"field": "url", "extract": "^/(a)", "lower": True}],
        "weight": ["status", "bytes"],
        "group_by": "method",
        "where": {
            "status": {"ge": 400.0, "not": [None, 404, "-"]},
            "client": {"cidr": "10.1.2.3/8", "prefix": "1", "exists": False},
            "time": {"lt": "2024-01-02"},
        },
        "nulls": "skip",
        "window": {"size": "2d", "step": "1d", "timezone": "Europe/Berlin"},
    }
    assert meaning(source, ranking) == (
        '{"format": "text", "group_by": [{"field": "method"}], "item": [{"field": "client", "ip_prefix": [24, 64]}, '
        '{"extract": "^/(?P<part>a)", "field": "url", "lower": true}], "nulls": "skip", "pattern": "combined", '
        '"source": "requests", "time": {"field": "time", "format": "%Y-%m-%d", "timezone": "Asia/Tokyo"}, '
        '"weight": ["bytes", "status"], '
        '"where": {"client": {"cidr": ["10.0.0.0/8"], "exists": false, "prefix": ["1"]}, '
        '"status": {"ge": 400, "not": {"in": ["-", 404, null]}}, "time": {"lt": "2024-01-02T00:00:00"}}, '
        '"window": {"size_ms": 172800000, "step_ms": 86400000, "timezone": "Europe/Berlin"}}'
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"window": "60s"}, {"window": {"size": "1m", "step": "1m", "timezone": "UTC"}}),
        ({"item": "a"}, {"item": [{"field": "a", "lower": False}]}),
        ({"group_by": "a"}, {"group_by": [{"field": "a", "name": "b"}]}),
        ({"weight": ["a", "b"]}, {"weight": ["b", "a"]}),
        ({"where": {"a": 1, "b": ["x", "y"]}}, {"where": {"b": {"in": ["y", "x", "y"]}, "a": {"eq": 1.0}}}),
        ({}, {"k": 3, "capacity": 50, "grace": "1m", "history": "1d", "max_groups": 1, "alert": {"share": 0.5}}),
    ],
)
def test_is_the_same_for(one, other):
    assert meaning(ranking=one) == meaning(ranking=other)


def test_leaves_out_how_a_source_is_read():
    other = {"time": {"field": "t", "timezone": "UTC"}, "topics": ["b"], "start": "latest", "idle": "1m"}
    assert meaning({"time": "t"}) == meaning(other)


def test_differs_for_each_other_question():
    rankings = [
        *({"item": it} for it in ("a", "a[]", ["a", "b"], ["b", "a"], {"field": "a", "lower": True})),
        *({"where": {"a": it}} for it in (0, False, "0", None, {"lt": 0}, {"le": 0}, {"not": 0}, {"exists": False})),
        *({"window": it} for it in ("all", "1w", {"size": "1w", "timezone": "UTC"}, {"size": "1w", "step": "1d"})),
        *({"weight": "a"}, {"weight": ["a", "a"]}, {"group_by": "a"}, {"nulls": "skip"}, {}),
    ]
    assert len({meaning(ranking=ranking) for ranking in rankings}) == len(rankings)
