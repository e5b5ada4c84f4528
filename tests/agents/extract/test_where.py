import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.extract.extracting import extract, extractor_of, values


def passing(condition, candidates, path="x", time=None):
    events = [{"at": at, "x": value, "t": "2024-01-01"} for at, value in enumerate(candidates)]
    extraction = extract(extractor_of(time, r={"item": "at", "where": {path: condition}}), events)
    assert extraction.counted + extraction.filtered == len(events)
    return values(extraction.rows["r"].items)


@pytest.mark.parametrize(
    ("condition", "yes", "no"),
    [
        (200, [200, 200.0, "200", "200.0", " 2e2"], [201, "x", None, [200], {}]),
        ("200", [200, "200"], ["200.0"]),
        ("010", ["010"], [10, 8, "10"]),
        ("1.10", ["1.10", 1.1], ["1.1"]),
        (2**60, [2**60, str(2**60)], [2**60 + 1, str(2**60 + 1)]),
        (True, [True, "true", "TRUE"], [1, False, "yes"]),
        (1, [1], [True]),
        ("false", [False, "False"], [0, None]),
        (None, [None], ["", "null", "None", 0]),
        (["GET", "é", ""], ["GET", "é", ""], ["get", None]),
        ({"not": "a"}, ["b", None], ["a"]),
        ({"not": None}, ["", 0], [None]),
        ({"ge": 400, "lt": "500", "not": 404}, [400, "499.5"], [404, 500, "", "-", None, "x", True]),
        ({"prefix": ["/a", 4]}, ["/a", "/ab", 404, "42"], ["/b/a", None, 4.5, ["/a"], -4]),
        (
            {"cidr": ["10.0.0.0/8", "::ffff:1.2.3.0/120", "fe80::/10"]},
            ["10.1.1.1:80", "1.2.3.4", "fe80::1"],
            ["a00::", None],
        ),
        ({"exists": True}, ["", 0, False, {}], [None]),
        ({"exists": False}, [None], [""]),
        ({"ge": "2024-01-02", "lt": "2024-01-03T01:00+01:00"}, ["2 Jan 2024", 1704239999], ["2024-01-03", "x", None]),
        ({"lt": "2024-01-02"}, ["2023-01-01"], [None, "x"]),
    ],
)
def test_operators(condition, yes, no):
    assert passing(condition, yes + no) == list(range(len(yes)))


def test_a_limit_without_a_zone_is_local():
    time = {"field": "t", "timezone": "Asia/Tokyo"}
    assert passing({"ge": "2024-01-02"}, ["2024-01-01T15:00Z", "2024-01-02", "2024-01-01T14:59Z"], time=time) == [0, 1]


@pytest.mark.parametrize(
    ("condition", "yes", "no"),
    [
        ("a", [["b", "a"]], [["b"], [], None]),
        ({"not": "a"}, [["b"], [], None], [["b", "a"]]),
        ({"gt": 1, "lt": 5}, [[0, 3]], [[0, 9]]),
        ({"exists": False}, [[], None, [None]], [[None, 1]]),
    ],
)
def test_an_array_passes_if_some_element_does(condition, yes, no):
    assert passing(condition, yes + no, "x[]") == list(range(len(yes)))


@given(
    st.lists(st.integers(-9, 9) | st.floats(-9, 9)), st.sampled_from(["eq", "lt", "le", "gt", "ge"]), st.integers(-9, 9)
)
def test_quoted_numbers_compare_as_numbers(numbers, name, limit):
    expected = [at for at, number in enumerate(numbers) if getattr(operator, name)(number, limit)]
    assert passing({name: limit}, numbers) == passing({name: limit}, [str(it) for it in numbers]) == expected
