"""The fields of one block, read as numbers, text, times or addresses. Each is read once, whichever rankings ask.

The modules that do the reading are imported on first use, so that a job loads only the kernels that it needs.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from ...config.ranking import Term
from ...config.source import Time
from ...sketches.items.codec import tags
from ...sketches.native.column import Bytes, Column, Floats, Ints, Mask
from ..decode.events import Events

Faults = dict[str, Mask]  # by reason; no event is under two
Method = TypeVar("Method", bound=Callable[..., Any])


def _once(method: Method) -> Method:
    @wraps(method)
    def remembered(self: "Readings", *arguments: Any) -> Any:
        key = (method, *arguments)
        if key not in self.known:
            self.known[key] = method(self, *arguments)
        return self.known[key]

    return cast(Method, remembered)


class Readings:
    def __init__(self, events: Events, time: Time | None) -> None:
        self.known: dict[tuple[Any, ...], Any] = {}
        self.timezone = time.timezone if time else None
        self._events = events
        self._time = time

    def __len__(self) -> int:
        return len(self._events.records)

    def items(self, path: str) -> Column:
        return self._events.fields[path].items

    def owners(self, path: str) -> Ints | None:
        """For a path with `[]`, the event of each element."""
        return self._events.fields[path].events

    def events_with(self, positions: Ints) -> Mask:
        mask = np.zeros(len(self), np.bool_)
        mask[positions] = True
        return mask

    @_once
    def tags(self, path: str) -> Bytes:
        return tags(self.items(path))

    @_once
    def numbers(self, path: str) -> tuple[Floats, Mask]:
        from .numbers import read_numbers

        return read_numbers(self.items(path))

    @_once
    def texts(self, path: str) -> Any:
        from .texts import read_texts

        return read_texts(self.items(path), self.tags(path))

    @_once
    def addresses(self, path: str) -> Bytes:
        from .addresses import read_addresses

        return read_addresses(self.items(path))

    @_once
    def times(self, path: str) -> tuple[Ints, Faults]:
        """The source's `timezone` holds for any field, and its `format` for its own."""
        from .times import read_times

        layout = self._time.format if self._time and self._time.field == path else None
        return read_times(self.items(path), layout, self.timezone)

    def derived(self, term: Term) -> tuple[Column, Bytes]:
        """A term's items and their tags. What a derivation can't work on becomes an OBJECT."""
        if not (term.extract or term.lower or term.ip_prefix):
            return self.items(term.field), self.tags(term.field)
        return self._derived(term.field, term.extract, term.lower, term.ip_prefix)

    @_once
    def _derived(
        self, path: str, pattern: str | None, lower: bool, prefix_lengths: tuple[int, int] | None
    ) -> tuple[Column, Bytes]:
        items = self.items(path)
        if pattern:
            from .texts import extracted

            items = extracted(self.texts(path), self.tags(path), pattern)
        if lower:
            from .texts import lowered

            items = lowered(items)
        if prefix_lengths:
            from .addresses import networks_of, read_addresses

            items = networks_of(read_addresses(items) if pattern else self.addresses(path), *prefix_lengths)
        return items, tags(items)
