import re

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.config.patterns import extract_pattern, line_pattern

START = "::1 - ann lee [10/Oct/2000:13:55:36 -0700] "


def fields(pattern, line):
    return pc.extract_regex(pa.array([line]), pattern)[0].as_py()


def test_combined():
    assert fields(line_pattern("combined"), START + '"GET /a?b HTTP/1.1" 200 26 "http://r/" "Agent (x)"') == {
        "client": "::1",
        "ident": "-",
        "user": "ann lee",
        "time": "10/Oct/2000:13:55:36 -0700",
        "method": "GET",
        "url": "/a?b",
        "protocol": "HTTP/1.1",
        "status": "200",
        "bytes": "26",
        "referrer": "http://r/",
        "user_agent": "Agent (x)",
    }


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ('"GET / HTTP/1.0" 304 -', {"url": "/", "bytes": "-", "user_agent": ""}),
        ('"GET /a b HTTP/2.0" 400 0 "-" "-"', {"url": "/a b", "protocol": "HTTP/2.0"}),
        ('"GET /old" 200 1 "-" "-"', {"url": "/old", "protocol": ""}),
        (r'"GET /\" 200 1 HTTP/1.1" 404 2 "-" "a \"b\" \\"', {"status": "404", "user_agent": r"a \"b\" \\"}),
        (r'"\x16\x03\x01" 400 157 "-" "-"', {"method": "", "url": "", "status": "400"}),
        ('"" 400 0 "-" "-"', {"url": "", "status": "400"}),
        ('"-" 408 - "-" "-"', {"url": "", "status": "408"}),
        ('"GET / HTTP/1.1" 200 5 "-" "curl" "10.0.0.1" rt=0.1', {"bytes": "5", "user_agent": "curl"}),
        ('"GET / HTTP/1.1" 200 5 1234', {"bytes": "5", "referrer": ""}),
    ],
)
def test_combined_on_odd_lines(rest, expected):
    assert expected.items() <= fields(line_pattern("combined"), START + rest).items()


ATOMS = st.sampled_from(["a", "b+", r"\(", r"\\", "[(]", "[^]()]", r"[\](]", "(a|b)", r"((\))b*)", "(?:a)"])


@given(st.lists(ATOMS, min_size=1, max_size=3).map("".join), st.text("ab()]\\", max_size=12))
def test_extract_takes_the_first_group_or_the_match(pattern, text):
    match = re.search(pattern, text)
    assert fields(extract_pattern(pattern), text) == (match and {"part": match[min(1, match.re.groups)]})


def test_a_named_group_goes_before_the_others():
    assert fields(extract_pattern("(a|b)(?P<id>.)"), "ax") == {"id": "x"}
    assert fields(line_pattern(r"(a|b) \Q(\E[[:alpha:](](?P<id>.)"), "a ((x") == {"id": "x"}
