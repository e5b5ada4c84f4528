"""Which values meet a condition. A value that an operator can't read, null included, does not meet it."""

import operator
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache, reduce
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow.compute as pc

from ...config.conditions import Condition, Scalar, number_in
from ...sketches.items.codec import encode
from ...sketches.items.format import NULL, TEXT
from ...sketches.native.column import Floats, Mask
from .typed_fields import Readings

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def passing(condition: Condition, path: str, readings: Readings, by_element: bool) -> Mask:
    """One answer an event, or an element. For an event, `tags[]: x` asks for some element, and `not` for none."""
    owners = None if by_element else readings.owners(path)

    def for_some(values: Mask) -> Mask:
        return values if owners is None else readings.events_with(owners.compress(values))

    tests = list(_tests(condition, path, readings))
    masks = [for_some(reduce(np.logical_and, tests))] if tests else []
    if condition.exists is not None:
        masks.append(for_some(readings.tags(path) != NULL) == condition.exists)
    if condition.negated:
        masks.append(~passing(condition.negated, path, readings, by_element))
    return reduce(np.logical_and, masks)


def _tests(condition: Condition, path: str, readings: Readings) -> Iterator[Mask]:
    if condition.one_of:
        yield _equal(condition.one_of, path, readings)
    for name, limit in condition.limits().items():
        if isinstance(limit, datetime):
            times_ms, faults = readings.times(path)
            moment = limit if limit.tzinfo else limit.replace(tzinfo=ZoneInfo(readings.timezone or "UTC"))
            passed = getattr(operator, name)(times_ms, (moment - _EPOCH) / timedelta(milliseconds=1))
            yield reduce(lambda passed, unread: passed & ~unread, faults.values(), passed)
        else:
            yield getattr(operator, name)(readings.numbers(path)[0], float(limit))
    if condition.prefix:
        texts = readings.texts(path)
        starts = (pc.call_function("starts_with", [texts], pc.MatchSubstringOptions(it)) for it in condition.prefix)
        yield reduce(np.logical_or, map(_mask, starts))
    if condition.cidr:
        from .addresses import within

        yield within(readings.addresses(path), condition.cidr)


def _equal(operands: tuple[Scalar, ...], path: str, readings: Readings) -> Mask:
    items, numbers = _spellings(*operands)
    equal = _mask(pc.call_function("is_in", [readings.items(path).to_arrow()], items))
    if len(numbers) and readings.tags(path).min(initial=NULL) == TEXT:
        equal |= np.isin(readings.numbers(path)[0], numbers)
    return equal


@lru_cache(maxsize=1024, typed=True)
def _spellings(*operands: Scalar) -> tuple[Any, Floats]:
    """The items that equal an operand, and the numbers for which text in any spelling does."""
    values: list[Scalar] = list(operands)
    numbers = []
    for operand in operands:
        word = str(operand).lower()
        if word in ("true", "false"):
            values += [word == "true", word, word.title(), word.upper()]
        elif isinstance(operand, str):
            values += [] if (number := number_in(operand)) is None else [number]
        elif operand is not None:
            values.append(word)
            numbers += [operand] if abs(operand) < 2**53 else []  # beyond that, floats would confuse neighbouring ids
    return pc.SetLookupOptions(encode(values).to_arrow()), np.array(numbers, np.float64)


def _mask(booleans: Any) -> Mask:
    return (booleans.fill_null(False) if booleans.null_count else booleans).to_numpy(zero_copy_only=False)
