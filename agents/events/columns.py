"""The two shapes that events take on their way to a sketch: decoded fields, then rows to count."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...sketches.column import Column, Floats, Ints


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


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """What one ranking counts. An event gives one row, or none, or one for each element of an array."""

    items: Column
    weights: Floats | None  # each in [0, 2^53]; None means 1 a row
    groups: Column | None  # list items, with one element for each field of `group_by`; None without it
    times_ms: Ints  # 0 where the source has no time at all


@dataclass(frozen=True, slots=True, eq=False)
class Rejects:
    """Records that were left out for one reason."""

    reason: str  # names the cause and the field, never a record's content, so that reasons are few
    records: Ints  # positions in the block
    ranking: str | None = None  # set where only this ranking left them out


@dataclass(frozen=True, slots=True, eq=False)
class Extraction:
    """What a block means for the rankings of its source.

    Each record has one outcome: counted (by any ranking), else rejected (by any), else filtered. Tombstones,
    which give neither an event nor a reject, are the rest of the block.
    """

    rows: Mapping[str, Rows]  # by ranking
    rejects: list[Rejects]
    counted: int
    rejected: int
    filtered: int
    time_span_ms: tuple[int, int] | None  # the oldest and newest valid event time, judged before `where`
    first_time_ms: int | None  # the valid event time that comes first in the block
