"""This decides which values meet a condition of `where`. One that an operator can't read, such as null, fails it."""

import operator
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache, reduce
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ...config.conditions import Condition, Scalar, number_in
from ...sketches.items.codec import encode
from ...sketches.items.format import NULL, TEXT
from ...sketches.native.column import Floats, Mask
from ..decode.arrow import as_mask, pc
from .typed_fields import TypedFields

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def passing(condition: Condition, path: str, fields: TypedFields, by_element: bool) -> Mask:
    """Judges each event, or each element. For an event, `tags[]: x` asks for some element, and `not` for none."""
    parents = None if by_element else fields.parents(path)
    tests = list(_tests(condition, path, fields))
    masks = [fields.events_with(reduce(np.logical_and, tests), parents)] if tests else []
    if condition.exists is not None:
        masks.append(fields.events_with(fields.tags(path) != NULL, parents) == condition.exists)
    if condition.negated:
        masks.append(~passing(condition.negated, path, fields, by_element))
    return reduce(np.logical_and, masks)


def _tests(condition: Condition, path: str, fields: TypedFields) -> Iterator[Mask]:
    """For each operator that looks at a value, which values meet it."""
    if condition.one_of:
        yield _equal(condition.one_of, path, fields)
    for name, limit in condition.limits().items():
        if isinstance(limit, datetime):
            times_ms, unreadable = fields.times(path)
            moment = limit if limit.tzinfo else limit.replace(tzinfo=ZoneInfo(fields.timezone or "UTC"))
            passed = getattr(operator, name)(times_ms, (moment - _EPOCH) / timedelta(milliseconds=1))
            yield passed & ~reduce(np.logical_or, unreadable.values(), np.False_)
        else:
            yield getattr(operator, name)(fields.numbers(path)[0], float(limit))
    if condition.prefix:
        yield reduce(np.logical_or, (as_mask(pc.starts_with(fields.texts(path), it)) for it in condition.prefix))
    if condition.cidr:
        from .addresses import within

        yield within(fields.addresses(path), condition.cidr)


def _equal(operands: tuple[Scalar, ...], path: str, fields: TypedFields) -> Mask:
    items, numbers = _spellings(*operands)
    equal = as_mask(pc.is_in(fields.items(path).to_arrow(), items))
    if len(numbers) and fields.tags(path).min(initial=NULL) == TEXT:  # some text may spell one of the numbers
        equal |= np.isin(fields.numbers(path)[0], numbers)
    return equal


@lru_cache(maxsize=1024, typed=True)
def _spellings(*operands: Scalar) -> tuple[Any, Floats]:
    """The items that count as equal to an operand, and the numbers that text may spell in any way, as in `2.0e2`."""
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
    return encode(values).to_arrow(), np.array(numbers, np.float64)
