"""This is the decoder for Avro. It compiles a schema and the wanted paths into a program for `avro_kernel.py`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from ....sketches.items.msgpack import ARRAY, MAP
from ....sketches.native.column import Column
from ..events import Events
from ..paths import Wanted, below_any_key, branches, fields_of, wanted_by
from ..reject_reasons import events_of
from . import avro_kernel as op
from .client import Schema

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_MAX_PROGRAM_WORDS = 2**21  # a large enum that many fields use would grow as the square of the schema's size
_VARIABLE_SCALE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
# These would be misread as numbers: days as seconds, and a local time as UTC. They become ISO text.
_UNITS = ("", "D", "ms", "us", "ns")  # by extension code
_UNIT_OF = {
    "date": "D",
    "io.debezium.time.Date": "D",
    "local-timestamp-millis": "ms",
    "local-timestamp-micros": "us",
    "local-timestamp-nanos": "ns",
}


class AvroDecoder:
    """An Avro decoder reads the framed records that were written with one schema."""

    def __init__(self, schema: Schema, paths: Sequence[str]) -> None:
        self._paths = paths
        self._program = np.array(_Program(schema, wanted_by(paths)).words, np.int64)

    def decode(self, values: Column) -> Events:
        packed, offsets, reasons = op.project(self._program, values.data, values.offsets)
        return events_of(fields_of(Column(packed, offsets), self._paths, _iso_text), reasons)


@lru_cache(maxsize=4096)
def _iso_text(code: int, number: bytes) -> str:
    """Spells out a date or a local time, which the kernel wrote as an extension whose code gives the unit."""
    unit: Any = _UNITS[code]
    return str(np.datetime64(int.from_bytes(number, signed=True), unit))


class _Program:
    """This builds the words of a program. Its first node is the root, and each method returns a node's offset."""

    def __init__(self, schema: Schema, wanted: Wanted) -> None:
        self.words: list[int] = []
        self._named: dict[str, Any] = {}  # records, enums and fixed types, by full name
        self._record_nodes: dict[str, dict[Wanted | None, int]] = {}  # by full name, then by what is wanted
        for text in schema.references.values():
            self._resolved(msgspec.json.decode(text), "")
        self._node(self._resolved(msgspec.json.decode(schema.text), ""), wanted)

    def _resolved(self, schema: Any, namespace: str) -> dict[str, Any]:
        """The schema as a dict, with full names. Takes note of the named types in it."""
        if isinstance(schema, list):
            return {"type": "union", "branches": [self._resolved(branch, namespace) for branch in schema]}
        schema = {"type": schema} if isinstance(schema, str) else schema
        kind = schema["type"]
        if not isinstance(kind, str):
            return self._resolved(kind, namespace)
        if kind in ("record", "error", "enum", "fixed"):
            name = _full_name(schema["name"], schema.get("namespace", namespace))
            schema = self._named[name] = schema | {"name": name}
            for field in schema.get("fields", ()):
                field["type"] = self._resolved(field["type"], name.rpartition(".")[0])
        elif kind in ("array", "map"):
            schema["element"] = self._resolved(schema["items" if kind == "array" else "values"], namespace)
        elif kind not in _PRIMITIVES:
            return {"type": "named", "names": (_full_name(kind, namespace), kind)}
        return schema

    def _node(self, schema: dict[str, Any], wanted: Wanted | None) -> int:
        """Adds the node for a type. `wanted` is None for a value that is only checked and skipped."""
        writes = wanted is not None
        match schema["type"]:
            case "named":
                inner, outer = schema["names"]
                return self._node(self._named[inner if inner in self._named else outer], wanted)
            case "null":
                return self._constant(msgspec.msgpack.encode(None), writes)
            case "boolean":
                return self._add(op.BOOLEAN, writes)
            case "int" | "long":
                unit = _UNIT_OF.get(str(schema.get("logicalType", schema.get("connect.name"))), "")
                return self._add(op.LONG, writes, _UNITS.index(unit))
            case "float" | "double":
                return self._add(op.FLOAT, writes, 4 if schema["type"] == "float" else 8)
            case "string" | "bytes" | "fixed":
                size = int(schema["size"]) if schema["type"] == "fixed" else op.SIZED
                if schema["type"] == "fixed" and size < 0:
                    raise ValueError("a fixed type has a negative size")
                if schema.get("logicalType") == "decimal" and schema["type"] != "string":
                    return self._add(op.DECIMAL, writes, size, int(schema.get("scale", 0)))
                return self._add(op.TEXT, writes, size)
            case "enum":
                node = self._add(op.CHOICE, writes, len(schema["symbols"]), tail=len(schema["symbols"]))
                symbols = [msgspec.msgpack.encode(str(symbol)) for symbol in schema["symbols"]]
                return self._fill(node, [self._constant(symbol, writes) for symbol in symbols])
            case "union":
                node = self._add(op.CHOICE, writes, len(schema["branches"]), tail=len(schema["branches"]))
                return self._fill(node, [self._node(branch, wanted) for branch in schema["branches"]])
            case "array":
                node = self._add(op.BLOCKS, writes, 0, ARRAY)
                return self._fill(node, [self._node(schema["element"], wanted)], op.FIRST)
            case "map":
                node = self._add(op.BLOCKS, writes, 0, MAP)
                entry = self._add(op.SEQUENCE, writes, 2, tail=2)
                value = self._node(schema["element"], None if wanted is None else below_any_key(wanted))
                self._fill(entry, [self._add(op.TEXT, writes, op.SIZED), value])
                return self._fill(node, [entry], op.FIRST)
            case _ if schema["name"] == _VARIABLE_SCALE_DECIMAL:
                return self._add(op.DECIMAL, writes, op.SIZED, op.SCALED)
            case _:
                return self._record(schema, wanted)

    def _record(self, schema: dict[str, Any], wanted: Wanted | None) -> int:
        """Adds a sequence: the head of a map, then each field, with its name before it if it is wanted."""
        nodes = self._record_nodes.setdefault(schema["name"], {})
        if wanted in nodes:  # a record may hold itself
            return nodes[wanted]
        fields, below = schema["fields"], branches(wanted or frozenset())
        written = sum(field["name"] in below for field in fields)
        count = len(fields) + written + (wanted is not None)
        node = nodes[wanted] = self._add(op.SEQUENCE, True, count, len(fields), tail=count)
        parts = [] if wanted is None else [self._constant(bytes([MAP]) + written.to_bytes(4), True)]
        for field in fields:
            if field["name"] in below:
                parts.append(self._constant(msgspec.msgpack.encode(field["name"]), True))
            parts.append(self._node(field["type"], below.get(field["name"])))
        return self._fill(node, parts)

    def _constant(self, packed: bytes, writes: bool) -> int:
        words = np.frombuffer(packed + bytes(-len(packed) % 8), np.int64).tolist()
        return self._fill(self._add(op.CONSTANT, writes, len(packed), tail=len(words)), words)

    def _add(self, operation: int, writes: bool, first: int = 0, second: int = 0, tail: int = 0) -> int:
        if len(self.words) + tail > _MAX_PROGRAM_WORDS:
            raise ValueError("the schema is too large")
        node = 8 * len(self.words)
        self.words += [operation, writes, first, second, *[0] * tail]
        return node

    def _fill(self, node: int, words: list[int], offset: int = op.TAIL) -> int:
        start = (node + offset) // 8
        self.words[start : start + len(words)] = words
        return node


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name
