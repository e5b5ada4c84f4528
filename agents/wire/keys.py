"""Groups, and the keys that name one group in a pane or in a window."""

import zlib

import msgspec

NO_GROUP = b""  # the one group of a ranking without `group_by`; any other group is a list item
OVERFLOW_GROUP = b"\xff"  # holds the groups beyond `max_groups`; no list item starts like this


class PaneKey(msgspec.Struct, frozen=True, gc=False):
    pane: int
    group: bytes


class WindowKey(msgspec.Struct, frozen=True, order=True, array_like=True, gc=False):
    window: int
    group: bytes = b""  # the default sorts before every other group of the window


def partition_of(ranking: str, group: bytes, partitions: int) -> int:
    """The partition of a group's partials, panes and snapshots. Stored panes depend on it, so it must never change."""
    return (zlib.crc32(group, zlib.crc32(ranking.encode())) * 0x9E3779B1 & 0xFFFFFFFF) * partitions >> 32
