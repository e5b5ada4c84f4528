"""From decoded objects to columns of items: what a path means, for every format."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from ...config.paths import parse_path
from ...sketches.column import Column, Ints
from ...sketches.items import encode
from .columns import Values

WHOLE = "\0"  # as the first name of a path: the decoded value itself, which need not be an object

Names = tuple[str, ...]
Wanted = frozenset[Names]  # the paths that lead on from some value, without their `[]`
Members = Callable[[Sequence[Any], str], list[Any]]


def dict_members(objects: Sequence[Any], key: str) -> list[Any]:
    """What each object holds under a key. Anything but an object holds nothing."""
    try:
        return [parent.get(key) for parent in objects]
    except AttributeError:
        return [parent.get(key) if isinstance(parent, dict) else None for parent in objects]


def fields_of(objects: Sequence[Any], paths: Sequence[str], members: Members = dict_members) -> dict[str, Values]:
    """The values at each path. The objects are dicts, unless `members` reads another kind."""
    return {path: _values_at(objects, path, members) for path in paths}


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


def _values_at(objects: Sequence[Any], path: str, members: Members) -> Values:
    first, *others = _stretches(path)
    values, events = _follow(objects, first, members), None
    for names in others:
        lists = [value if type(value) is list else () if value is None else (value,) for value in values]
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        events = np.repeat(np.arange(len(lists)) if events is None else events, sizes)
        values = _follow(list(chain.from_iterable(lists)), names, members)
    try:
        return Values(encode(values), events)
    except OverflowError:  # a struct that holds a huge number; as a dict, it is never looked into
        return Values(encode(msgspec.to_builtins(values)), events)


def _follow(objects: Sequence[Any], names: Names, members: Members) -> Sequence[Any]:
    if len(names) < 2:
        return members(objects, names[0]) if names else objects
    nulls = found = [None] * len(objects)
    for key, rest in _splits(names):
        values = members(objects, key)
        if values != nulls:
            values = _follow(values, rest, members)
            found = values if found is nulls else [b if a is None else a for a, b in zip(found, values, strict=True)]
    return found
