"""This finds out how a CSV file is written, and where its header is."""

import csv
import io
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any

import duckdb

from .....config.values import nearest
from ....decode.reject_reasons import MAX_RECORD_BYTES
from ....failures import FatalError
from ..options import columns_named

_SAMPLE_LINES = 100
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_SNIFF = """SELECT Delimiter, Quote, Escape
    FROM sniff_csv(?, all_varchar = true, null_padding = true, ignore_errors = true, comment = '')"""
_NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass(frozen=True, slots=True)
class Dialect:
    """A dialect is the characters that separate and quote cells."""

    delimiter: str
    quote: str | None = '"'
    escape: str | None = None

    def reader(self, lines: Iterable[str], *, strict: bool) -> Any:
        csv.field_size_limit(2 * MAX_RECORD_BYTES)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )


@dataclass(frozen=True, slots=True)
class Layout:
    """A layout is a file's dialect and its header."""

    dialect: Dialect
    names: list[str]
    first_line: int  # of the header, from 1
    last_line: int


def layout_of(head: bytes, wanted: Sequence[str], delimiter: str | None) -> Layout:
    """The header is the row that names every wanted column, which also shows whether the sniffer was right."""
    sample = b"\n".join(head.splitlines()[:_SAMPLE_LINES]) + b"\n"
    sniffed = _sniffed(sample)
    dialects = [sniffed] if delimiter in (None, sniffed.delimiter) else []
    dialects += [Dialect(other) for other in delimiter or _DELIMITERS]
    text = sample.decode(errors="backslashreplace")
    layouts = [layout for dialect in dialects for layout in _possible_headers(text, dialect)]
    if not layouts:
        raise FatalError(f"there is no header in the first {_SAMPLE_LINES} lines")

    def missing(layout: Layout) -> list[str]:
        return [name for name in wanted if not columns_named(name, layout.names)]

    best = max(layouts, key=lambda layout: (-len(missing(layout)), _filled(layout.names)))
    if absent := missing(best):
        raise FatalError("\n".join(_no_column(name, best) for name in absent))
    for name in wanted:
        if len(columns_named(name, best.names)) > 1:
            raise FatalError(f"several columns are named {name}: rename all but one")
    if len(best.names) == 1:  # a list, whose commas are text
        return Layout(Dialect(_NO_DELIMITER), best.names, best.first_line, best.last_line)
    return best


def _sniffed(sample: bytes) -> Dialect:
    """Has DuckDB guess the dialect. It sees only a copy of the sample, under a name of ours."""
    delimiter, quote, escape = ",", '"', '"'
    with tempfile.TemporaryDirectory() as folder, suppress(duckdb.Error):
        copy = Path(folder) / "sample.csv"
        copy.write_text(sample.decode(errors="replace"), "utf-8")
        with duckdb.connect(config={"threads": 1, **_NO_EXTENSIONS}) as database:
            delimiter, quote, escape = database.execute(_SNIFF, [str(copy)]).fetchall()[0]
    # It takes two apostrophes for quotes, and finds no quotes where the sample has none, or has a stray one.
    if quote == "'" and sample.startswith(b"'"):
        return Dialect(delimiter, quote)
    if quote != '"' and delimiter == "\t" and b'"' in sample:
        return Dialect(delimiter, None)
    return Dialect(delimiter, '"', escape if escape == "\\" else None)


def _possible_headers(text: str, dialect: Dialect) -> Iterator[Layout]:
    """The first row, and those that have only titles above them: rows with gaps, or rows that a blank one sets off."""
    reader, rows, last_line = dialect.reader(io.StringIO(text), strict=False), [], 0
    with suppress(csv.Error):
        for cells in reader:
            rows.append(Layout(dialect, cells, last_line + 1, last_line := reader.line_num))
    filled = [_filled(row.names) for row in rows]
    usual = mode([count for count in reversed(filled) if count] or [1])
    wide_rows, in_table = 0, False
    for row, count in zip(rows, filled, strict=True):
        if count and not in_table and wide_rows < 10:
            yield row
        is_wide = count >= usual and not row.names[0].startswith("#")
        wide_rows, in_table = wide_rows + is_wide, is_wide or (in_table and count > 0)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _no_column(name: str, layout: Layout) -> str:
    hint = nearest(name, filter(None, (other.strip()[:100] for other in layout.names)))
    if any("\\x" in other for other in layout.names):
        hint += " (the header is not UTF-8: pass --encoding, such as windows-1252)"
    elif len(layout.names) == 1:
        hint += " (read as CSV; a log needs --pattern, and an unusual separator --delimiter)"
    return f"the header on line {layout.first_line} has no column {name}{hint}"
