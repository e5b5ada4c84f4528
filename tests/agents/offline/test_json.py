import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.offline.jobs import counts, counts_of, finished
from topstream.agents.failures import FatalError
from topstream.agents.offline.files.json_documents import numbered_records

TEXTS = st.sampled_from(["a", "b", "ab", ""]) | st.text('ab{}[]":,\\\n é', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=10,
)
OBJECTS = st.dictionaries(TEXTS, VALUES, max_size=3)
INDENTS = st.sampled_from([None, 0, 2])
RECORDS = [{"a": "x", "n": {"m": [{}]}}, {"a": "y"}, {"a": "x"}]


def scanned(text, chunk_bytes, path=None):
    data = text.encode()
    chunks = [data[at : at + chunk_bytes] for at in range(0, len(data), chunk_bytes)]
    return [pair for it, lines in numbered_records(chunks, path) for pair in zip(lines, it.to_list(), strict=True)]


@given(st.lists(VALUES, max_size=5), INDENTS, st.integers(1, 40))
def test_the_elements_of_an_array(elements, indent, chunk_bytes):
    assert [json.loads(record) for _, record in scanned(json.dumps(elements, indent=indent), chunk_bytes)] == elements


@given(st.lists(OBJECTS, max_size=5), INDENTS, st.integers(1, 40))
def test_objects_one_after_another_with_their_lines(objects, indent, chunk_bytes):
    texts = [json.dumps(it, indent=indent) for it in objects]
    lines = [1 + "".join(texts[:at]).count("\n") + at for at in range(len(texts))]
    assert scanned("\n".join(texts), chunk_bytes) == [(at, it.encode()) for at, it in zip(lines, texts, strict=True)]


@given(st.lists(VALUES, max_size=4), st.lists(OBJECTS, min_size=4, max_size=4), INDENTS, st.integers(1, 40))
def test_an_array_among_decoys(elements, others, indent, chunk_bytes):
    outer, inner, later, last = ({key: it for key, it in other.items() if key not in ("a", "ab")} for other in others)
    decoys = {"b": "ab", "a": [0], "abb": [0], "c": {"ab": [0]}}
    document = {"x": {"a": {"ab": [0]}}, **outer, "a": {**inner, **decoys, "ab": elements, **later}, **last, "ab": [0]}
    found = scanned(json.dumps(document, indent=indent) * 2, chunk_bytes, "a.ab")
    assert [json.loads(record) for _, record in found] == elements * 2


@given(st.text('{}[]":,\\\n a', max_size=40), st.integers(1, 9), st.sampled_from([None, "a", "a.a"]))
def test_garbage_is_split_the_same_however_it_is_cut(text, chunk_bytes, path):
    def outcome(size):
        with suppress(FatalError):
            return scanned(text, size, path)

    assert outcome(chunk_bytes) == outcome(100)


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(json.dumps, RECORDS)),
        "\r".join(map(json.dumps, RECORDS)),
        "\r\n \r\n".join(["", *map(json.dumps, RECORDS), ""]),
        "".join(map(json.dumps, RECORDS)),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent="\t").replace("\n", "\r\n"),
        json.dumps(RECORDS[:1]) + "\n" + json.dumps(RECORDS[1:]),
    ],
)
def test_each_layout_is_recognised_without_a_name(content):
    assert counts(content, item="a") == {"x": 2, "y": 1}


@pytest.mark.parametrize("bad", ['{"a": "x', '{"a":', "{", '"a": "x"}', "[INFO] started", "// note", "\0\0\0"])
@pytest.mark.parametrize("line", [1, 2, 4])
def test_a_bad_line_costs_no_other(bad, line):
    lines = list(map(json.dumps, RECORDS))
    lines.insert(line - 1, bad)
    job = finished("\n".join(lines), item="a")
    assert counts_of(job) == {"x": 2, "y": 1}
    assert job.tally.summary().startswith("4 records read, 1 left out: 1 because")
    assert job.tally.summary().endswith(f"(at file line {line})")


def test_a_bad_element_costs_no_other():
    job = finished('[\n{"a": 1},\n{"a": oops},\n7,\n{"a": "x,\n"b": 2},\n{"a": 1},\n]', item="a")
    assert counts_of(job) == {1: 2}
    assert "2 because the record is malformed JSON (first at file line 3)" in job.tally.summary()


@pytest.mark.parametrize("content", ['[{"a": 1},\n{"a": 1}', '[{"a": 1},\n{"a": 1,\n{"a": 1}]', '[{"a": 1},\n{"a'])
def test_a_bracket_that_never_closes_is_an_error(content):
    with pytest.raises(FatalError, match="cut short or damaged: a bracket is still open after line 2"):
        finished(content, item="a")


def test_a_huge_element_is_refused_and_a_huge_neighbour_is_passed():
    huge = "x" * 9 * 2**20
    content = json.dumps({"before": huge, "rows": [{"a": 1}, {"a": huge}, {"a": 1}]})
    job = finished(content, item="a", options={"records": "rows"})
    assert (counts_of(job), job.tally.rejected) == ({1: 2}, 1)
    assert "--records" in str(finished(content, item="a").notes)


def test_a_wrong_path_is_an_error():
    with pytest.raises(FatalError, match="no array at rows"):
        finished('{"rows": {"a": 1}, "data": []}', item="a", options={"records": "rows"})


@pytest.mark.parametrize(
    ("content", "item", "hint"),
    [
        ('{"User": 1}', "user", "did you mean User?"),
        ('{"geo": {"city": 1}}', "geo.ciyt", "did you mean geo.city?"),
        ('{"data": [{"user": 1}]}', "user", "or --records data?"),
    ],
)
def test_a_field_that_never_appears_is_an_error(content, item, hint):
    with pytest.raises(FatalError) as error:
        counts(content, item=item)
    assert str(error.value).endswith(hint)


def test_a_field_may_be_null_throughout_or_come_late():
    assert counts('{"a": null}', item="a") == {None: 1}
    assert counts('{"b": 1}\n' * 500 + '{"a": 1}', chunk_bytes=1000, item="a") == {None: 500, 1: 1}


def test_other_encodings_are_pointed_out():
    content = '{"a": "Café"}'.encode("cp1252")
    assert "--encoding" in str(finished(content, item="a").notes)
    assert counts(content, item="a", options={"encoding": "cp1252"}) == {"Café": 1}
