import logging
import random
import sys
from decimal import Decimal

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format

from tests.agents.decode.oracles import MAPPING, outcomes
from tests.agents.decode.samples import PROTO_FILE, Order, array, message_classes, record
from tests.support.registry import Registry, frame, frame_avro, frame_protobuf
from topstream.agents.decode.decoder import Decoder
from topstream.agents.failures import FatalError, UnavailableError
from topstream.agents.wire.blocks import Block, NullableColumn, Partition
from topstream.agents.wire.bundles import Bundle
from topstream.config.settings import Source
from topstream.sketches.native.column import Column

SCHEMA = record("Event", a="string")
UNKNOWN = "the registry does not know the record's schema id"


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


def nullable(rows):
    return NullableColumn(Column.of([row or b"" for row in rows]), np.array([row is None for row in rows], bool))


def decoder_for(format, paths, url=None, **properties):
    return Decoder(
        Source.model_validate({"topics": ["t"], "format": format}), paths, url and {"url": url, **properties}
    )


def decoded(decoder, values, keys=None, headers=None, first=0, end=0):
    offsets = np.arange(len(values))
    headers = {name: nullable(rows) for name, rows in (headers or {}).items()}
    position = (first + offsets, first + len(values), end)
    block = Block(Partition("t", 0), nullable(values), offsets * 10, *position, 0, keys and nullable(keys), headers)
    events = decoder.decode(Bundle([block]))
    assert events.timestamps_ms.tolist() == (events.records * 10).tolist()
    return outcomes(events, len(values))


def event(schema_id, text="x"):
    return frame_avro(schema_id, SCHEMA, {"a": text})


def test_a_tombstone_is_neither_event_nor_reject(registry):
    assert decoded(decoder_for("json", ["a"]), [None, b"", b'{"a":1}']) == [None, "the record is empty", {"a": 1}]
    for format in ("json", "avro", "protobuf"):
        decoder = decoder_for(format, ["a[]", "$key.id", "$headers.h"], registry.url)
        assert decoded(decoder, [None]) == [None]
        assert decoded(decoder, []) == []


def test_text():
    decoder = Decoder(Source.model_validate({"topics": ["t"], "pattern": r"(\w+) (?P<a>\w+)"}), ["a", "$key"], None)
    assert decoded(decoder, [b"x y", None], [b"k", b"gone"]) == [{"a": "y", "$key": "k"}, None]


def test_keys_and_headers():
    decoder = decoder_for("json", ["$key", "$key.id", "$key.t[]", "$headers.a.b", "id"])
    assert (decoder.needs_keys, decoder.header_names) == (True, ("a.b",))
    assert (decoder_for("json", ["a"]).needs_keys, decoder_for("json", ["a"]).header_names) == (False, ())
    keys = [b"\xff", b"lost", None, b'{"id":7,"t":[1]}', b""]
    assert decoded(
        decoder, [b"{}", b"[]", b"{}", b'{"id":1}', b"{}"], keys, {"a.b": [None, b"x", b"\xe9", b"", None]}
    ) == [
        {"$key": "\\xff", "$key.id": None, "$key.t[]": [], "$headers.a.b": None, "id": None},
        "the record is not a JSON object",
        {"$key": None, "$key.id": None, "$key.t[]": [], "$headers.a.b": "\\xe9", "id": None},
        {"$key": '{"id":7,"t":[1]}', "$key.id": 7, "$key.t[]": [1], "$headers.a.b": "", "id": 1},
        {"$key": "", "$key.id": None, "$key.t[]": [], "$headers.a.b": None, "id": None},
    ]


def test_framed_keys_are_decoded_whatever_the_format_of_the_values(registry):
    json_id = registry.register({}, "JSON")
    keys = [
        frame_avro(registry.register('"long"'), "long", 7),
        b"plain",
        frame_avro(registry.register(record("Key", name="string")), record("Key", name="string"), {"name": "avro"}),
        frame_protobuf(registry.register(PROTO_FILE, "PROTOBUF"), Order(name="protobuf")),
        frame(json_id, b'"scalar"'),
        frame(json_id, b'{"name":"json"}'),
        frame(99, b"?"),
    ]
    found = decoded(decoder_for("json", ["$key", "$key.name"], registry.url), [b"{}"] * len(keys), keys)
    assert [fields["$key"] for fields in found] == [7, "plain", MAPPING, MAPPING, "scalar", MAPPING, "\0\0\0\0c?"]
    assert [fields["$key.name"] for fields in found] == [None, None, "avro", "protobuf", None, "json", None]


def test_schemas_that_gain_and_lose_fields_share_a_block_and_are_fetched_once(registry):
    newer = record("Event", tags=array("int"), b="long")
    old, new = registry.register(SCHEMA), registry.register(newer)
    records = [frame_avro(new, newer, {"tags": [1, 2], "b": 3}), event(old), event(old)[:-1], b"{}", event(77)]
    records += [event(registry.register(PROTO_FILE, "PROTOBUF")), event(registry.register({"type": "Missing"}))]
    decoder = decoder_for("avro", ["a", "b", "tags[]"], registry.url)
    expected = [
        {"a": None, "b": 3, "tags[]": [1, 2]},
        {"a": "x", "b": None, "tags[]": []},
        "the record is malformed Avro",
        "the record has no Schema Registry framing",
        UNKNOWN,
        "the record's schema is of another format",
        "the record's schema is invalid",
    ]
    assert decoded(decoder, records * 3, end=100) == expected * 3
    registry.stop()
    assert decoded(decoder, records[::-1], first=50, end=100) == expected[::-1]


def test_debezium_envelopes(registry):
    row = record(
        "shop.Value", sku="string", price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    )
    envelope = record("shop.Envelope", before=["null", row], after=["null", "Value"], op="string")
    schema_id, value = registry.register(envelope), {"sku": "x", "price": Decimal("9.90")}
    changes = [(None, value, "c"), (value, value, "u"), (value, None, "d")]
    records = [frame_avro(schema_id, envelope, {"before": b, "after": a, "op": op}) for b, a, op in changes]
    assert decoded(decoder_for("avro", ["op", "after.price"], registry.url), [*records, None]) == [
        {"op": "c", "after.price": "9.90"},
        {"op": "u", "after.price": "9.90"},
        {"op": "d", "after.price": None},
        None,
    ]


def test_avro_references(registry):
    inner = registry.register(record("x.Inner", a="string"))
    middle = registry.register(record("x.Middle", inner="Inner"), references={"x.Inner": inner})
    outer = registry.register(record("Outer", middle="x.Middle"), references={"x.Middle": middle})
    orphan = registry.register(record("Outer", middle="x.Middle"), references={"x.Middle": 99})
    decoder = decoder_for("avro", ["middle.inner.a"], registry.url)
    assert decoded(decoder, [event(outer), event(orphan)]) == [{"middle.inner.a": "x"}, UNKNOWN]


def test_protobuf_references(registry):
    text = """name: "outer.proto" syntax: "proto3" dependency: "shop.proto"
        message_type { name: "Outer" field { name: "order" number: 1 type: TYPE_MESSAGE type_name: ".shop.Order" } }"""
    file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
    message = message_classes(PROTO_FILE, file)["Outer"](order={"state": 1})
    whole = registry.register(file, "PROTOBUF", {"shop.proto": registry.register(PROTO_FILE, "PROTOBUF")})
    records = [frame_protobuf(whole, message), frame_protobuf(registry.register(file, "PROTOBUF"), message)]
    decoder = decoder_for("protobuf", ["order.state"], registry.url)
    assert decoded(decoder, records) == [{"order.state": "PAID"}, "the record's schema is invalid"]


def test_a_registry_without_serialized_protobuf_schemas_is_fatal(registry):
    registry.serves_serialized = False
    with pytest.raises(FatalError, match="format=serialized"):
        decoded(decoder_for("protobuf", [], registry.url), [frame(registry.register(PROTO_FILE, "PROTOBUF"), b"\0")])


@pytest.mark.parametrize("outage", ["down", "stalled", 200, 404, 429, 500, 503])
def test_an_outage_rejects_nothing(registry, outage):
    decoder, records = decoder_for("avro", ["a"], registry.url, timeout="0.3"), [event(registry.register(SCHEMA))]
    if outage == "down":
        registry.stop()
    registry.stalled, registry.status = outage == "stalled", outage if isinstance(outage, int) else None
    with pytest.raises(UnavailableError, match="Schema Registry"):
        decoded(decoder, records)
    assert len(registry.requests) <= 1
    registry.stop()
    registry.stalled, registry.status = False, None
    registry.start()
    assert decoded(decoder, records) == [{"a": "x"}]


def test_credentials_are_used_and_never_shown(caplog):
    caplog.set_level(logging.DEBUG)
    with Registry(user_info="me:secret@1") as registry:
        records = [event(registry.register(SCHEMA))]
        assert decoded(decoder_for("avro", ["a"], registry.url.replace("//", "//me:secret%401@")), records) == [
            {"a": "x"}
        ]
        with pytest.raises(FatalError, match="refused our credentials") as refused:
            decoded(decoder_for("avro", ["a"], registry.url, **{"basic.auth.user.info": "me:secret2"}), records)
        with pytest.raises(FatalError, match="must start with http") as invalid:
            decoder_for("avro", ["a"], registry.url.replace("http://", "me:secret@"))
    shown = f"{caplog.text} {refused.value} {invalid.value}"
    assert registry.url in shown and "secret" not in shown and "Basic" not in shown
    assert refused.value.__suppress_context__ and invalid.value.__suppress_context__


@pytest.mark.parametrize(("status", "failure"), [(401, FatalError), (503, UnavailableError)])
def test_a_token_issuer_that_refuses_us_or_is_down(registry, status, failure):
    oauth = {"credentials.source": "OAUTHBEARER", "issuer.endpoint.url": f"{registry.url}/token", "scope": "s"}
    oauth |= {"client.id": "me", "client.secret": "secret", "logical.cluster": "c", "identity.pool.id": "p"}
    decoder = decoder_for("avro", ["a"], registry.url, **{f"bearer.auth.{key}": oauth[key] for key in oauth})
    registry.status = status
    with pytest.raises(failure) as raised:
        decoded(decoder, [event(1)])
    assert "secret" not in str(raised.value)


def test_random_ids_do_not_flood_the_registry(registry):
    generator, decoder = random.Random(1), decoder_for("avro", ["a"], registry.url)
    for _ in range(5):
        garbage = [event(generator.randrange(2**31)) for _ in range(1000)]
        assert decoded(decoder, [*garbage, event(registry.register(SCHEMA))]) == [UNKNOWN] * 1000 + [{"a": "x"}]
    assert len(registry.requests) < 100


def test_a_registry_with_high_ids_is_read_through_a_flood():
    with Registry(first_id=2**31 - 9) as registry:
        decoder, garbage = decoder_for("avro", ["a"], registry.url), [event(2**30 + n) for n in range(50)]
        assert decoded(decoder, garbage + [event(registry.register(SCHEMA))] * 2)[50:] == [{"a": "x"}] * 2
        assert decoded(decoder, [event(2**31 - 9)]) == [{"a": "x"}]


@pytest.mark.parametrize(
    ("format", "module"), [("avro", "confluent_kafka.schema_registry"), ("protobuf", "google.protobuf.message")]
)
def test_a_missing_extra_names_the_command(registry, monkeypatch, format, module):
    monkeypatch.delitem(sys.modules, "topstream.agents.decode.registry.protobuf_decoder")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FatalError, match=rf'pip install "\.\[{format}\]"'):
        decoder_for(format, ["a"], registry.url)
