"""What a record should give, worked out one record at a time with other libraries than the decoders use."""

import json
import math
import re

import numpy as np

from topstream.sketches.items.codec import decode
from topstream.sketches.items.format import MAX_DEPTH, OBJECT

REJECT = "reject"
MAPPING = ("a mapping, which is no item",)


def outcomes(events, count):
    """For each record: its fields by path, or the reason why it has none, or None. Checks the shape of `Events`."""
    found = [None] * count
    records = events.records.tolist()
    assert records == sorted(set(records))
    for record in records:
        found[record] = {}
    for path, values in events.fields.items():
        items = [MAPPING if item == bytes([OBJECT]) else decode(item) for item in values.items.to_list()]
        json.dumps(items, ensure_ascii=False).encode()  # raises for text that is no Unicode
        assert (values.parents is not None) == ("[]" in path)
        if values.parents is not None:
            assert (np.diff(values.parents) >= 0).all()
            elements, items = items, [[] for _ in records]
            for event, element in zip(values.parents.tolist(), elements, strict=True):
                items[event].append(element)
        for record, item in zip(records, items, strict=True):
            found[record][path] = item
    for reason, refused in events.undecodable.items():
        assert len(refused) and (np.diff(refused) > 0).all()
        for record in refused.tolist():
            assert found[record] is None
            found[record] = reason
    return found


def assert_same(found, expected):
    """REJECT stands for any reason. Unlike `==`, this tells true from 1."""
    for row, (one, other) in enumerate(zip(found, expected, strict=True)):
        one = REJECT if other == REJECT and isinstance(one, str) else one
        assert json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True), f"record {row}: {one} != {other}"


def expected_fields(value, paths):
    return {path: _at(value, path) for path in paths}


def expected_json(record, paths):
    """Gives None where the outcome turns on a number that is out of range."""
    record = record[5:] if len(record) > 5 and record[0] == 0 else record
    numbers = []
    try:
        value = json.loads(
            record.decode("utf-8", "surrogateescape").removeprefix("\ufeff"), parse_constant=int, parse_float=float
        )
    except (ValueError, RecursionError):
        return REJECT
    if not isinstance(value, dict):
        return REJECT
    text = re.sub(r"[\udc80-\udcff]", _stray_byte, record.decode("utf-8", "surrogateescape").removeprefix("\ufeff"))
    value = json.loads(text, parse_float=lambda digits: numbers.append(float(digits)) or numbers[-1])
    return None if any(map(math.isinf, numbers)) else expected_fields(value, paths)


def _stray_byte(match):
    return json.dumps(match[0].encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace"))[1:-1]


def _at(value, path):
    before, brackets, after = path.partition("[]")
    value = _member(value, before) if before else value
    if not brackets:
        return _item(value)
    elements = value if isinstance(value, list) else [] if value is None else [value]
    found = [_at(element, after.removeprefix(".")) for element in elements]
    return [inner for outer in found for inner in outer] if "[]" in after else found


def _member(value, path):
    if not isinstance(value, dict):
        return None
    for dot in re.finditer(r"\.", path):
        found = _member(value.get(path[: dot.start()]), path[dot.end() :])
        if found is not None:
            return found
    return value.get(path)


def _item(value, depth=0):
    match value:
        case str():
            return value.encode("utf-8", "backslashreplace").decode()
        case bytes():
            return value.decode("utf-8", "backslashreplace")
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else json.dumps(value)
        case float():
            return int(value) if value.is_integer() else value
        case list() if depth < MAX_DEPTH:
            elements = [_item(element, depth + 1) for element in value]
            return MAPPING if MAPPING in elements else elements
        case list() | dict():
            return MAPPING
    return value
