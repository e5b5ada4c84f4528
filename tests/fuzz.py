"""Seeded mutation of valid inputs, checked against an oracle: `python -m tests.fuzz TARGET... --seconds N`."""

import argparse
import json
import math
import random
import re
import time

import fastavro

from tests.agents.events import samples
from tests.agents.events.oracles import REJECT, assert_same, expected_json, outcomes
from tests.registry import avro_bytes, frame
from topstream.agents.events.json_decoder import JsonDecoder
from topstream.agents.events.text_decoder import TextDecoder
from topstream.config.patterns import COMBINED
from topstream.sketches import TopK
from topstream.sketches.column import Column
from topstream.sketches.stored import sealed

TOKENS = [bytes([byte]) for byte in b'{}[]",:\\\n 0-.\x00\x01\x02\x7f\x80\xc3\xed\xff']
TOKENS += [b"null", b"1e999", b"9" * 25, b"\\ud83d", b"\\udca0", b"\xef\xbb\xbf", b"}{"]
TOKENS += [b"\xff" * 8, b"\xfe" * 8 + b"\x7f", b"\0\0\0\0\0\0\xf0\x7f", b"\0\0\0\0\0\0\xf8\xff"]  # extremes


def mutated(generator, seeds):
    data = bytearray(generator.choice(seeds))
    for _ in range(generator.choice([0, 1, 1, 1, 2, 5])):
        at, token = generator.randrange(len(data) + 1), generator.choice(TOKENS)
        match generator.randrange(7):
            case 0 if at < len(data):
                data[at] ^= 1 << generator.randrange(8)
            case 1:
                data[at : at + len(token)] = token
            case 2:
                data[at:at] = token
            case 3:
                del data[at : at + generator.choice([1, 2, 8, len(data)])]
            case 4:
                other = generator.choice(seeds)
                data[at:] = other[generator.randrange(len(other) + 1) :]
            case 5:
                data[at:at] = data[generator.randrange(at + 1) : at]
            case _:
                data[at : at + 1] = generator.randbytes(1)
    return bytes(data)


def decoder_cases(generator, decoder, seeds, check, prefix=b""):
    """Each record must pass `check(record, outcome)`, and give the same among other neighbours."""
    while True:
        bad_share, size = generator.choice([0.01, 0.5, 1]), generator.choice([1, 5, 300])
        payloads = [mutated(generator, seeds) if generator.random() < bad_share else seeds[0] for _ in range(size)]
        records = [prefix + payload for payload in payloads]
        found = outcomes(decoder.decode(Column.of(records)), size)
        order = generator.sample(range(size), (size + 1) // 2)
        others = Column.of([b"}", *(records[row] for row in order), b'"}']).slice(1, len(order) + 1)
        assert_same(outcomes(decoder.decode(others), len(order)), [found[row] for row in order])
        for payload, outcome in dict(zip(payloads, found, strict=True)).items():
            try:
                assert outcome is not None, "neither an event nor a reject"
                check(payload, outcome)
            except Exception as error:
                error.add_note(f"input: {payload!r}")
                raise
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


def sketch_cases(generator):
    items = ["a", "é", "", None, True, 1, -2.5, 2**63, 2**70, ["a", [1, None]], *range(100, 300)]
    seeds = []
    for capacity, count, weight in [(1, 0, 1), (20, 10, 1), (3, 210, 300), (5, 210, 0.1), (12, 10, 2**40)]:
        sketch = TopK(capacity)
        sketch.update(items[:count], [weight * generator.randrange(1, 9) for _ in range(count)])
        seeds.append(sketch.to_bytes())
    bodies = [seed[:-8] for seed in seeds]
    while True:
        resealed = generator.random() < 0.5
        data = sealed(mutated(generator, bodies)) if resealed else mutated(generator, seeds)
        try:
            _check_sketch(data, resealed or data in seeds, data in seeds)
        except Exception as error:
            error.add_note(f"input: {data!r}")
            raise
        yield 1


def _check_sketch(data, may_load, must_load):
    try:
        sketch = TopK.from_bytes(data)
    except ValueError:
        assert not must_load, "a sound sketch was refused"
        return
    assert may_load, "damage got past the checksum"
    entries, total = sketch.top(10**6), sketch.total
    assert 0 <= total < math.inf
    assert len({json.dumps(entry.item) for entry in entries}) == len(entries), "an item is listed twice"
    for entry in entries:
        assert 0 <= entry.lower <= entry.count < math.inf and entry.error >= 0
        assert sketch.bounds(entry.item) == (entry.lower, entry.count)
    assert TopK.from_bytes(sketch.to_bytes()).top(10**6) == entries
    other = TopK(4)
    other.update(["new"] * 5)
    other.merge(sketch)
    assert math.isclose(other.total, total + 5) and other.bounds("new")[1] >= 5


TARGETS = {
    "json": json_cases,
    "text": text_cases,
    "avro": avro_cases,
    "protobuf": protobuf_cases,
    "sketch": sketch_cases,
}


def fuzz(target, seconds, seed=0):
    """Returns the number of cases. Raises at the first that fails, with its input as a note."""
    rounds = TARGETS[target](random.Random(seed))
    cases = next(rounds)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        cases += next(rounds)
    return cases


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.targets:
        print(f"{name}: {fuzz(name, options.seconds, options.seed):,} cases, no failure", flush=True)
