"""From a block of records to the fields that a source's rankings use: of the value, the key and the headers."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...config.paths import HEADERS, KEY, parse_path
from ...config.settings import Source
from ...sketches.native.column import Column, Ints
from ..failures import FatalError
from ..wire.blocks import Block, NullableColumn
from .events import Events, Values
from .json.decoder import JsonDecoder
from .paths import WHOLE, gathered, one_each
from .registry.client import Registry
from .registry.framed_decoder import FramedDecoder, ValueDecoder
from .reject_reasons import EMPTY_REASON
from .text_bytes import as_text

_LOOK_UP_S = 1.0


class Decoder:
    """`decode` may raise UnavailableError, and can then be called again with the same block."""

    def __init__(self, source: Source, paths: Sequence[str], registry: Mapping[str, Any] | None) -> None:
        steps = {path: parse_path(path) for path in paths}
        key_paths = [path for path in steps if steps[path][0].name == KEY]
        self._headers = {path: steps[path][1].name for path in steps if steps[path][0].name == HEADERS}
        value_paths = [path for path in steps if steps[path][0].name not in (KEY, HEADERS)]
        self._values = _value_decoder(source, value_paths, registry)
        self._keys = _KeyDecoder(key_paths, registry) if key_paths else None
        self.needs_keys = bool(key_paths)
        self.header_names = tuple(self._headers.values())

    def look_up_schemas(self, block: Block) -> bool:
        """Asks the registry for the block's schemas, for about a second at most. May raise UnavailableError.

        Returns True once `decode` needs no I/O for this block, and False if this must be called again.
        """
        deadline_s = time.monotonic() + _LOOK_UP_S
        framed_keys = self._keys and self._keys.framed
        return all(
            decoder.look_up_schemas(block, part.column, deadline_s)
            for decoder, part in ((self._values, block.values), (framed_keys, block.keys))
            if isinstance(decoder, FramedDecoder) and part is not None
        )

    def decode(self, block: Block) -> Events:
        while not self.look_up_schemas(block):
            pass
        events = self._values.decode(block.values.column)
        fields, records, undecodable = dict(events.fields), events.records, dict(events.undecodable)
        empty = undecodable.pop(EMPTY_REASON, None)
        if empty is not None and not block.values.missing[empty].all():
            undecodable[EMPTY_REASON] = empty[~block.values.missing[empty]]
        if self._keys:
            fields |= self._keys.decode(*_present(block.keys, records), len(records))
        for path, name in self._headers.items():
            column, held = _present(block.headers.get(name), records)
            fields[path] = gathered(path, [(Values(as_text(column)), held)], len(records))
        return Events(fields, records, undecodable, block.timestamps_ms[records])


class _KeyDecoder:
    """A key never makes a reject. One that the registry can't explain is text, and has fields if it is JSON."""

    def __init__(self, paths: Sequence[str], registry: Mapping[str, Any] | None) -> None:
        self._inner = {path: WHOLE + path.removeprefix(KEY) for path in paths}
        self.framed = FramedDecoder(Registry(registry), list(self._inner.values()), None) if registry else None
        self._whole = [path for path in paths if len(parse_path(path)) == 1]
        self._json = JsonDecoder([inner for path, inner in self._inner.items() if path not in self._whole])

    def decode(self, keys: Column, held: Ints, count: int) -> dict[str, Values]:
        parts: dict[str, list[tuple[Values, Ints]]] = {path: [] for path in self._inner}
        if self.framed:
            framed = self.framed.decode(keys)
            for path, inner in self._inner.items():
                parts[path] += [(framed.fields[inner], held[framed.records])] if len(framed.records) else []
            others = np.delete(np.arange(len(keys)), framed.records)
            keys, held = keys.take(others), held[others]
        objects = self._json.decode(keys) if len(self._whole) < len(parts) else None
        for path, inner in self._inner.items() if len(keys) else ():
            if objects is None or path in self._whole:
                parts[path].append((one_each(path, as_text(keys)), held))
            else:
                parts[path].append((objects.fields[inner], held[objects.records]))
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
    """The rows that these records have, and which of the records have one."""
    if column is None:
        return Column.of([]), records[:0]
    held = np.flatnonzero(~column.missing[records])
    return column.column if len(held) == len(column.column) else column.column.take(records[held]), held
