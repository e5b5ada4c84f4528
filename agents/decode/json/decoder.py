"""This is the decoder for JSON records. It compiles the wanted paths into a program, which `kernel.py` runs."""

from collections.abc import Sequence

import numpy as np

from ....sketches.native.column import Column
from ..events import Events
from ..paths import Wanted, branches, fields_of, key_bytes, wanted_by
from ..reject_reasons import events_of
from .kernel import project


class JsonDecoder:
    """A JSON decoder needs no schema: an object of an unexpected shape has null fields, and is no reject."""

    def __init__(self, paths: Sequence[str], *, objects_only: bool = True) -> None:
        self._paths, self._objects_only = paths, objects_only
        self._top_level_keys = list(branches(wanted_by(paths)))
        words: list[int] = []
        _add_node(words, wanted_by(paths), {})
        self._program = np.array(words, np.uint64).view(np.int64)

    def decode(self, values: Column) -> Events:
        packed, offsets, members, reasons = project(self._program, values.data, values.offsets, self._objects_only)
        good = Column(packed, offsets)
        index = dict(zip(self._top_level_keys, members[:, : len(good)], strict=True)) if self._objects_only else {}
        return events_of(fields_of(good, self._paths, index=index), reasons)


def _add_node(words: list[int], wanted: Wanted, nodes: dict[Wanted, int]) -> int:
    """Appends a node and those below it to the program, unless `nodes` has it already. Returns its offset in bytes."""
    if wanted not in nodes:
        nodes[wanted] = 8 * len(words)
        below = [(key_bytes(key), rest) for key, rest in branches(wanted).items()]
        words += [len(below), sum({1 << len(key) % 64 for key, _ in below})]
        first_entry = len(words)
        words += [0] * 4 * len(below)
        for number, (key, rest) in enumerate(below):
            entry, key_offset = first_entry + 4 * number, 8 * len(words)
            words += np.frombuffer(key + bytes(-len(key) % 8), np.uint64).tolist()
            words[entry : entry + 4] = len(key), key_offset, _add_node(words, rest, nodes), number
    return nodes[wanted]
