"""This is the decoder for records in Schema Registry framing, whose first bytes give the id of their schema."""

import logging
import time
from collections.abc import Callable, Sequence

import numpy as np

from ....sketches.native.column import Bytes, Column, Ints
from ....sketches.native.compiler import BYTES, INTS, kernel
from ....sketches.native.memory import address_of, load32, swap_bytes
from ...failures import FatalError
from ...wire.bundles import Bundle
from .. import reject_reasons as reject
from ..events import Events, ValueDecoder
from ..json.decoder import JsonDecoder
from ..reject_reasons import DECODED, FRAME_BYTES, INVALID_SCHEMA, UNKNOWN_SCHEMA
from .by_type import decode_by_type
from .client import Registry, Schema, needing_extra
from .schema_lookup import SchemaLookup

logger = logging.getLogger(__name__)


class FramedDecoder:
    """A framed decoder keeps a decoder for each schema. `kind` is AVRO or PROTOBUF; None allows any, as for keys."""

    def __init__(
        self, registry: Registry, paths: Sequence[str], kind: str | None, clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._paths, self._kind = paths, kind
        self._schemas = SchemaLookup(registry, self._compile, clock_s)
        self._column: Column | None = None  # the one whose schemas are being looked up
        if kind:
            _decoder_class(kind)  # a missing extra shows at start, and no event waits for the compiler

    def look_up_schemas(self, bundle: Bundle, column: Column, deadline_s: float) -> bool:
        """Asks the registry about the bundle's values or keys until the deadline. Returns whether that is done."""
        if column is not self._column:
            ids, reasons = _schema_ids(column.data, column.offsets)
            ids = ids[reasons == DECODED]
            self._schemas.start(bundle, set(ids[np.diff(ids, prepend=0) != 0].tolist()))  # each change of id will do
            self._column = column
        return self._schemas.advance(deadline_s)

    def decode(self, values: Column) -> Events:
        """Decodes with no I/O. First call `look_up_schemas` on the same column, until it returns True."""
        found, self._column = self._schemas.found, None
        ids, reasons = _schema_ids(values.data, values.offsets)
        return decode_by_type(values, ids, reasons, self._paths, lambda schema_id: found.get(schema_id, UNKNOWN_SCHEMA))

    def _compile(self, schema: Schema) -> ValueDecoder | int:
        """The schema's decoder, or the reject reason of all its records."""
        if self._kind not in (None, schema.kind):
            return reject.OTHER_FORMAT
        try:
            return _decoder_class(schema.kind)(schema, self._paths) if schema.text else INVALID_SCHEMA
        except FatalError as error:
            if self._kind:  # no record of this source could be read
                raise
            logger.warning("Keys with a %s schema count as text: %s", schema.kind, error)
        except Exception as error:  # others write the schemas, and the libraries raise all sorts for a bad one
            logger.warning("A schema in %s can't be compiled (%s)", schema.kind, type(error).__name__)
        return INVALID_SCHEMA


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
    """Each record's schema id, and its reject reason."""
    ids = np.zeros(len(offsets) - 1, np.int64)
    reasons = np.empty(len(ids), np.uint8)
    for row in range(len(ids)):
        size = offsets[row + 1] - offsets[row]
        if size >= FRAME_BYTES and data[offsets[row]] == 0:
            ids[row] = swap_bytes(load32(address_of(data) + offsets[row] + 1)) >> 32
        reason = reject.reason_for_size(size)
        reasons[row] = reject.NO_FRAME if reason == DECODED and ids[row] <= 0 else reason
    return ids, reasons
