"""This file says what a path such as `lines[].sku` means, for every format.

The decoders for JSON, Avro and Protobuf skip what no path wants, and write the rest as MessagePack. `fields_of` then
walks each path through that. Parquet takes the same `walk` through Arrow's arrays.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from ...config.paths import parse_path
from ...sketches.items.codec import Extension, encode, encode_packed
from ...sketches.items.msgpack import NOWHERE, elements, members
from ...sketches.native.column import Bytes, Column, Ints
from .events import Values

WHOLE = "\0"  # as the first name of a path: the decoded value itself, which need not be an object
EACH = "[]"

Names = tuple[str, ...]  # a path, or what is left of it: ("lines", EACH, "sku")
Wanted = frozenset[Names]  # the paths that lead on from some value, without their EACH
Nodes = TypeVar("Nodes")  # the values that a walk has reached, one for each event or element


@lru_cache(maxsize=4096)
def names_of(path: str) -> Names:
    names: list[str] = []
    for name, each in parse_path(path):
        names += [name, EACH] if each else [name]
    return tuple(name for name in names if name != WHOLE)


def written(names: Names) -> str:
    return ".".join(names).replace("." + EACH, EACH)


def possible_keys(names: Names) -> list[tuple[str, Names]]:
    """The keys that a path may start with, shortest first, each with the rest of the path: keys may hold dots."""
    return [(written(names[:count]), names[count:]) for count in range(1, len(names) + 1)]


def split_at_array(names: Names) -> tuple[Names, Names]:
    count = names.index(EACH) if EACH in names else len(names)
    return names[:count], names[count:]


def walk(
    path: str,
    nodes: Nodes,
    into_objects: Callable[[Nodes, Names], tuple[Nodes, Names]],
    into_arrays: Callable[[Nodes], tuple[Nodes, Ints]],
) -> tuple[Nodes, Ints | None]:
    """Follows a path from all events at once. Returns what it reaches and, if it has `[]`, the event of each element.

    `into_objects` follows one or more names and returns the others. `into_arrays` returns the row of each element.
    """
    names, parents = names_of(path), None
    while names:
        if names[0] == EACH:
            nodes, rows = into_arrays(nodes)
            names, parents = names[1:], rows if parents is None else parents[rows]
        else:
            nodes, names = into_objects(nodes, names)
    return nodes, parents


def fields_of(
    values: Column, paths: Sequence[str], extension: Extension | None = None, index: Mapping[str, Ints] | None = None
) -> dict[str, Values]:
    """The items at each path of some MessagePack values. `index` may give the offsets of their top-level members."""
    return {path: _values_at(values, path, extension, index or {}) for path in paths}


def _values_at(values: Column, path: str, extension: Extension | None, index: Mapping[str, Ints]) -> Values:
    def into_maps(offsets: Ints, names: Names) -> tuple[Ints, Names]:
        nonlocal index
        keys, rest = split_at_array(names)
        offsets, index = _members_at(values.data, offsets, keys, index), {}  # the index is for the top level only
        return offsets, rest

    offsets, parents = walk(path, values.offsets[:-1], into_maps, partial(elements, values.data))
    return Values(encode_packed(values.data, offsets, extension), parents)


def _members_at(packed: Bytes, offsets: Ints, names: Names, index: Mapping[str, Ints]) -> Ints:
    """The offsets of the values under these names. In each map, the first possible key that leads to a value wins."""
    found = []
    for key, rest in possible_keys(names):
        below = index[key] if key in index else members(packed, offsets, np.frombuffer(key_bytes(key), np.uint8))
        found.append(_members_at(packed, below, rest, {}) if rest and (below != NOWHERE).any() else below)
    return reduce(lambda first, other: np.where(first == NOWHERE, other, first), found)


def key_bytes(key: str) -> bytes:
    return key.encode("utf-8", "backslashreplace")


def wanted_by(paths: Iterable[str]) -> Wanted:
    return frozenset(tuple(name for name in names_of(path) if name != EACH) for path in paths)


def branches(wanted: Wanted) -> dict[str, Wanted]:
    """The keys of an object that a path may go through, each with what is wanted below it."""
    below: dict[str, set[Names]] = defaultdict(set)
    for names in sorted(wanted):
        for key, rest in possible_keys(names):
            below[key].update([rest] if rest else [])
    return {key: frozenset(rests) for key, rests in below.items()}


def below_any_key(wanted: Wanted) -> Wanted:
    """What is wanted of the values of a map, whose keys no schema lists."""
    return frozenset().union(*branches(wanted).values())


class Part(NamedTuple):
    """A part is one field of some of a block's events, such as those that have one schema."""

    values: Values
    events: Ints  # their numbers among all events of the block


def gathered(path: str, parts: Sequence[Part], count: int) -> Values:
    """Joins parts into one field of `count` events. An event that is in no part lacks the field."""
    for part in parts:
        if len(part.events) == count:
            return part.values
    items = Column.joined([encode([None]), *(part.values.items for part in parts)])  # row 0 is the null
    events_by_part = (events if values.parents is None else events[values.parents] for values, events in parts)
    events = np.concatenate([np.empty(0, np.int64), *events_by_part])
    if EACH in names_of(path):
        order = np.argsort(events, kind="stable")
        return Values(items.take(order + 1), events[order])
    rows = np.zeros(count, np.int64)
    rows[events] = np.arange(1, len(items))
    return Values(items.take(rows))


def one_each(path: str, items: Column) -> Values:
    """Makes a field from one item for each event. For a path with `[]`, that item is the event's only element."""
    return Values(items, np.arange(len(items)) if EACH in names_of(path) else None)
