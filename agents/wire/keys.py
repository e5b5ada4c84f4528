"""Groups, and the keys that name one group in a pane or in a window."""

import zlib
from collections.abc import Sequence
from itertools import repeat

import msgspec
import numpy as np
from numpy.typing import NDArray

NO_GROUP = b""  # the one group of a ranking without `group_by`; any other group is a list item
OVERFLOW_GROUP = b"\xff"  # holds the groups beyond `max_groups`; no list item starts like this


class PaneKey(msgspec.Struct, frozen=True, gc=False):
    pane: int
    group: bytes


class WindowKey(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    window: int
    group: bytes = b""  # the default sorts before every other group of the window


def partitions_of(ranking: str, groups: Sequence[bytes], partitions: int) -> NDArray[np.int64]:
    """The partition of each group's partials, panes and snapshots. Stored panes depend on it: it must never change."""
    hashes = np.fromiter(map(zlib.crc32, groups, repeat(zlib.crc32(ranking.encode()))), np.uint32, len(groups))
    return (hashes * np.uint32(0x9E3779B1)).astype(np.int64) * partitions >> 32


def partition_of(ranking: str, group: bytes, partitions: int) -> int:
    return int(partitions_of(ranking, [group], partitions)[0])
