"""Records in Schema Registry framing: each is decoded with the schema that its first bytes name."""

import logging
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from ....sketches.native.column import Bytes, Column, Ints
from ....sketches.native.compiler import BYTES, INTS, kernel
from ....sketches.native.memory import address_of, load32, swap_bytes
from ...failures import FatalError
from ...wire.blocks import Block
from ..events import Events
from ..json.decoder import JsonDecoder
from ..paths import gathered
from ..reject_reasons import (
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
from .client import Registry, Schema, needing_extra
from .schema_lookup import SchemaLookup

logger = logging.getLogger(__name__)


class ValueDecoder(Protocol):
    def decode(self, values: Column) -> Events: ...


class FramedDecoder:
    """Takes schemas of one kind (AVRO or PROTOBUF), or with None of any, as keys may have."""

    def __init__(
        self, registry: Registry, paths: Sequence[str], kind: str | None, clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._paths, self._kind = paths, kind
        self._schemas = SchemaLookup(registry, self._compile, clock_s)
        self._column: Column | None = None
        if kind:
            _decoder_class(kind)  # a missing extra shows at start, and no event waits for the compiler

    def look_up_schemas(self, block: Block, column: Column, deadline_s: float) -> bool:
        """Asks the registry about the block's values or keys until the deadline. Returns whether that is done."""
        if column is not self._column:
            ids, verdicts = _schema_ids(column.data, column.offsets)
            ids = ids[verdicts == DECODED]
            changes = ids[1:][ids[1:] != ids[:-1]]  # most blocks have one id throughout
            self._schemas.start(block, {*ids[:1].tolist(), *np.unique(changes).tolist()})
            self._column = column
        return self._schemas.advance(deadline_s)

    def decode(self, values: Column) -> Events:
        """Takes records of the column whose schemas were looked up last, and does no I/O."""
        found, self._column = self._schemas.found, None
        ids, verdicts = _schema_ids(values.data, values.offsets)
        return decode_by_kind(
            values, ids, verdicts, self._paths, lambda schema_id: found.get(schema_id, UNKNOWN_SCHEMA)
        )

    def _compile(self, schema: Schema) -> ValueDecoder | int:
        """The schema's decoder, or the verdict on all its records."""
        if self._kind not in (None, schema.kind):
            return OTHER_FORMAT
        try:
            return _decoder_class(schema.kind)(schema, self._paths) if schema.text else INVALID_SCHEMA
        except FatalError as error:
            if self._kind:  # no record of this source could be read
                raise
            logger.warning("Keys with a %s schema count as text: %s", schema.kind, error)
        except Exception as error:  # others write the schemas, and the libraries raise all sorts for a bad one
            logger.warning("A schema in %s can't be compiled (%s)", schema.kind, type(error).__name__)
        return INVALID_SCHEMA


def decode_by_kind(
    values: Column,
    kinds: Ints,
    verdicts: Bytes,
    paths: Sequence[str],
    decoder_for: Callable[[int], ValueDecoder | int],
) -> Events:
    """Decodes the records of each kind together. `decoder_for(kind)` gives their decoder, or a verdict."""
    rows = np.flatnonzero(verdicts == DECODED)
    rows = rows[np.argsort(kinds[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(kinds[rows], prepend=-1))
    parts = []
    for kind, (start, stop) in zip(kinds[rows[starts]].tolist(), pairwise([*starts.tolist(), len(rows)]), strict=True):
        decoder, group = decoder_for(kind), rows[start:stop]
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
