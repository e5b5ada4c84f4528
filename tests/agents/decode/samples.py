"""Schemas and records that the decoders' tests and the fuzzer share, each with its oracle."""

import base64
import io
import json
from decimal import Decimal

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from tests.agents.decode.oracles import REJECT, expected_fields
from tests.support.registry import avro_bytes
from topstream.agents.decode.registry.avro_decoder import AvroDecoder
from topstream.agents.decode.registry.client import Schema
from topstream.agents.decode.registry.protobuf_decoder import ProtobufDecoder


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def array(items):
    return {"type": "array", "items": items}


def avro_decoder(schema, paths):
    return AvroDecoder(Schema("AVRO", json.dumps(schema), {}), paths)


def expected_avro(schema, framed, paths):
    payload = io.BytesIO(framed[5:])
    value = fastavro.schemaless_reader(payload, schema, handle_unicode_errors="backslashreplace")
    return REJECT if payload.read() else expected_fields(_decimals_as_text(value), paths)


def is_canonical_avro(schema, payload):
    try:
        return avro_bytes(schema, fastavro.schemaless_reader(io.BytesIO(payload), schema)) == payload
    except Exception:  # it has no error of its own for bad data
        return False


def _decimals_as_text(value):
    if isinstance(value, dict):
        return {key: _decimals_as_text(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_decimals_as_text(inner) for inner in value]
    return format(value, "f") if isinstance(value, Decimal) else value


PROTO_FILE = text_format.Parse(
    """
    name: "shop.proto" package: "shop" syntax: "proto3"
    dependency: ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto", "google/protobuf/struct.proto",
                 "confluent/type/decimal.proto"]
    enum_type { name: "State" value { name: "NEW" number: 0 } value { name: "PAID" number: 1 } }
    message_type {
      name: "Order"
      field { name: "name" number: 1 type: TYPE_STRING }
      field { name: "count" number: 2 type: TYPE_SINT64 }
      field { name: "state" number: 3 type: TYPE_ENUM type_name: ".shop.State" }
      field { name: "tags" number: 4 label: LABEL_REPEATED type: TYPE_STRING }
      field { name: "lines" number: 5 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".shop.Order.Line" }
      field { name: "at" number: 6 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
      field { name: "note" number: 7 type: TYPE_MESSAGE type_name: ".google.protobuf.StringValue" }
      field { name: "by" number: 8 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".shop.Order.ByEntry" }
      field { name: "parent" number: 9 type: TYPE_MESSAGE type_name: ".shop.Order" }
      field { name: "rate" number: 10 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true }
      field { name: "blob" number: 11 type: TYPE_BYTES }
      field { name: "extra" number: 12 type: TYPE_MESSAGE type_name: ".google.protobuf.Struct" }
      field { name: "price" number: 13 type: TYPE_MESSAGE type_name: ".confluent.type.Decimal" }
      field { name: "states" number: 14 label: LABEL_REPEATED type: TYPE_ENUM type_name: ".shop.State" }
      oneof_decl { name: "_rate" }
      nested_type {
        name: "Line" field { name: "name" number: 1 type: TYPE_STRING } field { name: "id" number: 2 type: TYPE_UINT64 }
      }
      nested_type {
        name: "ByEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING }
        field { name: "value" number: 2 type: TYPE_MESSAGE type_name: ".shop.Order.Line" }
      }
    }
    message_type { name: "Refund" field { name: "name" number: 7 type: TYPE_STRING } }
    """,
    descriptor_pb2.FileDescriptorProto(),
)
ORDER_PATHS = ["name", "count", "state", "tags", "tags[]", "lines[].name", "lines[].id", "at", "note", "by.a.name"]
ORDER_PATHS += ["parent.parent.count", "rate", "blob", "states[]", "absent"]


def message_classes(*files):
    """By full name, from a pool of their own."""
    pool, added = descriptor_pool.DescriptorPool(), {file.name for file in files}

    def add_known(name):
        known = descriptor_pool.Default().FindFileByName(name)
        for dependency in known.dependencies:
            add_known(dependency.name)
        pool.AddSerializedFile(known.serialized_pb)

    for file in files:
        for name in set(file.dependency) - added:
            add_known(name)
        pool.Add(file)
    return message_factory.GetMessageClassesForFiles(sorted(added), pool)


_CLASSES = message_classes(PROTO_FILE)
Order, Refund = _CLASSES["shop.Order"], _CLASSES["shop.Refund"]


def protobuf_decoder(paths, file=PROTO_FILE):
    return ProtobufDecoder(Schema("PROTOBUF", base64.b64encode(file.SerializeToString()).decode(), {}), paths)


def expected_order(payload):
    try:
        return expected_fields(_plain_order(Order.FromString(payload)), ORDER_PATHS)
    except DecodeError:
        return REJECT


def _plain_order(order):
    names = {0: "NEW", 1: "PAID"}
    return {
        "name": order.name,
        "count": order.count,
        "state": names.get(order.state, order.state),
        "states": [names.get(state, state) for state in order.states],
        "tags": list(order.tags),
        "lines": [{"name": line.name, "id": line.id} for line in order.lines],
        "at": (order.at.seconds * 10**9 + order.at.nanos) // 10**6 if order.HasField("at") else None,
        "note": order.note.value if order.HasField("note") else None,
        "by": {key: {"name": line.name} for key, line in order.by.items()},
        "parent": _plain_order(order.parent) if order.HasField("parent") else None,
        "rate": order.rate if order.HasField("rate") else None,
        "blob": order.blob,
    }
