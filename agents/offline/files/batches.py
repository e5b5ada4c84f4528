"""What every reader of files is asked for, and what it gives."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from ....sketches.native.column import Column, Ints
from ...decode.events import Events


@dataclass(frozen=True, slots=True)
class FileOptions:
    """What the user said about the files. The rest is read from their names and first bytes."""

    format: str | None = None
    records: str | None = None  # the path of an array inside a JSON document
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    events: Events
    places: Ints  # for each record's position, the line that it starts on, or its row where there are no lines
    unit: str = "line"
    notes: Sequence[str] = ()  # what the user should know about the way these records were read
    json_records: Column | None = None  # in which to look for the name that the user meant


def places_of(name: str, names: Sequence[str]) -> list[int]:
    """The columns of exactly this name, or else those that differ from it in letter case or spacing only."""
    exact = [at for at, other in enumerate(names) if other.strip() == name.strip()]
    return exact or [at for at, other in enumerate(names) if _folded(other) == _folded(name)]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())
