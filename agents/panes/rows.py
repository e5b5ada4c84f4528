"""The rows of a pane store, which are also the values of `<id>.panes`."""

import struct
from typing import NamedTuple

import msgspec

from ..wire.keys import PaneKey

_PANE_HEADER = struct.Struct("<qq")
PANE_HEADER_BYTES = _PANE_HEADER.size


class Kind:
    """Plain integers: SQLite's driver is slow to bind an enum."""

    LEDGER = 0
    PANE = 1  # one group's sketch of the pane `number`
    FULL = 2  # the pane `number` admits no more groups
    FIRING = 3  # one group's items with an alert
    PARTS = 4  # how many records one group's last snapshot of the window `number` took, if several
    DELTA = 5  # what the flush with the revision `number` added to panes that it did not write
    PREFIX = 6  # the merge of one group's finished panes in the window `number`; it is never sent to Kafka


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
    revision: int = 0  # of the flush that made it


class Delta(msgspec.Struct, gc=False):
    """The value of a DELTA row: more sketches for some panes and groups. The lists run in parallel."""

    panes: list[int]
    groups: list[bytes]
    events: list[int]  # those of several sketches for one pane and group all stand with the first
    sketches: list[bytes]

    def add(self, key: PaneKey, pane: "Pane") -> None:
        events = pane.events
        for sketch in pane.sketches:
            self.panes.append(key.pane)
            self.groups.append(key.group)
            self.events.append(events)
            self.sketches.append(sketch)
            events = 0


class RowHead(NamedTuple):
    """What can be told of a row without reading its value."""

    revision: int
    size: int


class Pane(msgspec.Struct, gc=False):
    """Sketches whose merge is one group's pane, or a part of it."""

    sketches: list[bytes]
    events: int = 0
    size: int = 0  # in bytes
    row_size: int = 0  # of the pane's PANE row; 0 if it has none yet


def pane_value(written_ms: int, events: int, sketch: bytes) -> bytes:
    return _PANE_HEADER.pack(written_ms, events) + sketch


def written_ms_of(pane: bytes) -> int:
    return _PANE_HEADER.unpack_from(pane)[0]


def events_of(pane: bytes) -> int:
    return _PANE_HEADER.unpack_from(pane)[1]


def sketch_of(pane: bytes) -> bytes:
    return pane[_PANE_HEADER.size :]
