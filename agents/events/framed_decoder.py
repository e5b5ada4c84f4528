"""Records in Schema Registry framing: each is decoded with the schema that its first bytes name."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Protocol

import numpy as np

from ...sketches.column import Bytes, Column, Ints
from ...sketches.compiler import BYTES, INTS, kernel
from ...sketches.memory import address_of, load32, swap_bytes
from .columns import Events
from .fields import gathered
from .json_decoder import JsonDecoder
from .registry import Registry, Schema, needing_extra
from .verdicts import (
    DECODED,
    FRAME_BYTES,
    INVALID_SCHEMA,
    NO_FRAME,
    OTHER_FORMAT,
    UNKNOWN_SCHEMA,
    events_of,
    verdict_of,
    verdict_on_size,
)

_CACHED_SCHEMAS = 1000
_UNKNOWN_FOR_S = 10.0
# Random bytes name a new id each time, nearly always far above those that registries hand out. After so many unknown
# ids, one that high is looked up only if it comes again.
_FLOOD_OF_IDS = 32
_HIGH_ID = 2**22
_REMEMBERED_IDS = 100_000


class ValueDecoder(Protocol):
    def decode(self, values: Column) -> Events: ...


class FramedDecoder:
    """Takes schemas of one kind (AVRO or PROTOBUF), or with None of any."""

    def __init__(
        self, registry: Registry, paths: Sequence[str], kind: str | None, clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._registry, self._paths, self._kind, self._clock_s = registry, paths, kind, clock_s
        self._known = lru_cache(_CACHED_SCHEMAS)(self._look_up)
        self._used: set[int] = set()
        self._unknown: set[int] = set()
        self._passed_over: set[int] = set()
        self._forget_at_s = 0.0
        if kind:
            _decoder_class(kind)  # a missing extra shows at start, and no event waits for the compiler

    def look_up_schemas(self, values: Column) -> bool:
        """Asks the registry about these records' ids for about a second. Returns whether it got through them all."""
        deadline_s = self._clock_s() + 1.0
        ids, verdicts = _schema_ids(values.data, values.offsets)
        distinct, counts = np.unique(ids[verdicts == DECODED], return_counts=True)
        for schema_id, records in zip(distinct.tolist(), counts.tolist(), strict=True):
            if self._clock_s() >= deadline_s:
                return False
            self._decoder(schema_id, records)
        return True

    def decode(self, values: Column) -> Events:
        if self._clock_s() >= self._forget_at_s or len(self._unknown) + len(self._passed_over) > _REMEMBERED_IDS:
            self._unknown, self._passed_over, self._forget_at_s = set(), set(), self._clock_s() + _UNKNOWN_FOR_S
        return decode_by_kind(values, *_schema_ids(values.data, values.offsets), self._paths, self._decoder)

    def _decoder(self, schema_id: int, records: int) -> ValueDecoder | int:
        if schema_id in self._unknown:
            return UNKNOWN_SCHEMA
        suspect = schema_id >= _HIGH_ID and records == 1 and len(self._unknown) >= _FLOOD_OF_IDS
        if suspect and schema_id not in self._used and schema_id not in self._passed_over:
            self._passed_over.add(schema_id)
            return UNKNOWN_SCHEMA
        try:
            return self._known(schema_id)
        except _UnknownIdError:
            self._unknown.add(schema_id)
            return UNKNOWN_SCHEMA

    def _look_up(self, schema_id: int) -> ValueDecoder | int:
        schema = self._registry.schema(schema_id)
        if schema is None:
            raise _UnknownIdError
        self._used.add(schema_id)
        if self._kind not in (None, schema.kind):
            return OTHER_FORMAT
        try:
            return _decoder_class(schema.kind)(schema, self._paths)
        except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError):
            return INVALID_SCHEMA


def decode_by_kind(
    values: Column,
    kinds: Ints,
    verdicts: Bytes,
    paths: Sequence[str],
    decoder_for: Callable[[int, int], ValueDecoder | int],
) -> Events:
    """Decodes the records of each kind together. `decoder_for(kind, records)` gives their decoder, or a verdict."""
    rows = np.flatnonzero(verdicts == DECODED)
    rows = rows[np.argsort(kinds[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(kinds[rows], prepend=-1))
    parts = []
    for kind, (start, stop) in zip(kinds[rows[starts]].tolist(), pairwise([*starts.tolist(), len(rows)]), strict=True):
        decoder, group = decoder_for(kind, stop - start), rows[start:stop]
        if isinstance(decoder, int):
            verdicts[group] = decoder
            continue
        if len(group) == len(values):
            return decoder.decode(values)
        events = decoder.decode(values.take(group))
        parts.append((events.fields, group[events.records]))
        for reason, refused in events.undecodable.items():
            verdicts[group[refused]] = verdict_of(reason)
    numbers, count = np.cumsum(verdicts == DECODED) - 1, int(np.count_nonzero(verdicts == DECODED))
    fields = {path: gathered(path, [(part[path], numbers[held]) for part, held in parts], count) for path in paths}
    return events_of(fields, verdicts)


class _UnknownIdError(Exception):
    """Keeps an unknown id out of the cache of schemas."""


def _decoder_class(kind: str) -> Callable[[Schema, Sequence[str]], ValueDecoder]:
    if kind == "AVRO":
        from .avro_decoder import AvroDecoder

        return AvroDecoder
    if kind == "PROTOBUF":
        with needing_extra("protobuf"):
            from .protobuf_decoder import ProtobufDecoder

        return ProtobufDecoder
    return lambda _, paths: JsonDecoder(paths, objects_only=False)  # only keys come here, which are often no object


@kernel(BYTES, INTS)
def _schema_ids(data: Bytes, offsets: Ints) -> tuple[Ints, Bytes]:
    ids = np.zeros(len(offsets) - 1, np.int64)
    verdicts = np.empty(len(ids), np.uint8)
    for row in range(len(ids)):
        size = offsets[row + 1] - offsets[row]
        if size >= FRAME_BYTES and data[offsets[row]] == 0:
            ids[row] = swap_bytes(load32(address_of(data) + offsets[row] + 1)) >> 32
        verdict = verdict_on_size(size)
        verdicts[row] = NO_FRAME if verdict == DECODED and ids[row] <= 0 else verdict
    return ids, verdicts
