"""This is the decoder for Protobuf records.

A call into the protobuf library costs more than parsing a small message. So we rewrite each record as one element of
a repeated field, and parse many as one message, a *bundle*. Elements carry their length: none can reach into the next.
"""

import base64
import binascii
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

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
from .by_type import decode_by_type
from .client import Schema
from .protobuf_values import plain_values

_ROOT_FILE, _BUNDLE_FILE = "topstream/record.proto", "topstream/bundle.proto"
_FIRST_FIELD = 0x0A  # the tag of field 1, with a length
_BUNDLE_RECORDS = 128  # enough to hide the cost of a call, and few enough that a bad record repeats little work


class _TreeNode(NamedTuple):
    """A node is a schema's file or one of its message types, which may declare further types inside."""

    full_name: str
    children: Sequence[Any]
    is_message: bool  # else it is the file, or the entry of a map


class ProtobufDecoder:
    """A Protobuf decoder reads the framed records of one schema. Each says which of the schema's messages it is."""

    def __init__(self, schema: Schema, paths: Sequence[str]) -> None:
        self._paths = paths
        pool = descriptor_pool.DescriptorPool()
        root = _add_file(pool, _ROOT_FILE, {**schema.references, _ROOT_FILE: schema.text})
        # Nodes are numbered breadth first, so that the children of each are consecutive.
        tree, first_children = [_TreeNode(f".{root.package}".rstrip("."), root.message_type, False)], [1]
        file = descriptor_pb2.FileDescriptorProto(name=_BUNDLE_FILE, package="topstream.ours", dependency=[_ROOT_FILE])
        for number, (name, children, is_message) in enumerate(tree):
            tree += [_TreeNode(f"{name}.{it.name}", it.nested_type, not it.options.map_entry) for it in children]
            first_children.append(len(tree))
            if is_message:
                bundle = file.message_type.add(name=f"Bundle{number}")
                bundle.field.add(name="records", number=1, label="LABEL_REPEATED", type="TYPE_MESSAGE", type_name=name)
        self._first_children = np.array(first_children, np.int64)
        self._bundles = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
        self._for_message = cache(self._message_decoder)

    def decode(self, values: Column) -> Events:
        data, offsets, numbers, reasons = _as_elements(values.data, values.offsets, self._first_children)
        return decode_by_type(Column(data, offsets), numbers, reasons, self._paths, self._for_message)

    def _message_decoder(self, number: int) -> "_MessageDecoder | int":
        bundle = self._bundles.get(f"Bundle{number}")
        return _MessageDecoder(bundle, self._paths) if bundle else MALFORMED_PROTOBUF


class _MessageDecoder:
    """This reads the records of one message type, once `_as_elements` has rewritten them."""

    def __init__(self, bundle: Any, paths: Sequence[str]) -> None:
        self._parse: Any = message_factory.GetMessageClass(bundle).FromString
        self._descriptor, self._paths, self._wanted = bundle.fields[0].message_type, paths, wanted_by(paths)

    def decode(self, values: Column) -> Events:
        def parse(start: int, stop: int) -> list[Any]:
            parsed = self._parse(values.data.data[values.offsets[start] : values.offsets[stop]]).records[:]
            if len(parsed) != stop - start:
                raise DecodeError
            return parsed

        def convert(start: int, stop: int) -> list[Any]:
            return plain_values(messages[start:stop], self._descriptor, self._wanted)

        reasons = np.full(len(values), DECODED, np.uint8)
        messages = _many_at_once(parse, _BUNDLE_RECORDS, reasons)
        plain = _many_at_once(convert, len(messages) or 1, reasons)  # fails for a proto2 map key that is not UTF-8
        return events_of(fields_of(values_in(msgspec.msgpack.encode(plain)), self._paths), reasons)


def _many_at_once(work: Callable[[int, int], list[Any]], most: int, reasons: Bytes) -> list[Any]:
    """Joins the results of `work(start, stop)` over ranges of the records that have no reject reason yet.

    A range that fails is done again one record at a time, so that only the bad ones are rejected.
    """
    records, results = np.flatnonzero(reasons == DECODED), []
    for start in range(0, len(records), most):
        stop = min(start + most, len(records))
        try:
            results += work(start, stop)
        except (DecodeError, UnicodeDecodeError):
            for at in range(start, stop):
                try:
                    results += work(at, at + 1)
                except (DecodeError, UnicodeDecodeError):
                    reasons[records[at]] = MALFORMED_PROTOBUF
    return results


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
    file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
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
def _as_elements(data: Bytes, offsets: Ints, first_children: Ints) -> tuple[Bytes, Ints, Ints, Bytes]:
    """Replaces each record's framing, which is never shorter, with the tag and the length of a bundle's element.

    Returns that column, the number of each record's message type, and each record's reject reason.
    """
    numbers = np.empty(len(offsets) - 1, np.int64)
    reasons = np.empty(len(numbers), np.uint8)
    elements = np.empty(offsets[-1] - offsets[0], np.uint8)
    ends = np.empty(len(offsets), np.int64)
    ends[0] = used = 0
    for row in range(len(numbers)):
        stop = address_of(data) + offsets[row + 1]
        numbers[row], at = _message_number(address_of(data) + offsets[row] + FRAME_BYTES, stop, first_children)
        reasons[row] = DECODED if at else MALFORMED_PROTOBUF
        if at:
            elements[used], used, size = _FIRST_FIELD, used + 1, stop - at
            while size >= 0x80:
                elements[used], used, size = size & 0x7F | 0x80, used + 1, size >> 7
            elements[used] = size
            move(address_of(elements) + used + 1, at, stop - at)
            used += 1 + stop - at
        ends[row + 1] = used
    return elements, ends, numbers, reasons
