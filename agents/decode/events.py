"""Events are what decoding gives: the fields that the rankings use, as one column of items for each field."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from ...sketches.native.column import Column, Ints


@dataclass(frozen=True, slots=True, eq=False)
class Values:
    """This is one field of many events, encoded as items. A field that an event lacks is null."""

    items: Column
    parents: Ints | None = None  # for a path with `[]`, each element's event, ascending; else one item an event


@dataclass(frozen=True, slots=True, eq=False)
class Events:
    """These are the fields of the records in a block that could be decoded, and the reasons why others could not."""

    fields: Mapping[str, Values]  # by the field's path, as it is written in the settings
    records: Ints  # for each event, the position of its record in the block, ascending
    undecodable: Mapping[str, Ints]  # by reject reason, the positions of the records that gave no event
    timestamps_ms: Ints | None = None  # each event's record timestamp; files have none


class ValueDecoder(Protocol):
    """A value decoder reads one format. It takes a column with the bytes of one record in each row."""

    def decode(self, values: Column) -> Events: ...
