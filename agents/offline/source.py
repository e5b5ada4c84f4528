"""A bounded source is any iterable of event blocks that ends. `files/formats.py` makes one from a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...sketches.native.column import Column, Ints
from ..decode.events import Events


@dataclass(frozen=True, slots=True, eq=False)
class EventBlock:
    """An event block is some decoded records, with what it takes to tell the user where each of them is."""

    events: Events
    record_numbers: Ints  # for each position in the block, the number by which the user can find that record
    unit: str = "line"  # what those numbers count
    notes: Sequence[str] = ()  # what the user should know about the way these records were read
    json_records: Column | None = None  # in which to look for the name that the user meant

    def location(self, position: int) -> str:
        return f"{self.unit} {self.record_numbers[position]:,}"
