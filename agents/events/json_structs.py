"""The msgspec types that hold only the wanted fields of a JSON object, so that the rest is checked but not built."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from .fields import Wanted, branches


class Structs:
    """Every value fits these types: a record of an unexpected shape has null fields, and is no reject.

    Raises ValueError for a key that msgspec's structs can't have: one with a quote, a backslash or a control character.
    """

    def __init__(self, wanted: Wanted) -> None:
        self._attributes: dict[str, str] = {}
        self._readers: dict[str, Callable[[Sequence[Any]], list[Any]]] = {}
        self._types: dict[Wanted, Any] = {frozenset(): Any}
        self.root = self._struct(wanted)

    def members(self, objects: Sequence[Any], key: str) -> list[Any]:
        try:
            return self._readers[key](objects)
        except AttributeError:
            attribute = self._attributes[key]
            return [getattr(parent, attribute, None) for parent in objects]

    def _struct(self, wanted: Wanted) -> Any:
        below = branches(wanted)
        fields = [(self._attribute(key), self._type(rest), None) for key, rest in below.items()]
        return msgspec.defstruct("Fields", fields, rename={self._attributes[key]: key for key in below}, gc=False)

    def _type(self, wanted: Wanted) -> Any:
        if wanted not in self._types:
            single = self._struct(wanted) | str | int | float | bool | None
            self._types[wanted] = single | list[single | list]
        return self._types[wanted]

    def _attribute(self, key: str) -> str:
        if key not in self._attributes:
            attribute = self._attributes[key] = f"field_{len(self._attributes)}"
            # Twice as fast as `attrgetter`. The source holds our own name for the key, never the user's text.
            self._readers[key] = eval(f"lambda objects: [parent.{attribute} for parent in objects]")
        return self._attributes[key]
