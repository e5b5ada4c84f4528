"""Events as record values, a column at a time: per-record serializers would take minutes to fill a topic."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from .events import Events, joined, pc, text

Encoding = Callable[[Events], pa.Array]


def as_json(events: Events) -> pa.Array:
    parts: list[pa.Array | str] = []
    for name, column in events.fields().items():
        parts.append(f'{"," if parts else "{"}"{name}":')
        if column.type == pa.string():
            parts += ['"', column, '"']
        elif name == "tags":
            parts.append(_each_choice(column, lambda tags: json.dumps(tags, separators=(",", ":"))))
        else:
            parts.append(text(column))
    return joined(*parts, "}").cast(pa.binary())


def as_combined(events: Events) -> pa.Array:
    """The access log of Apache and nginx."""
    fields = events.fields()
    seconds = pa.array(events.time_ms // 1_000, pa.timestamp("s")).dictionary_encode()
    time = pc.strftime(seconds.dictionary, "[%d/%b/%Y:%H:%M:%S +0000]").take(seconds.indices)
    request = joined('"', fields["method"], " ", fields["url"], ' HTTP/1.1"')
    rest = '"https://example.com/" "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"'
    parts = fields["client"], "-", fields["tenant"], time, request, text(events.status), text(events.size_bytes), rest
    return joined(*parts, separator=" ").cast(pa.binary())


def as_avro(events: Events) -> pa.Array:
    def string(column: pa.Array) -> pa.Array:
        return _concatenated(_varints(2 * pc.binary_length(column).to_numpy()), column)

    def array(tags: list[str]) -> bytes:
        return bytes([2 * len(tags)]) + b"".join(bytes([2 * len(tag)]) + tag.encode() for tag in tags) + b"\0"

    def value(column: pa.Array) -> pa.Array:
        match _type_name(column):
            case "string":
                return string(column)
            case "int64":
                return _varints(2 * column.to_numpy())
            case "double":
                return column.view(pa.binary(8))
        return _each_choice(column, array)

    return _concatenated(*map(value, events.fields().values()))


def as_protobuf(events: Events) -> pa.Array:
    def field(number: int, column: pa.Array) -> pa.Array:
        match _type_name(column):
            case "string":
                return _concatenated(bytes([number << 3 | 2]), _varints(pc.binary_length(column).to_numpy()), column)
            case "int64":
                return _concatenated(bytes([number << 3]), _varints(column.to_numpy()))
            case "double":
                return _concatenated(bytes([number << 3 | 1]), column.view(pa.binary(8)))
        return _each_choice(column, lambda tags: b"".join(bytes([number << 3 | 2, len(t)]) + t.encode() for t in tags))

    first_message = b"\0"  # Schema Registry's index of the message in its schema
    return _concatenated(first_message, *(field(n, column) for n, column in enumerate(events.fields().values(), 1)))


def framed(encoding: Encoding, schema_id: int, events: Events) -> pa.Array:
    return _concatenated(b"\0" + schema_id.to_bytes(4), encoding(events))


def avro_schema(events: Events) -> str:
    types = {"int64": "long", "repeated string": {"type": "array", "items": "string"}}
    fields = [{"name": name, "type": types.get(kind, kind)} for name, kind in _type_names(events).items()]
    return json.dumps({"type": "record", "name": "Event", "fields": fields})


def protobuf_schema(events: Events) -> FileDescriptorProto:
    file = FileDescriptorProto(name="event.proto", syntax="proto3")
    message = file.message_type.add(name="Event")
    for number, (name, kind) in enumerate(_type_names(events).items(), 1):
        label, _, kind = kind.upper().rpartition(" ")
        message.field.add(name=name, number=number, type=f"TYPE_{kind}", label=f"LABEL_{label or 'OPTIONAL'}")
    return file


def _type_names(events: Events) -> dict[str, str]:
    return {name: _type_name(column) for name, column in events.fields().items()}


def _type_name(column: pa.Array) -> str:
    return "repeated string" if pa.types.is_dictionary(column.type) else str(column.type)


def _each_choice(column: pa.DictionaryArray, encode: Callable[[list[str]], Any]) -> pa.Array:
    return pa.array([encode(tags) for tags in column.dictionary.to_pylist()]).take(column.indices)


def _concatenated(*parts: pa.Array | bytes) -> pa.Array:
    return pc.binary_join_element_wise(*(pc.cast(part, pa.binary()) for part in parts), b"")


def _varints(numbers: Any) -> pa.Array:
    rests = numbers[:, None].astype(np.int64) >> np.arange(0, int(numbers.max()).bit_length() + 1, 7)
    used = rests > 0
    used[:, 0] = True
    data = (rests & 127 | (rests > 127) << 7).astype(np.uint8)[used]
    offsets = np.append(0, used.sum(axis=1).cumsum()).astype(np.int32)
    return pa.Array.from_buffers(pa.binary(), len(numbers), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
