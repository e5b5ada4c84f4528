"""From decoded values to columns of items: what a path means, for every format."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import chain

import numpy as np

from ...config.paths import parse_path
from ...sketches.items.codec import Extension, encode, encode_packed
from ...sketches.items.msgpack import NOWHERE, elements, members
from ...sketches.native.column import Bytes, Column, Ints
from .events import Values

WHOLE = "\0"  # as the first name of a path: the decoded value itself, which need not be an object

Names = tuple[str, ...]
Wanted = frozenset[Names]  # the paths that lead on from some value, without their `[]`


def fields_of(
    values: Column, paths: Sequence[str], extension: Extension | None = None, found: Mapping[str, Ints] | None = None
) -> dict[str, Values]:
    """The items at each path of some MessagePack values. If all are maps, `found` may give their members' places."""
    return {path: _values_at(values, path, extension, found or {}) for path in paths}


def key_bytes(key: str) -> bytes:
    return key.encode("utf-8", "backslashreplace")


def wanted_by(paths: Iterable[str]) -> Wanted:
    return frozenset(tuple(chain.from_iterable(_stretches(path))) for path in paths)


def branches(wanted: Wanted) -> dict[str, Wanted]:
    """The keys of an object that a path may go through, each with what is wanted below it."""
    below: dict[str, set[Names]] = defaultdict(set)
    for names in sorted(wanted):
        for key, rest in _splits(names):
            below[key].update([rest] if rest else [])
    return {key: frozenset(rests) for key, rests in below.items()}


def below_any_key(wanted: Wanted) -> Wanted:
    """What is wanted of the values of a map, whose keys no schema lists."""
    return frozenset().union(*branches(wanted).values())


def gathered(path: str, parts: Sequence[tuple[Values, Ints]], count: int) -> Values:
    """One field of `count` events, from parts that each say which events they hold. The others lack the field."""
    if len(parts) == 1 and len(parts[0][1]) == count:
        return parts[0][0]
    items = Column.joined([encode([None]), *(values.items for values, _ in parts)])
    owners = [held if values.events is None else held[values.events] for values, held in parts]
    events = np.concatenate([np.empty(0, np.int64), *owners])
    if len(_stretches(path)) > 1:
        order = np.argsort(events, kind="stable")
        return Values(items.take(order + 1), events[order])
    rows = np.zeros(count, np.int64)
    rows[events] = np.arange(1, len(items))
    return Values(items.take(rows))


def one_each(path: str, items: Column) -> Values:
    """One item for each event, which under `[]` is its only element."""
    return Values(items, np.arange(len(items)) if len(_stretches(path)) > 1 else None)


@lru_cache(maxsize=4096)
def _stretches(path: str) -> tuple[Names, ...]:
    """The names before, between and after the `[]` of a path."""
    stretches: list[Names] = [()]
    for step in parse_path(path):
        stretches[-1] += (step.name,) if step.name != WHOLE else ()
        if step.each:
            stretches.append(())
    return tuple(stretches)


def _splits(names: Names) -> list[tuple[str, Names]]:
    """A dot in a path either leads into an object or is part of a key. The first reading goes first."""
    return [(".".join(names[:count]), names[count:]) for count in range(1, len(names) + 1)]


def _values_at(values: Column, path: str, extension: Extension | None, found: Mapping[str, Ints]) -> Values:
    places, events = values.offsets[:-1], None
    for number, names in enumerate(_stretches(path)):
        if number:
            places, rows = elements(values.data, places)
            events = rows if events is None else events[rows]
        if names:
            places, found = _follow(values.data, places, names, found), {}
    return Values(encode_packed(values.data, places, extension), events)


def _follow(packed: Bytes, places: Ints, names: Names, found: Mapping[str, Ints]) -> Ints:
    readings = []
    for key, rest in _splits(names):
        below = found[key] if key in found else members(packed, places, np.frombuffer(key_bytes(key), np.uint8))
        readings.append(_follow(packed, below, rest, {}) if rest and (below != NOWHERE).any() else below)
    return reduce(lambda first, other: np.where(first == NOWHERE, other, first), readings)
