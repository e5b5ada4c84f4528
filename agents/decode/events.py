"""What decoding gives: the wanted fields of many events, as columns of items."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...sketches.native.column import Column, Ints


@dataclass(frozen=True, slots=True, eq=False)
class Values:
    """One field of many events, encoded as items. A field that an event lacks is null."""

    items: Column
    # For a path with `[]`: the event that each element came from, ascending. Otherwise there is one item an event.
    events: Ints | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Events:
    """The configured fields of the records that could be decoded."""

    fields: Mapping[str, Values]  # by the field's path, as it is written in the settings
    records: Ints  # for each event, the position of its record in the block, ascending
    undecodable: Mapping[str, Ints]  # by reason, the positions of the records that gave no event
    timestamps_ms: Ints | None = None  # each event's record timestamp; files have none
