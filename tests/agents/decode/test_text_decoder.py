import re

from hypothesis import given
from hypothesis import strategies as st

from tests.agents.decode.oracles import outcomes
from topstream.agents.decode.reject_reasons import MAX_RECORD_BYTES
from topstream.agents.decode.text import TextDecoder
from topstream.agents.decode.text_bytes import as_text
from topstream.config.patterns import COMBINED
from topstream.sketches.native.column import Column

PATTERN = r"(?P<word>[^ =\n]+)=(?P<number>[0-9]*)(?: (?P<rest>.*))?"
NO_MATCH = "the record does not match the pattern"


def decoded(pattern, paths, records):
    return outcomes(TextDecoder(pattern, paths).decode(Column.of(records)), len(records))


def test_groups_are_fields():
    records = [b"a=1 x\r\n", b"nothing", b"\xff=\n", b"\r\n", b"a=1".ljust(MAX_RECORD_BYTES + 1)]
    assert decoded(PATTERN + "$", ["word", "number", "rest", "rest[]", "other"], records) == [
        {"word": "a", "number": "1", "rest": "x", "rest[]": ["x"], "other": None},
        NO_MATCH,
        {"word": "\\xff", "number": "", "rest": None, "rest[]": [], "other": None},
        "the record is empty",
        "the record is larger than 8 MiB",
    ]


def test_usual_and_odd_lines_of_an_access_log_share_a_block():
    start = b'192.0.2.1 - - [10/Oct/2000:13:55:36 -0700] "GET '
    ends = [
        b'/a b" 200 1',
        b'/c HTTP/1.1" 200 1 "-" "x" "more"',
        b"/d",
        b'/\\"e HTTP/1.1" 200 1 "-" "y"',
        b'/f HTTP/2" 200 -',
    ]
    assert decoded(COMBINED, ["url", "user_agent"], [start + end for end in ends]) == [
        {"url": "/a b", "user_agent": None},
        {"url": "/c", "user_agent": "x"},
        NO_MATCH,
        {"url": '/\\"e', "user_agent": "y"},
        {"url": "/f", "user_agent": None},
    ]
    assert decoded(COMBINED, [], [start + end for end in ends]) == [{}, {}, NO_MATCH, {}, {}]


def test_no_records_and_no_paths():
    assert decoded(PATTERN, ["word"], []) == []
    assert decoded(PATTERN, [], [b"a=", b"a"]) == [{}, NO_MATCH]


def test_what_only_looks_like_an_unwanted_group_stays():
    assert decoded(r"(?P<a>x)(?P<b>[(?P<a>]+)", ["b"], [b"xP<a>:"]) == [{"b": "P<a>"}]


LINES = st.lists(st.sampled_from([b"a", b"=", b"1", b" ", "é".encode(), b"\xff"]), min_size=1).map(b"".join)


@given(st.lists(LINES), st.lists(st.sampled_from(["word", "number", "rest"]), unique=True))
def test_agrees_with_re(lines, paths):
    matches = [re.search(PATTERN, line.decode("utf-8", "backslashreplace")) for line in lines]
    assert decoded(PATTERN, paths, lines) == [{p: found[p] for p in paths} if found else NO_MATCH for found in matches]


EDGES = st.sampled_from(list(b"\x00a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff"))


@given(st.lists(st.lists(EDGES).map(bytes) | st.binary() | st.text().map(str.encode)))
def test_bytes_become_text_as_in_python(rows):
    assert as_text(Column.of(rows)).to_list() == [row.decode("utf-8", "backslashreplace").encode() for row in rows]
