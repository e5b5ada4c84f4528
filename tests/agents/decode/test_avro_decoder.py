import itertools
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agents.decode.oracles import MAPPING, assert_same, outcomes
from tests.agents.decode.samples import array, avro_decoder, expected_avro, record
from tests.support.registry import avro_bytes, frame, frame_avro
from topstream.sketches.native.column import Column

MALFORMED = "the record is malformed Avro"
TOO_MANY = "the record claims more values than its size allows"
KEYS = st.sampled_from("abc")
PRIMITIVES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32),
    "double": st.floats(),
    "bytes": st.binary(),
    "string": st.text(),
}


def decoded(schema, paths, records):
    return outcomes(avro_decoder(schema, paths).decode(Column.of(records)), len(records))


def long(number):
    return avro_bytes("long", number)


def draw_schema(draw, names, depth, kind=None):
    """A schema, and a strategy for its values."""
    nested = ["record", "record", "array", "map", "union"] * 2 if depth else []
    kind = kind or draw(st.sampled_from([*nested, *PRIMITIVES, "enum", "fixed"]))
    if kind in PRIMITIVES:
        return kind, PRIMITIVES[kind]
    if kind == "enum":
        return {"type": kind, "name": next(names), "symbols": ["X", "LONGER_NAME"]}, st.sampled_from(
            ["X", "LONGER_NAME"]
        )
    if kind == "fixed":
        return {"type": kind, "name": next(names), "size": 3}, st.binary(min_size=3, max_size=3)
    if kind == "record":
        fields = {key: draw_schema(draw, names, depth - 1) for key in draw(st.permutations("abc"))}
        schema = record(next(names), **{key: field[0] for key, field in fields.items()})
        return schema, st.fixed_dictionaries({key: field[1] for key, field in fields.items()})
    if kind == "union":
        schema, values = draw_schema(draw, names, depth, draw(st.sampled_from(["record", "array", "long", "double"])))
        return ["null", schema, "string"], st.none() | values | st.text()
    schema, values = draw_schema(draw, names, depth - 1)
    if kind == "array":
        return array(schema), st.lists(values, max_size=3)
    return {"type": "map", "values": schema}, st.dictionaries(KEYS | st.just("a.b"), values, max_size=3)


@settings(max_examples=200)
@given(st.data(), st.lists(st.lists(KEYS | KEYS.map("{}[]".format), min_size=1, max_size=3).map(".".join), max_size=6))
def test_agrees_with_fastavro(data, paths):
    schema, values = draw_schema(data.draw, map("space.Type{}".format, itertools.count()), 3, "record")
    records = [frame_avro(1, schema, value) for value in data.draw(st.lists(values, min_size=1, max_size=3))]
    cut = records[0][: data.draw(st.integers(5, len(records[0])))]
    bad = [records[0] + b"\0"] + [cut] * (cut != records[0])
    expected = [expected_avro(schema, framed, paths) for framed in records]
    assert_same(decoded(schema, paths, records + bad + records), expected + [MALFORMED] * len(bad) + expected)


@given(st.integers(-(2**500), 2**500) | st.integers(-70_000, 70_000), st.integers(-255, 255) | st.integers(-2, 6))
def test_decimals_are_decimal_text(unscaled, scale):
    schema = record(
        "R",
        fixed={"type": "fixed", "name": "F", "size": 64, "logicalType": "decimal", "precision": 150, "scale": scale},
        variable=record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"),
    )
    shortest = unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)
    payload = unscaled.to_bytes(64, signed=True) + long(scale) + avro_bytes("bytes", shortest)
    text = format(Decimal(f"{unscaled}e{-scale}"), "f")
    assert decoded(schema, ["fixed", "variable"], [frame(1, payload)]) == [{"fixed": text, "variable": text}]


@pytest.mark.parametrize(
    ("kind", "value", "item"),
    [
        ({"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}, Decimal("-0.50"), "-0.50"),
        ({"type": "long", "logicalType": "timestamp-millis"}, datetime(2001, 9, 9, 1, 46, 40, tzinfo=UTC), 10**12),
        ({"type": "long", "logicalType": "timestamp-micros"}, datetime(2001, 9, 9, 1, 46, 40, tzinfo=UTC), 10**15),
        ({"type": "long", "logicalType": "local-timestamp-millis"}, 10**12, "2001-09-09T01:46:40.000"),
        ({"type": "int", "logicalType": "date"}, date(1969, 12, 31), "1969-12-31"),
        ({"type": "int", "connect.name": "io.debezium.time.Date"}, 365, "1971-01-01"),
        ({"type": "string", "logicalType": "unheard-of"}, "x", "x"),
        ("string", "é" * 100_000, "é" * 100_000),
        ("bytes", b"\xff" * 100_000, "\\xff" * 100_000),
        ({"type": "map", "values": "int"}, {"x": 1}, MAPPING),
    ],
    ids=lambda value: str(value)[:30],
)
def test_types(kind, value, item):
    schema = record("R", a=["null", kind])
    assert decoded(schema, ["a"], [frame_avro(1, schema, {"a": value})] * 2) == [{"a": item}] * 2


def test_names_are_found_in_their_namespace():
    inner = record("Inner", kind={"type": "enum", "name": "Kind", "symbols": ["IN"]}) | {"namespace": "in"}
    kind = {"type": "enum", "name": "Kind", "symbols": ["OUT"]}
    schema = record("out.Outer", first=kind, inner=inner, a="Kind", b="in.Kind")
    assert decoded(schema, ["a", "b"], [frame(1, bytes(4))]) == [{"a": "OUT", "b": "IN"}]


def test_blocks_with_sizes():
    payload = long(-2) + long(2) + long(7) + long(8) + long(1) + long(9) + long(0)
    assert decoded(record("R", a=array("int")), ["a[]"], [frame(1, payload)]) == [{"a[]": [7, 8, 9]}]


@pytest.mark.parametrize("paths", [[], ["a"]])
@pytest.mark.parametrize(
    ("kind", "payload", "reason"),
    [
        (array("null"), long(2**60) + long(0), TOO_MANY),
        (array(record("Nothing")), long(-(2**60)) + long(0) + long(0), TOO_MANY),
        (array(array("null")), long(900) + (long(900) + long(0)) * 900 + long(0), TOO_MANY),
        (array("null"), long(-(2**63)) + long(0) + long(0), MALFORMED),
        ("string", long(2**62), MALFORMED),
        ("string", long(-1), MALFORMED),
        ("long", b"\xff" * 9 + b"\x02", MALFORMED),
        ("boolean", b"\2", MALFORMED),
        ("double", bytes(7), MALFORMED),
        (["null", "int"], long(2), MALFORMED),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, long(-1), MALFORMED),
        (["null", "R"], long(1) * 100_000 + long(0), "the record nests deeper than 256 levels"),
        ("R", b"", TOO_MANY),
    ],
    ids=lambda value: str(value)[:20],
)
def test_hostile_records_are_refused(kind, payload, reason, paths):
    assert decoded(record("R", a=kind), paths, [frame(1, payload)]) == [reason]


def test_a_decimal_out_of_range_is_refused_only_where_wanted():
    schema = record("R", a=record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"))
    records = [frame_avro(1, schema, {"a": {"scale": s, "value": bytes(n)}}) for s, n in [(256, 1), (0, 65)]]
    assert decoded(schema, ["a"], records) == ["a number is out of range"] * 2
    assert decoded(schema, [], records) == [{}] * 2
