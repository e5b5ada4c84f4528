"""The rows of a pane store, which are also the values of `<id>.panes`."""

import struct

import msgspec

_PANE_HEADER = struct.Struct("<qq")
PANE_HEADER_BYTES = _PANE_HEADER.size


class Kind:
    """Plain integers: SQLite's driver is slow to bind an enum."""

    LEDGER = 0
    PANE = 1  # one group's sketch of the pane `number`
    FULL = 2  # the pane `number` admits no more groups
    FIRING = 3  # one group's items with an alert
    PARTS = 4  # how many records one group's last snapshot of the window `number` took, if several


class Key(msgspec.Struct, frozen=True, gc=False):
    kind: int
    ranking: str = ""
    number: int = 0
    group: bytes = b""


LEDGER_KEY = Key(Kind.LEDGER)


class Change(msgspec.Struct, gc=False):
    key: Key
    value: bytes | None  # None deletes the row
    old_size: int = 0  # of the value it replaces, whose surplus chunks need tombstones


def pane_value(written_ms: int, events: int, sketch: bytes) -> bytes:
    return _PANE_HEADER.pack(written_ms, events) + sketch


def written_ms_of(pane: bytes) -> int:
    return _PANE_HEADER.unpack_from(pane)[0]


def events_of(pane: bytes) -> int:
    return _PANE_HEADER.unpack_from(pane)[1]


def sketch_of(pane: bytes) -> bytes:
    return pane[_PANE_HEADER.size :]
