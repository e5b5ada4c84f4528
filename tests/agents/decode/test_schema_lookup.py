"""What garbage ids, bad schemas and a registry in trouble may cost."""

import random
import sys

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format

from tests.agents.decode.oracles import outcomes
from tests.agents.decode.samples import PROTO_FILE, Order, record
from tests.agents.decode.test_decoder import SCHEMA, UNKNOWN, decoded, decoder_for, event, nullable
from tests.support.registry import Registry, frame, frame_protobuf
from topstream.agents.decode.registry import client
from topstream.agents.decode.registry.framed_decoder import FramedDecoder
from topstream.agents.failures import FatalError, UnavailableError
from topstream.agents.wire.blocks import Block, Partition
from topstream.agents.wire.bundles import Bundle

GOOD, INVALID = {"a": "x"}, "the record's schema is invalid"


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


def block_of(values, first=0, end=None, keys=None):
    offsets, stop = np.arange(first, first + len(values)), first + len(values)
    keys = keys and nullable(keys)
    return Bundle([Block(Partition("t", 0), nullable(values), offsets, offsets, stop, end or stop, 0, keys)])


def read(decoder, block):
    return outcomes(decoder.decode(block), len(block.timestamps_ms))


class Clocked:
    """A decoder of Avro values whose clock the test sets."""

    def __init__(self, registry):
        self.now_s = 1000.0
        source = client.Registry({"url": registry.url}, clock_s=lambda: self.now_s)
        self.framed = FramedDecoder(source, ["a"], "AVRO", lambda: self.now_s)

    def decode(self, block):
        assert self.framed.look_up_schemas(block, block.values.column, self.now_s + 1)
        return self.framed.decode(block.values.column)


@pytest.mark.parametrize("first_id", [1, 12_345, 2**31 - 9])
def test_twenty_thousand_ids_cost_a_few_requests_and_no_good_record(first_id):
    with Registry(first_id=first_id) as registry:
        good = [registry.register(SCHEMA) for _ in range(3)]
        ids = sorted({*range(1, 20_001), *good})
        found = decoded(decoder_for("avro", ["a"], registry.url), [event(each) for each in ids])
    assert found == [GOOD if each in good else UNKNOWN for each in ids]
    assert len(registry.requests) <= 5


def test_an_outage_that_ends_after_the_list_was_asked_for_costs_no_request_for_each_id(registry, monkeypatch):
    answer = registry.answer

    def down_until_an_id_is_asked_for(target, authorization):
        registry.status = None if "/ids/" in target else registry.status
        return answer(target, authorization)

    monkeypatch.setattr(registry, "answer", down_until_an_id_is_asked_for)
    good, registry.status = registry.register(SCHEMA), 503
    values = [event(each) for each in [good, *range(100, 200)]]
    assert decoded(decoder_for("avro", ["a"], registry.url), values) == [GOOD] + [UNKNOWN] * 100
    assert len(registry.requests) <= 5


def test_a_new_schema_is_found_among_fresh_garbage_that_named_its_id_before(registry):
    generator, decoder = random.Random(1), decoder_for("avro", ["a"], registry.url)
    for number, size in enumerate([1000, 1, 1000, 0, 1000]):
        new = registry.register(SCHEMA)
        garbage = [event(new + 1), *(event(generator.randrange(100, 2**31)) for _ in range(size))]
        registry.requests.clear()
        assert read(decoder, block_of([*garbage, event(new)], number * 2000)) == [UNKNOWN] * len(garbage) + [GOOD]
        assert len(registry.requests) <= 3


@pytest.mark.parametrize("size", [1, 100])
def test_a_backlog_with_fresh_ids_in_every_block_is_asked_about_once(registry, size):
    decoder, good = Clocked(registry), registry.register(SCHEMA)
    for first in range(1000, 100_000, 1000):
        values = [event(good), *(event(first + n) for n in range(size))]
        assert read(decoder, block_of(values, first, end=10**6)) == [GOOD] + [UNKNOWN] * size
    assert len(registry.requests) <= 11


def test_an_unknown_id_in_a_backlog_is_asked_for_again_after_a_while(registry):
    decoder = Clocked(registry)
    assert read(decoder, block_of([event(1)], 0, end=9)) == [UNKNOWN]
    registry.register(SCHEMA)
    assert read(decoder, block_of([event(1)], 1, end=9)) == [UNKNOWN]
    decoder.now_s += 11
    assert read(decoder, block_of([event(1)], 2, end=9)) == [GOOD]
    assert len(registry.requests) == 2


def test_what_was_unknown_in_a_topic_is_asked_for_again_in_its_successor(registry):
    decoder = Clocked(registry)
    assert read(decoder, block_of([event(1)], 5, end=9)) == [UNKNOWN]
    assert read(decoder, block_of([event(registry.register(SCHEMA))], 0)) == [GOOD]


@pytest.mark.parametrize("quirk", ["short pages", "no list", "an incomplete list"])
def test_no_good_record_is_lost_to_the_way_a_registry_lists(registry, quirk):
    decoder, ids = decoder_for("avro", ["a"], registry.url), [registry.register(SCHEMA) for _ in range(45)]
    assert decoded(decoder, [event(1)]) == [GOOD]
    registry.page_limit, registry.serves_list = 20, quirk != "no list"
    registry.unlisted = {1, 45} if quirk == "an incomplete list" else set()
    values = [event(each) for each in [*ids[2::21], *range(100, 120)]]
    assert decoded(decoder, values) == [GOOD] * 3 + [UNKNOWN] * 20
    assert ("/schemas/ids/100" in registry.requests) == (quirk != "short pages")


def test_looking_up_pauses_and_leaves_decoding_no_request_to_make(registry, monkeypatch):
    monkeypatch.setattr("topstream.agents.decode.decoder._LOOK_UP_S", 0)
    parts = {f"Part{n}": registry.register(record(f"Part{n}", a="string")) for n in range(5)}
    values = [event(registry.register(SCHEMA, references=parts)), event(99)]
    decoder = decoder_for("avro", ["a", "$key.a"], registry.url)
    block, calls = block_of(values, keys=[event(98), event(1, "key")]), 1
    while not decoder.look_up_schemas(block):
        assert len(registry.requests) <= calls
        calls += 1
    assert len(registry.requests) == 9
    registry.stop()
    assert read(decoder, block) == [{"a": "x", "$key.a": None}, UNKNOWN]
    assert decoder.look_up_schemas(block_of(values[:1], 2, keys=[event(1)]))


def test_a_block_with_more_schemas_than_are_kept(registry, monkeypatch):
    monkeypatch.setattr("topstream.agents.decode.registry.schema_lookup._CACHED_SCHEMAS", 2)
    values = [event(registry.register(SCHEMA)) for _ in range(5)]
    assert decoded(decoder_for("avro", ["a"], registry.url), values) == [GOOD] * 5
    assert len(registry.requests) == 5


@pytest.mark.parametrize("forbidden", [1, 2])
def test_a_forbidden_id_costs_its_own_records_but_refused_credentials_stop_us(registry, caplog, forbidden):
    decoder, values = decoder_for("avro", ["a"], registry.url), [event(registry.register(SCHEMA)) for _ in range(2)]
    registry.status_by_id[forbidden] = 403
    assert decoded(decoder, values) == [UNKNOWN if each == forbidden else GOOD for each in (1, 2)]
    assert f"HTTP 403 for schema {forbidden} alone" in caplog.text
    registry.status = 403
    for refused in (decoder, decoder_for("avro", ["a"], registry.url)):
        with pytest.raises(FatalError, match="refused our credentials"):
            decoded(refused, values)


@pytest.mark.parametrize("broken", [1, 2])
@pytest.mark.parametrize("status", [422, 500])
def test_an_id_that_keeps_failing_is_given_up_only_while_the_registry_works(registry, status, broken):
    decoder, values = Clocked(registry), [event(registry.register(SCHEMA)) for _ in range(2)]
    block, registry.status_by_id[broken] = block_of(values), status
    for waited_s, registry.status in [(0, None), (29, None), (3600, status), (0, None), (29, None)]:
        decoder.now_s += waited_s
        with pytest.raises(UnavailableError, match=f"HTTP {status}"):
            read(decoder, block)
    decoder.now_s += 1
    expected = [UNKNOWN if each == broken else GOOD for each in (1, 2)]
    assert read(decoder, block) == read(decoder, block_of(values, 2)) == expected
    registry.status_by_id.clear()
    assert read(decoder, block_of(values, 4)) == [GOOD] * 2


def test_cycles_and_floods_of_references(registry, monkeypatch):
    monkeypatch.setattr(client, "_MAX_REFERENCES", 20)
    cycle = registry.register(record("A", a="string"), references={"B": 2})
    registry.register(record("B", b="A"), references={"A": cycle})
    parts = {f"Part{n}": registry.register(record(f"Part{n}", a="int")) for n in range(100)}
    values = [event(cycle), event(registry.register(SCHEMA, references=parts))]
    decoder = decoder_for("avro", ["a"], registry.url)
    assert decoded(decoder, values) == decoded(decoder, values) == [GOOD, INVALID]
    assert len(registry.requests) == 3 + 21


def test_avro_schemas_that_cannot_be_compiled(registry):
    enum = {"type": "enum", "name": "E", "symbols": [f"s{n}" for n in range(2000)]}
    schemas = ["{", "[" * 5000 + "]" * 5000, "7", record("R", a=enum, **{f"f{n}": "E" for n in range(300)})]
    schemas += [record("R", a={"type": "fixed", "name": "F", "size": size}) for size in (-1, -9, 2**70)]
    values = [event(registry.register(schema)) for schema in [*schemas, SCHEMA]]
    assert decoded(decoder_for("avro", ["a"], registry.url), values) == [INVALID] * len(schemas) + [GOOD]


def proto_file(text):
    return text_format.Parse(text, descriptor_pb2.FileDescriptorProto())


def test_protobuf_schemas_that_cannot_be_compiled(registry):
    cycle = registry.register(proto_file('dependency: "a" message_type { name: "A" }'), "PROTOBUF", {"a": 1})
    mixed = registry.register(proto_file('dependency: "a"'), "PROTOBUF", {"a": registry.register(SCHEMA)})
    good = frame_protobuf(registry.register(PROTO_FILE, "PROTOBUF"), Order(name="x"))
    values = [frame(cycle, b"\0"), frame(mixed, b"\0"), good]
    assert decoded(decoder_for("protobuf", ["name"], registry.url), values) == [INVALID, INVALID, {"name": "x"}]


def test_protobuf_fields_that_hide_methods_and_map_keys_that_are_not_utf8(registry):
    file = proto_file("""message_type { name: "M"
        field { name: "a" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
        field { name: "HasField" number: 2 type: TYPE_INT32 label: LABEL_OPTIONAL }
        field { name: "m" number: 3 type: TYPE_MESSAGE type_name: ".M.MEntry" label: LABEL_REPEATED }
        nested_type { name: "MEntry" options { map_entry: true }
            field { name: "key" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
            field { name: "value" number: 2 type: TYPE_INT32 label: LABEL_OPTIONAL } } }""")
    schema_id = registry.register(file, "PROTOBUF")
    values = [frame(schema_id, b"\0\x08\x07\x1a\x05\x0a\x01" + key + b"\x10\x02") for key in (b"k", b"\xff")]
    found = decoded(decoder_for("protobuf", ["a", "m.k"], registry.url), values)
    assert found == [{"a": 7, "m.k": 2}, "the record is malformed Protobuf"]


@pytest.mark.parametrize("lack", ["the extra", "serialized schemas"])
def test_a_key_that_names_a_protobuf_schema_stops_nothing(registry, monkeypatch, caplog, lack):
    if lack == "the extra":
        monkeypatch.delitem(sys.modules, "topstream.agents.decode.registry.protobuf_decoder", raising=False)
        monkeypatch.setitem(sys.modules, "google.protobuf.message", None)
    registry.serves_serialized = False
    key = frame(registry.register(PROTO_FILE, "PROTOBUF"), b"\0")
    assert decoded(decoder_for("json", ["$key"], registry.url), [b"{}"], [key]) == [{"$key": key.decode()}]
    assert "Keys with a PROTOBUF schema count as text" in caplog.text
