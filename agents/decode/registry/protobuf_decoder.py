"""Protobuf records to fields. The protobuf library parses many at once, as the elements of one repeated field."""

import base64
import binascii
from collections.abc import Sequence
from functools import cache
from typing import Any

import confluent_kafka.schema_registry.protobuf  # noqa: F401 - loads the files that schemas import with no reference
import msgspec
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ....sketches.items.msgpack import values_in
from ....sketches.native.column import Bytes, Column, Ints
from ....sketches.native.compiler import BYTES, INTS, inlined, kernel
from ....sketches.native.memory import address_of, move
from ....sketches.native.varints import read_zigzag
from ...failures import FatalError
from ..events import Events
from ..paths import fields_of, wanted_by
from ..reject_reasons import DECODED, FRAME_BYTES, MALFORMED_PROTOBUF, events_of
from .client import Schema
from .framed_decoder import decode_by_kind
from .protobuf_batches import parse_in_runs
from .protobuf_values import plain_values

_ROOT_FILE, _RUN_FILE = "topstream/record.proto", "topstream/run.proto"
_FIRST_FIELD = 0x0A  # field 1, with a length


class ProtobufDecoder:
    """Takes framed records of one schema, each of which says which message of the file it is."""

    def __init__(self, schema: Schema, paths: Sequence[str]) -> None:
        self._paths = paths
        pool = descriptor_pool.DescriptorPool()
        root = _add_file(pool, _ROOT_FILE, {**schema.references, _ROOT_FILE: schema.text})
        # The file and its messages, breadth first, so that the children of each are consecutive.
        tree = [(f".{root.package}".rstrip("."), root.message_type, False)]
        first_children = [1]
        for name, children, _ in tree:
            tree += [(f"{name}.{child.name}", child.nested_type, child.options.map_entry) for child in children]
            first_children.append(len(tree))
        self._first_children = np.array(first_children, np.int64)
        runs = descriptor_pb2.FileDescriptorProto(name=_RUN_FILE, package="topstream.run", dependency=[_ROOT_FILE])
        for number, (name, _, is_map_entry) in enumerate(tree):
            if number and not is_map_entry:
                run = runs.message_type.add(name=f"Run{number}")
                run.field.add(name="records", number=1, label="LABEL_REPEATED", type="TYPE_MESSAGE", type_name=name)
        self._runs = pool.AddSerializedFile(runs.SerializeToString()).message_types_by_name
        self._for_message = cache(self._message_decoder)

    def decode(self, values: Column) -> Events:
        data, offsets, numbers, verdicts = _as_fields(values.data, values.offsets, self._first_children)
        fields = Column(data, offsets)
        return decode_by_kind(fields, numbers, verdicts, self._paths, self._for_message)

    def _message_decoder(self, number: int) -> "_MessageDecoder | int":
        run = self._runs.get(f"Run{number}")
        return _MessageDecoder(run, self._paths) if run else MALFORMED_PROTOBUF


class _MessageDecoder:
    def __init__(self, run: Any, paths: Sequence[str]) -> None:
        self._parse = message_factory.GetMessageClass(run).FromString
        self._descriptor, self._paths, self._wanted = run.fields[0].message_type, paths, wanted_by(paths)

    def decode(self, values: Column) -> Events:
        messages, verdicts = parse_in_runs(self._parse, values)
        try:
            plain = plain_values(messages, self._descriptor, self._wanted)
        except UnicodeDecodeError:  # the library parses a proto2 map whose key is not UTF-8, but can't look into it
            plain = []
            for row, message in zip(np.flatnonzero(verdicts == DECODED), messages, strict=True):
                try:
                    plain += plain_values([message], self._descriptor, self._wanted)
                except UnicodeDecodeError:
                    verdicts[row] = MALFORMED_PROTOBUF
        return events_of(fields_of(values_in(msgspec.msgpack.encode(plain)), self._paths), verdicts)


def _add_file(pool: Any, name: str, texts: dict[str, str]) -> Any:
    """Adds a file after those it imports. For the well-known ones, the library's own copy goes first."""
    try:
        serialized = descriptor_pool.Default().FindFileByName(name).serialized_pb
    except KeyError:
        try:
            serialized = base64.b64decode(texts[name], validate=True)
        except binascii.Error:
            if name != _ROOT_FILE:
                raise
            raise FatalError("the Schema Registry can't serve Protobuf schemas with format=serialized") from None
    try:
        file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
    except DecodeError as error:
        raise ValueError("not a Protobuf schema") from error
    file.name = name
    for dependency in file.dependency:
        try:
            pool.FindFileByName(dependency)
        except KeyError:
            _add_file(pool, dependency, texts)
    pool.Add(file)
    return file


@inlined
def _message_number(at: int, stop: int, first_children: Ints) -> tuple[int, int]:
    """Follows the message indexes. Returns the number in the tree, 0 if there is none, and the address after them."""
    count, at = read_zigzag(at, stop)
    if at == 0 or count < 0:
        return 0, 0
    number = index = 0
    for _ in range(max(count, 1)):  # no indexes stand for the first message
        if count:
            index, at = read_zigzag(at, stop)
        if at == 0 or not 0 <= index < first_children[number + 1] - first_children[number]:
            return 0, 0
        number = first_children[number] + index
    return number, at


@kernel(BYTES, INTS, INTS)
def _as_fields(data: Bytes, offsets: Ints, first_children: Ints) -> tuple[Bytes, Ints, Ints, Bytes]:
    """Each record with a field's tag and length in place of its framing, which is never shorter."""
    numbers = np.empty(len(offsets) - 1, np.int64)
    verdicts = np.empty(len(numbers), np.uint8)
    fields = np.empty(offsets[-1] - offsets[0], np.uint8)
    field_offsets = np.empty(len(offsets), np.int64)
    field_offsets[0] = used = 0
    for row in range(len(numbers)):
        stop = address_of(data) + offsets[row + 1]
        numbers[row], at = _message_number(address_of(data) + offsets[row] + FRAME_BYTES, stop, first_children)
        verdicts[row] = DECODED if at else MALFORMED_PROTOBUF
        if at:
            fields[used], used, size = _FIRST_FIELD, used + 1, stop - at
            while size >= 0x80:
                fields[used], used, size = size & 0x7F | 0x80, used + 1, size >> 7
            fields[used] = size
            move(address_of(fields) + used + 1, at, stop - at)
            used += 1 + stop - at
        field_offsets[row + 1] = used
    return fields, field_offsets, numbers, verdicts
