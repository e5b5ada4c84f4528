"""Avro records to fields: the writer's schema and the wanted paths become a program for the kernel."""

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
    """Takes framed records of one schema."""

    def __init__(self, schema: Schema, paths: Sequence[str]) -> None:
        self._paths = paths
        self._program = np.array(_Program(schema, wanted_by(paths)).words, np.int64)

    def decode(self, values: Column) -> Events:
        packed, offsets, verdicts = op.project(self._program, values.data, values.offsets)
        return events_of(fields_of(Column(packed, offsets), self._paths, _iso_text), verdicts)


@lru_cache(maxsize=4096)
def _iso_text(code: int, number: bytes) -> str:
    unit: Any = _UNITS[code]
    return str(np.datetime64(int.from_bytes(number, signed=True), unit))


class _Program:
    """Its first node is the root. `wanted` is None for a value that is only checked and skipped."""

    def __init__(self, schema: Schema, wanted: Wanted) -> None:
        self.words: list[int] = []
        self._named: dict[str, Any] = {}
        self._nodes: dict[tuple[str, Wanted | None], int] = {}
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
                node = self._add(op.CHOICE, writes, len(schema["symbols"]), more=len(schema["symbols"]))
                symbols = [msgspec.msgpack.encode(str(symbol)) for symbol in schema["symbols"]]
                return self._fill(node, [self._constant(symbol, writes) for symbol in symbols])
            case "union":
                node = self._add(op.CHOICE, writes, len(schema["branches"]), more=len(schema["branches"]))
                return self._fill(node, [self._node(branch, wanted) for branch in schema["branches"]])
            case "array":
                node = self._add(op.BLOCKS, writes, 0, ARRAY)
                return self._fill(node, [self._node(schema["element"], wanted)], first_word=2)
            case "map":
                node = self._add(op.BLOCKS, writes, 0, MAP)
                entry = self._add(op.SEQUENCE, writes, 2, more=2)
                value = self._node(schema["element"], None if wanted is None else below_any_key(wanted))
                self._fill(entry, [self._add(op.TEXT, writes, op.SIZED), value])
                return self._fill(node, [entry], first_word=2)
            case _ if schema["name"] == _VARIABLE_SCALE_DECIMAL:
                return self._add(op.DECIMAL, writes, op.SIZED, op.SCALED)
            case _:
                return self._record(schema, wanted)

    def _record(self, schema: dict[str, Any], wanted: Wanted | None) -> int:
        if (schema["name"], wanted) in self._nodes:  # it may hold itself
            return self._nodes[schema["name"], wanted]
        fields, below = schema["fields"], branches(wanted or frozenset())
        written = sum(field["name"] in below for field in fields)
        count = len(fields) + written + (wanted is not None)
        node = self._nodes[schema["name"], wanted] = self._add(op.SEQUENCE, True, count, len(fields), more=count)
        parts = [] if wanted is None else [self._constant(bytes([MAP]) + written.to_bytes(4), True)]
        for field in fields:
            if field["name"] in below:
                parts.append(self._constant(msgspec.msgpack.encode(field["name"]), True))
            parts.append(self._node(field["type"], below.get(field["name"])))
        return self._fill(node, parts)

    def _constant(self, packed: bytes, writes: bool) -> int:
        words = np.frombuffer(packed + bytes(-len(packed) % 8), np.int64).tolist()
        return self._fill(self._add(op.CONSTANT, writes, len(packed), more=len(words)), words)

    def _add(self, operation: int, writes: bool, first: int = 0, second: int = 0, more: int = 0) -> int:
        if len(self.words) + more > _MAX_PROGRAM_WORDS:
            raise ValueError("the schema is too large")
        node = 8 * len(self.words)
        self.words += [operation, writes, first, second, *[0] * more]
        return node

    def _fill(self, node: int, words: list[int], first_word: int = 4) -> int:
        start = node // 8 + first_word
        self.words[start : start + len(words)] = words
        return node


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name
