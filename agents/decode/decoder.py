"""The decoder turns a bundle of Kafka records into events, with fields from their values, keys and headers."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...config.paths import HEADERS, KEY, parse_path
from ...config.settings import Source
from ...sketches.native.column import Column, Ints
from ..failures import FatalError
from ..wire.blocks import NullableColumn
from ..wire.bundles import Bundle
from .events import Events, ValueDecoder, Values
from .json.decoder import JsonDecoder
from .paths import WHOLE, Part, gathered, one_each
from .registry.client import Registry
from .registry.framed_decoder import FramedDecoder
from .reject_reasons import EMPTY, REASON_TEXTS
from .text_bytes import as_text

_LOOK_UP_S = 1.0


class Decoder:
    """One decoder serves all rankings of a source. A call that raised UnavailableError may be repeated."""

    def __init__(self, source: Source, paths: Sequence[str], registry: Mapping[str, Any] | None) -> None:
        roots = {path: parse_path(path)[0].name for path in paths}
        key_paths = [path for path in roots if roots[path] == KEY]
        self._headers = {path: parse_path(path)[1].name for path in roots if roots[path] == HEADERS}
        self._values = _value_decoder(source, [path for path in roots if roots[path] not in (KEY, HEADERS)], registry)
        self._keys = _KeyDecoder(key_paths, registry) if key_paths else None
        self.needs_keys = bool(key_paths)
        self.header_names = tuple(self._headers.values())

    def look_up_schemas(self, bundle: Bundle) -> bool:
        """Asks the registry for the bundle's schemas, for about a second. Returns False if it must be called again."""
        deadline_s = time.monotonic() + _LOOK_UP_S
        framed_keys = self._keys and self._keys.framed
        return all(
            decoder.look_up_schemas(bundle, part.column, deadline_s)
            for decoder, part in ((self._values, bundle.values), (framed_keys, bundle.keys))
            if isinstance(decoder, FramedDecoder) and part is not None
        )

    def decode(self, bundle: Bundle) -> Events:
        """Does no I/O if `look_up_schemas` has returned True for this bundle."""
        while not self.look_up_schemas(bundle):
            pass
        events = self._values.decode(bundle.values.column)
        fields, records, undecodable = dict(events.fields), events.records, dict(events.undecodable)
        empty = undecodable.pop(REASON_TEXTS[EMPTY], records[:0])
        if len(empty := empty[~bundle.values.missing[empty]]):  # a tombstone looks empty, but is no reject
            undecodable[REASON_TEXTS[EMPTY]] = empty
        if self._keys:
            fields |= self._keys.decode(*_present(bundle.keys, records), len(records))
        for path, name in self._headers.items():
            headers, holders = _present(bundle.headers.get(name), records)
            fields[path] = gathered(path, [Part(Values(as_text(headers)), holders)], len(records))
        return Events(fields, records, undecodable, bundle.timestamps_ms[records])


class _KeyDecoder:
    """This reads the `$key` paths. A key that no schema explains is no reject: it is text, and may be JSON too."""

    def __init__(self, paths: Sequence[str], registry: Mapping[str, Any] | None) -> None:
        self._inner = {path: WHOLE + path.removeprefix(KEY) for path in paths}  # each path, as seen from the key
        self.framed = FramedDecoder(Registry(registry), list(self._inner.values()), None) if registry else None
        member_paths = [inner for path, inner in self._inner.items() if len(parse_path(path)) > 1]
        self._json = JsonDecoder(member_paths) if member_paths else None

    def decode(self, keys: Column, holders: Ints, count: int) -> dict[str, Values]:
        """Gives the fields of `count` events. `holders` says which event each key belongs to."""
        parts: dict[str, list[Part]] = {path: [] for path in self._inner}
        if self.framed:
            framed = self.framed.decode(keys)
            for path, inner in self._inner.items():
                parts[path].append(Part(framed.fields[inner], holders[framed.records]))
            others = np.delete(np.arange(len(keys)), framed.records)
            keys, holders = keys.take(others), holders[others]
        objects = self._json.decode(keys) if self._json else None
        for path, inner in self._inner.items():
            if objects and inner in objects.fields:
                parts[path].append(Part(objects.fields[inner], holders[objects.records]))
            else:
                parts[path].append(Part(one_each(path, as_text(keys)), holders))
        return {path: gathered(path, parts[path], count) for path in parts}


def _value_decoder(source: Source, paths: Sequence[str], registry: Mapping[str, Any] | None) -> ValueDecoder:
    if source.format == "json":
        return JsonDecoder(paths)
    if source.format == "text":
        from .text import TextDecoder  # loads Arrow

        return TextDecoder(source.pattern or "", paths)
    if not registry:
        raise FatalError(f"format: {source.format} needs registry.url")
    return FramedDecoder(Registry(registry, extra=source.format), paths, source.format.upper())


def _present(column: NullableColumn | None, records: Ints) -> tuple[Column, Ints]:
    """The keys or headers that these records have, and the position in `records` of the holder of each."""
    if column is None:
        return Column.of([]), records[:0]
    holders = np.flatnonzero(~column.missing[records])
    return column.column.take(records[holders]), holders
