"""Records in JSON, text, Avro and Protobuf, each judged by another library than its decoder uses."""

import json
import re

import fastavro

from tests.agents.decode import samples
from tests.agents.decode.oracles import REJECT, assert_same, expected_json, outcomes
from tests.fuzz.mutation import mutated, noting
from tests.support.registry import avro_bytes, frame
from topstream.agents.decode.json.decoder import JsonDecoder
from topstream.agents.decode.text import TextDecoder
from topstream.config.patterns import COMBINED
from topstream.sketches.native.column import Column


def decoder_cases(generator, decoder, seeds, check, prefix=b""):
    """Each record must pass `check(record, outcome)`, and give the same among other neighbours."""
    while True:
        bad_share, size = generator.choice([0.01, 0.5, 1]), generator.choice([1, 5, 300])
        payloads = [mutated(generator, seeds) if generator.random() < bad_share else seeds[0] for _ in range(size)]
        records = [prefix + payload for payload in payloads]
        order = generator.sample(range(size), (size + 1) // 2)
        others = Column.of([b"}", *(records[row] for row in order), b'"}']).slice(1, len(order) + 1)
        with noting(records):
            found = outcomes(decoder.decode(Column.of(records)), size)
            assert_same(outcomes(decoder.decode(others), len(order)), [found[row] for row in order])
        for payload, outcome in dict(zip(payloads, found, strict=True)).items():
            with noting(payload):
                assert outcome is not None, "neither an event nor a reject"
                check(payload, outcome)
        yield len(set(payloads))


def json_cases(generator):
    paths = ["a", "a.b", "id.x", "tags[]", "lines[].sku"]
    values = [
        {"a": "text", "n": 1.5, "tags": ["é", "😀", None], "lines": [{"sku": 1}, {"sku": [True]}, {}]},
        {"a": {"b": -(2**63), "c": [[{}]]}, "id.x": 'quo"te\\', "other": {"a": 1e300}},
        {"id": {"x": 0.25}, "tags": "one", "a": [1, [2]]},
    ]
    seeds = [json.dumps(value, ensure_ascii=plain).encode() for value in values for plain in (False, True)]
    seeds += [frame(1, seeds[0]), json.dumps(values[1], indent=1).encode() + b"\r\n"]

    def check(record, outcome):
        expected = expected_json(record, paths)
        if expected is not None:
            assert_same([outcome], [expected])

    return decoder_cases(generator, JsonDecoder(paths), seeds, check)


def text_cases(generator):
    paths = ["client", "url", "status", "user_agent"]
    seeds = [
        b'192.0.2.1 - - [10/Oct/2000:13:55:36 -0700] "GET /a?b=\\"c HTTP/1.0" 200 2326 "-" "Agent (\xc3\xa9)"\n',
        b'::1 - some one [10/Oct/2000:13:55:36 +0000] "\\x16\\x03" 400 -\r\n',
        b'a - - [t] "GET /a HTTP/1.1" 200 1 "r" "Agent x" "more" 2',
        b'a b c [t] "PUT /b HTTP/2" 404 -',
    ]
    # In RE2, a vertical tab is no space and `$` is the very end.
    pattern = re.compile(COMBINED.replace(r"\S", r"[^\t\n\f\r ]").replace(r"\s|$", r"[\t\n\f\r ]|\Z"))

    def check(record, outcome):
        found = pattern.search(record.removesuffix(b"\n").removesuffix(b"\r").decode("utf-8", "backslashreplace"))
        assert_same([outcome], [{path: found[path] for path in paths} if found else REJECT])

    return decoder_cases(generator, TextDecoder(COMBINED, paths), seeds, check)


def avro_cases(generator):
    schema = samples.record(
        "Event",
        a="string",
        skipped=samples.array({"type": "map", "values": ["null", "double", "bytes"]}),
        lines=samples.array(samples.record("Line", id="long", rate="float", ok="boolean")),
        by={"type": "map", "values": "Line"},
        kind={"type": "enum", "name": "Kind", "symbols": ["A", "B"]},
        price={"type": "bytes", "logicalType": "decimal", "precision": 999, "scale": 2},
        code={"type": "fixed", "name": "Code", "size": 2},
        parent=["null", "Event"],
    )
    paths = ["a", "lines[].id", "lines[].rate", "by.x.ok", "kind", "price", "code", "parent.parent", "parent.a"]
    line = {"id": -(2**40), "rate": 0.5, "ok": True}
    value = {"a": "é", "skipped": [{"k": 1.5, "l": b"x"}], "lines": [line, line], "by": {"x": line}, "kind": "B"}
    value |= {"price": b"\xfb\x1e", "code": b"a\xff", "parent": None}
    seeds = [avro_bytes(schema, value), avro_bytes(schema, value | {"parent": value, "lines": []})]
    decoder, schema = samples.avro_decoder(schema, paths), fastavro.parse_schema(schema)

    def check(payload, outcome):
        if isinstance(outcome, dict):
            assert_same([outcome], [samples.expected_avro(schema, frame(1, payload), paths)])
        elif outcome != "a number is out of range":
            # fastavro takes negative indexes and the like, so it judges only what it would have written itself.
            assert not samples.is_canonical_avro(schema, payload), outcome

    return decoder_cases(generator, decoder, seeds, check, frame(1, b""))


def protobuf_cases(generator):
    line = {"name": "é", "id": 2**63}
    order = samples.Order(name="n", count=-5, state=1, tags=["a", ""], lines=[line, {}], by={"a": line}, blob=b"\xff")
    other = samples.Order(parent={"parent": order}, at={"seconds": 9, "nanos": 5}, note={}, rate=0.5, states=[1, 7])
    other.extra.update({"a": [1, {"b": None}]})
    other.price.value, other.price.scale = b"\1", 2
    seeds = [b"\0" + order.SerializeToString(), b"\0" + other.SerializeToString(), b"\4\0\0\x0a\1x", b"\2\2\x3a\0"]
    unchecked = ["price", "extra.a[].b"]

    def check(payload, outcome):
        if payload.startswith(b"\0"):
            checked = {path: outcome[path] for path in samples.ORDER_PATHS} if isinstance(outcome, dict) else outcome
            assert_same([checked], [samples.expected_order(payload[1:])])

    decoder = samples.protobuf_decoder(samples.ORDER_PATHS + unchecked)
    return decoder_cases(generator, decoder, seeds, check, frame(1, b""))
