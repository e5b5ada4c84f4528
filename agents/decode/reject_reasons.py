"""A reject reason says why a record gives no event. This file lists them, with the limits that they name.

A kernel can't return text, so each decoder keeps one byte for each record: DECODED, or the code of a reason.
"""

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
REASON_TEXTS: list[str] = []  # by code


def _new_code(text: str) -> int:
    REASON_TEXTS.append(text)
    return len(REASON_TEXTS) - 1


DECODED = _new_code("")
EMPTY = _new_code("the record is empty")
TOO_LARGE = _new_code(f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB")
TOO_DEEP = _new_code(f"the record nests deeper than {MAX_NESTING} levels")
NO_JSON_OBJECT = _new_code("the record is not a JSON object")
MALFORMED_JSON = _new_code("the record is malformed JSON")
OUT_OF_RANGE = _new_code("a number is out of range")
NO_MATCH = _new_code("the record does not match the pattern")
NO_FRAME = _new_code("the record has no Schema Registry framing")
UNKNOWN_SCHEMA = _new_code("the registry does not know the record's schema id")
OTHER_FORMAT = _new_code("the record's schema is of another format")
INVALID_SCHEMA = _new_code("the record's schema is invalid")
MALFORMED_AVRO = _new_code("the record is malformed Avro")
TOO_MANY_VALUES = _new_code("the record claims more values than its size allows")
MALFORMED_PROTOBUF = _new_code("the record is malformed Protobuf")


@inlined
def reason_for_size(size: int) -> int:
    return EMPTY if size == 0 else TOO_LARGE if size > MAX_RECORD_BYTES else DECODED


def events_of(fields: Mapping[str, Values], reasons: Bytes) -> Events:
    """Puts the fields of the decoded records together with the reject reasons of the others."""
    codes = set(reasons[reasons != DECODED].tolist())
    undecodable = {REASON_TEXTS[code]: np.flatnonzero(reasons == code) for code in sorted(codes)}
    return Events(fields, np.flatnonzero(reasons == DECODED), undecodable)
