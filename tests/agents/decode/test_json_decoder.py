import gzip
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.decode.oracles import MAPPING, assert_same, expected_fields, expected_json, outcomes
from tests.agents.extract.extracting import packed
from tests.support.real_data import real_data
from topstream.agents.decode.json.decoder import JsonDecoder
from topstream.agents.decode.paths import WHOLE, fields_of
from topstream.agents.decode.reject_reasons import MAX_NESTING, MAX_RECORD_BYTES, events_of
from topstream.sketches.native.column import Column

GOOD = b'{"a":"good"}'
MALFORMED = "the record is malformed JSON"
NO_OBJECT = "the record is not a JSON object"


def decoded(records, paths=("a",)):
    return outcomes(JsonDecoder(paths).decode(Column.of(records)), len(records))


@pytest.mark.parametrize(
    ("record", "item"),
    [
        (b'{\r\n  "b": [\n1\n],\n\t"a": 1\n}', 1),
        (b' \t{"a":1} \r\n', 1),
        (b'\xef\xbb\xbf{"a":1}\n', 1),
        (b'\0\0\0\0\x7b{"a":1}', 1),
        (b"{}", None),
        (b'{"a":1,"a":2}', 2),
        (b'{"a":1,"a":null}', None),
        (b'{"\\u0061":1.0}', 1),
        (b'{"a":[1e30,18446744073709551617]}', [int(1e30), 2**64 + 1]),
        (b'{"a":[%s1]}' % (b"1," * 50_000), [1] * 50_001),
        (b'{"a":18446744073709551617}', 2**64 + 1),
        (b'{"a":-9223372036854775809}', -(2**63) - 1),
        (b'{"a":1,"b":1e999}', 1),
        (b'{"a":"caf\xe9 \xc3\xa9"}', "caf\\xe9 é"),
        (b'{"a":"\\\\\xed\xa0\x80"}', "\\\\xed\\xa0\\x80"),
        (b'{"a":"x","b":"\xff"}', "x"),
        (b'{"a":"\\udca0"}', "\\udca0"),
        (b'{"a":"\\uD83Dx\\ud83d\\ude00\\\\ud83d"}', "\\ud83dx😀\\ud83d"),
        (b'{"a":"x","b":"\\ud83d"}', "x"),
        (b'{"a":{"b":1}}', MAPPING),
        (b'{"a":[1,[true,null]]}', [1, [True, None]]),
    ],
)
def test_a_record_gives_its_value(record, item):
    assert_same(decoded([GOOD, record, GOOD]), [{"a": "good"}, {"a": item}, {"a": "good"}])


@pytest.mark.parametrize(
    ("records", "reasons"),
    [
        ([b'{"a":1}{"a":2}'], [MALFORMED]),
        ([b'{"a":1}\n{"a":2}'], [MALFORMED]),
        ([b'{"a":', b"1}"], [MALFORMED, NO_OBJECT]),
        ([b'{"a":1}{"a":2}', b'{"a":[{}', b"{}]}"], [MALFORMED] * 3),
        ([b'{"a":1},{"a":2}', b'{"a":[{}', b"{}]}"], [MALFORMED] * 3),
        ([b'{"a":1} {"a":2}', b'{"a":"}', b'{"}'], [MALFORMED] * 3),
        ([b"", b" \r\n"], ["the record is empty"] * 2),
        ([b"[{}]", b"1", b"null", b'"{}"', b"\0\0\0"], [NO_OBJECT] * 5),
        ([b'{"a":NaN}', b'{"b":01}', b'{"a":"\\\xff"}'], [MALFORMED] * 3),
        ([b'{"a":1e999}', b'{"a":%s}' % (b"9" * 5000)], ["a number is out of range"] * 2),
        ([b'{"a":' + b"[" * 500 + b"}"], [MALFORMED]),
    ],
)
def test_bad_records_are_rejects_and_cost_no_neighbour(records, reasons):
    good = [{"a": "good"}] * 200
    assert decoded([GOOD] * 200 + records + [GOOD] * 200) == good + reasons + good


@pytest.mark.parametrize("key", [b"a", b"unwanted"])
def test_nesting_is_limited(key):
    def nested(levels):
        return b'{"%s":%s%s}' % (key, b"[" * (levels - 1), b"]" * (levels - 1))

    flat = b'{"a":1,"b":"\\"%s","c":[%s{}]}' % (b"[" * 999, b"{}," * 999)
    at_limit, *beyond, wide = decoded([nested(MAX_NESTING), nested(MAX_NESTING + 1), nested(10**6), flat])
    assert at_limit == {"a": MAPPING if key == b"a" else None}
    assert beyond == ["the record nests deeper than 256 levels"] * 2
    assert wide == {"a": 1}


def test_a_refused_record_leaves_no_field_to_the_next():
    assert decoded([b'{"a":"left","b":1e999}', b"{}"], ["a", "b"]) == [
        "a number is out of range",
        {"a": None, "b": None},
    ]


def test_the_densest_records_fit_the_parsers_memory():
    texts = [b"[%s0]" % (b"0," * count) for count in range(400)] + [b'"%s"' % (b"\xff" * size) for size in range(400)]
    assert all(decoded([b'{"a":1,"b":%s}' % text]) == [{"a": 1}] for text in texts)


def test_keys_that_are_alike():
    keys = ["k" * size + end for size in (0, 7, 16, 63, 64, 127) for end in "ab"]
    record = {key: number for number, key in enumerate(keys)}
    assert decoded([json.dumps(record).encode()], keys[::2]) == [{key: record[key] for key in keys[::2]}]


def test_size_is_limited():
    records = [b'{"a":1}'.ljust(size) for size in (MAX_RECORD_BYTES, MAX_RECORD_BYTES + 1)]
    assert decoded(records) == [{"a": 1}, "the record is larger than 8 MiB"]


@pytest.mark.parametrize(
    ("value", "fields"),
    [
        ({"a": None}, {"a.b": None, "a[]": []}),
        ({"a": 5}, {"a.b": None, "a[]": [5], "a[].b": [None]}),
        ({"a": [{"b": 1}]}, {"a.b": None, "a[].b": [1]}),
        ({"a": {"b": 2**70}}, {"a": MAPPING, "a.b": 2**70, "a[].b": [2**70]}),
        ({"id.orig_h": "x"}, {"id.orig_h": "x", "id": None}),
        ({"labels": {"app.io/name": "x"}, "a.b": {"c": 1}}, {"labels.app.io/name": "x", "a.b.c": 1}),
        ({"a": {"b": "inner"}, "a.b": "literal"}, {"a.b": "inner"}),
        ({"l": [{"s": "x", "n": 1}, {"n": 2}, None]}, {"l[].s": ["x", None, None], "l[].n": [1, 2, None]}),
        ({"l": [{"t": [1, 2]}, {}, {"t": 3}]}, {"l[].t[]": [1, 2, 3]}),
        ({'say "a"\\': 1, "No.": 2, "__class__": 3}, {'say "a"\\': 1, "No.": 2, "__class__": 3}),
        (
            {"schema": {"fields": []}, "payload": {"op": "d", "after": None}},
            {"payload.op": "d", "payload.after.a": None},
        ),
    ],
)
def test_paths(value, fields):
    assert_same(decoded([json.dumps(value).encode()], list(fields)), [fields])


@pytest.mark.parametrize("objects_only", [False, True])
def test_an_object_is_its_own_only_element(objects_only):
    events = JsonDecoder([WHOLE + "[].a"], objects_only=objects_only).decode(Column.of([b'{"a":1}']))
    assert outcomes(events, 1) == [{WHOLE + "[].a": [1]}]


def test_no_records_and_no_paths():
    assert decoded([], ["a", "b[].c"]) == []
    assert decoded([GOOD, b"{]}"], []) == [{}, MALFORMED]


KEYS = st.sampled_from(["a", "b", "a.b", "b.a"])
TEXT = st.text(st.sampled_from('a"\\\n{}[]éu😀\ud83d\udca0'), max_size=6)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8)
OBJECTS = st.dictionaries(KEYS, VALUES)
PATHS = st.lists(st.lists(st.sampled_from(["a", "b", "a[]", "b[]"]), min_size=1, max_size=3).map(".".join), max_size=4)
WRITTEN = st.builds(
    lambda value, indent: json.dumps(value, indent=indent).encode(), OBJECTS, st.sampled_from([None, 1])
)


@given(st.lists(WRITTEN, max_size=6), PATHS, st.data())
def test_agrees_with_the_standard_library_however_records_are_cut(written, paths, data):
    joined = b"".join(written)
    ends = [len(b"".join(written[:count])) for count in range(len(written) + 1) if data.draw(st.integers(0, 4))]
    cuts = sorted([0, len(joined), *ends, *data.draw(st.lists(st.integers(0, len(joined)), max_size=2))])
    records = [joined[start:stop] for start, stop in pairwise(cuts)] + written
    assert_same(decoded(records, paths), [expected_json(record, paths) for record in records])


@given(
    st.lists(st.sampled_from([b"\\", b"\\\\", b"\\ud83d", b"\\uDE00", b"u", b"plain text", b"\xff", b"\xc3", b"\xa9"]))
)
def test_text_that_is_no_unicode(pieces):
    record = b'{"a":"%s"}' % b"".join(pieces)
    assert_same(decoded([record]), [expected_json(record, ["a"])])


@given(st.lists(WRITTEN.filter(lambda record: b"\\ud" not in record).map(json.loads), max_size=5), PATHS)
def test_objects_that_are_already_decoded(objects, paths):
    events = events_of(fields_of(packed(objects), paths), Column.of([bytes(len(objects))]).data)
    assert_same(outcomes(events, len(objects)), [expected_fields(value, paths) for value in objects])


def test_wikipedia_edits():
    lines = gzip.decompress(real_data("wikiticker-2015-09-12-sampled.json.gz").read_bytes()).splitlines(keepends=True)
    paths = ["page", "added", "isRobot", "cityName"]
    assert decoded(lines, paths) == [{path: edit[path] for path in paths} for edit in map(json.loads, lines)]
