"""A bundle is consecutive blocks of one read, which are handled together.

Decoding a block costs as much as some hundred records do, however few it holds. With many partitions most blocks are
that small, so their records are joined and decoded at once.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from ...sketches.native.column import Ints
from .blocks import Block, NullableColumn


class Bundle:
    """Blocks of any partitions. Its columns hold their records end to end."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.filled = [block for block in blocks if len(block)]
        self._parts = self.filled or blocks[:1]

    @cached_property
    def starts(self) -> Ints:
        """Where the records of each filled block start, and then where the last one's stop."""
        return np.cumsum([0, *map(len, self.filled)])

    @cached_property
    def values(self) -> NullableColumn:
        return NullableColumn.joined([block.values for block in self._parts])

    @cached_property
    def keys(self) -> NullableColumn | None:
        keys = [block.keys for block in self._parts if block.keys is not None]
        return NullableColumn.joined(keys) if keys else None

    @cached_property
    def headers(self) -> Mapping[str, NullableColumn]:
        names = self._parts[0].headers
        return {name: NullableColumn.joined([block.headers[name] for block in self._parts]) for name in names}

    @cached_property
    def timestamps_ms(self) -> Ints:
        return np.concatenate([block.timestamps_ms for block in self._parts])

    def by_block(self, records: Ints) -> Iterator[tuple[Block, Ints]]:
        """Takes ascending positions of records. Gives each block that holds some, with their positions in it."""
        cuts = records.searchsorted(self.starts)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            yield self.filled[number], records[cuts[number] : cuts[number + 1]] - self.starts[number]


def bundled(blocks: Iterable[Block], most_bytes: int) -> Iterator[Bundle]:
    """Keeps the blocks in order. A bundle's values take at most so many bytes, unless they are a single block's."""
    waiting: list[Block] = []
    size = 0
    for block in blocks:
        block_size = len(block.values.column.data)
        if size and block_size and size + block_size > most_bytes:
            yield Bundle(waiting)
            waiting, size = [], 0
        waiting.append(block)
        size += block_size
    if waiting:
        yield Bundle(waiting)
