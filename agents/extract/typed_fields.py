"""Typed fields are the fields of one block, read as numbers, text, times or addresses.

The modules that do the reading are imported on first use, so that a job loads only the kernels that it needs.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ...config.ranking import Term
from ...config.source import Time
from ...sketches.items.codec import tags
from ...sketches.native.column import Bytes, Column, Floats, Ints, Mask
from ..decode.events import Events

ByReason = dict[str, Mask]  # the events or values that each reject reason applies to; none has two reasons
Method = TypeVar("Method", bound=Callable[..., Any])


def _cached(method: Method) -> Method:
    """Keeps a method's results in its object. `functools.cache` would keep every block alive."""

    def cached_method(self: "TypedFields", *arguments: Any) -> Any:
        key = (method, *arguments)
        if key not in self.results:
            self.results[key] = method(self, *arguments)
        return self.results[key]

    return cast(Method, cached_method)


class TypedFields:
    """The rankings of a source share these, so that each field is read once in each type. `len` counts the events."""

    def __init__(self, events: Events, time: Time | None) -> None:
        self.results: dict[tuple[Any, ...], Any] = {}
        self.timezone = time.timezone if time else None
        self._events, self._time = events, time

    def __len__(self) -> int:
        return len(self._events.records)

    def items(self, path: str) -> Column:
        return self._events.fields[path].items

    def parents(self, path: str) -> Ints | None:
        return self._events.fields[path].parents

    def events_with(self, elements: Mask, parents: Ints | None) -> Mask:
        """The events that hold any of these elements. With no `parents`, the elements are events already."""
        return elements if parents is None else np.bincount(parents.compress(elements), minlength=len(self)) > 0

    def tags(self, path: str) -> Bytes:
        return self.tags_of(self.items(path))

    @_cached
    def tags_of(self, items: Column) -> Bytes:
        return tags(items)

    @_cached
    def numbers(self, path: str) -> tuple[Floats, Mask]:
        from .numbers import read_numbers

        return read_numbers(self.items(path))

    @_cached
    def texts(self, path: str) -> Any:
        from .texts import read_texts

        return read_texts(self.items(path), self.tags(path))

    @_cached
    def addresses(self, path: str) -> Bytes:
        from .addresses import read_addresses

        return read_addresses(self.items(path))

    @_cached
    def times(self, path: str) -> tuple[Ints, ByReason]:
        """The source's `timezone` applies to any field, but its `format` only to its own time field."""
        from .times import read_times

        layout = self._time.format if self._time and self._time.field == path else None
        return read_times(self.items(path), layout, self.timezone)

    def derived(self, term: Term) -> Column:
        """A field's items after the term's derivations. What a derivation can't work on becomes an OBJECT."""
        return self._derived(term.field, term.extract, term.lower, term.ip_prefix)

    @_cached
    def _derived(self, path: str, pattern: str | None, lower: bool, prefix_lengths: tuple[int, int] | None) -> Column:
        items = self.items(path)
        if pattern or lower:
            from .texts import extracted, lowered

            items = extracted(self.texts(path), self.tags(path), pattern) if pattern else items
            items = lowered(items) if lower else items
        if prefix_lengths:
            from .addresses import networks_of, read_addresses

            items = networks_of(read_addresses(items) if pattern else self.addresses(path), *prefix_lengths)
        return items
