"""These are the results of extraction: the rows that each ranking counts, and the records that were left out."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...sketches.native.column import Column, Floats, Ints


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """Rows are what one ranking counts. An event gives one row, or none, or one for each element of an array."""

    items: Column
    weights: Floats | None  # each in [0, 2^53]; None means 1 a row
    groups: Column | None  # list items, with one element for each field of `group_by`; None without it
    times_ms: Ints  # 0 where the source has no time at all


@dataclass(frozen=True, slots=True, eq=False)
class Rejects:
    """Rejects are the records of a block that were left out for one reason."""

    reason: str  # names the cause and the field, never a record's content, so that reasons are few
    records: Ints  # positions in the block
    ranking: str | None = None  # set where only this ranking left them out


@dataclass(frozen=True, slots=True, eq=False)
class Extraction:
    """An extraction is what one block means for the rankings of its source.

    Each record has one outcome: counted (by any ranking), else rejected (by any), else filtered. Tombstones,
    which give neither an event nor a reject, are the rest of the block.
    """

    rows: Mapping[str, Rows]  # by ranking
    rejects: list[Rejects]
    counted: int
    rejected: int
    filtered: int
    times_ms: Ints  # the valid event times, judged before `where`
    timed_records: Ints  # the positions of the records that have them
