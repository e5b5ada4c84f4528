"""This is what the user says about files: how they are written, and the names of their columns."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class FileOptions:
    """These options say how files are written. What is None is inferred from a file's name and first bytes."""

    format: str | None = None
    records: str | None = None  # the path of an array inside a JSON document
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None


def columns_named(name: str, names: Sequence[str]) -> list[int]:
    """The indexes of the columns of exactly this name, or else of those that differ in letter case or spacing only."""
    exact = [at for at, other in enumerate(names) if other.strip() == name.strip()]
    return exact or [at for at, other in enumerate(names) if _folded(other) == _folded(name)]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())
