"""JSON records to fields: the wanted paths become a program for the kernel."""

from collections.abc import Sequence

import numpy as np

from ....sketches.native.column import Column
from ..events import Events
from ..paths import Wanted, branches, fields_of, key_bytes, wanted_by
from ..reject_reasons import events_of
from .kernel import project


class JsonDecoder:
    """Every value fits: a record of an unexpected shape has null fields, and is no reject."""

    def __init__(self, paths: Sequence[str], *, objects_only: bool = True) -> None:
        self._paths, self._objects_only = paths, objects_only
        wanted = wanted_by(paths)
        self._keys = list(branches(wanted))
        words: list[int] = []
        _add_node(words, wanted, {})
        self._program = np.array(words, np.uint64).view(np.int64)

    def decode(self, values: Column) -> Events:
        packed, offsets, places, verdicts = project(self._program, values.data, values.offsets, self._objects_only)
        members = dict(zip(self._keys, places[:, : len(offsets) - 1], strict=True)) if self._objects_only else {}
        return events_of(fields_of(Column(packed, offsets), self._paths, found=members), verdicts)


def _add_node(words: list[int], wanted: Wanted, nodes: dict[Wanted, int]) -> int:
    """Returns the node's offset in bytes."""
    if wanted not in nodes:
        below = [(key_bytes(key), rest) for key, rest in branches(wanted).items()]
        nodes[wanted], entry = 8 * len(words), len(words) + 2
        sizes = sum({1 << len(key) % 64 for key, _ in below})
        words += [len(below), sizes]
        words += [0] * 4 * len(below)
        for number, (key, rest) in enumerate(below):
            text = 8 * len(words)
            words += np.frombuffer(key + bytes(-len(key) % 8), np.uint64).tolist()
            words[entry : entry + 4] = len(key), text, _add_node(words, rest, nodes), number
            entry += 4
    return nodes[wanted]
