"""Why a record gives no event. Decoders keep one verdict a record, as a byte."""

from collections.abc import Mapping

import numpy as np

from ...sketches.native.column import Bytes
from ...sketches.native.compiler import inlined
from .events import Events, Values

MAX_RECORD_BYTES = 8 * 2**20
MAX_NESTING = 256
MAX_DIGITS = 4300  # of an integer, as in Python
MAX_DECIMAL_BYTES = 64
MAX_SCALE = 255
FRAME_BYTES = 5  # Schema Registry framing: a zero, then the schema id, big-endian

_REASONS = (
    "",
    "the record is empty",
    f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB",
    f"the record nests deeper than {MAX_NESTING} levels",
    "the record is not a JSON object",
    "the record is malformed JSON",
    "a number is out of range",
    "the record does not match the pattern",
    "the record has no Schema Registry framing",
    "the registry does not know the record's schema id",
    "the record's schema is of another format",
    "the record's schema is invalid",
    "the record is malformed Avro",
    "the record claims more values than its size allows",
    "the record is malformed Protobuf",
)
(
    DECODED,
    EMPTY,
    TOO_LARGE,
    TOO_DEEP,
    NO_JSON_OBJECT,
    MALFORMED_JSON,
    OUT_OF_RANGE,
    NO_MATCH,
    NO_FRAME,
    UNKNOWN_SCHEMA,
    OTHER_FORMAT,
    INVALID_SCHEMA,
    MALFORMED_AVRO,
    TOO_MANY_VALUES,
    MALFORMED_PROTOBUF,
) = range(len(_REASONS))
EMPTY_REASON = _REASONS[EMPTY]


@inlined
def verdict_on_size(size: int) -> int:
    return EMPTY if size == 0 else TOO_LARGE if size > MAX_RECORD_BYTES else DECODED


def events_of(fields: Mapping[str, Values], verdicts: Bytes) -> Events:
    refused = np.unique(verdicts[verdicts != DECODED]).tolist() if verdicts.any() else []
    undecodable = {_REASONS[verdict]: np.flatnonzero(verdicts == verdict) for verdict in refused}
    return Events(fields, np.flatnonzero(verdicts == DECODED), undecodable)


def verdict_of(reason: str) -> int:
    return _REASONS.index(reason)
