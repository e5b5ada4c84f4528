"""This splits a CSV file into rows, and gives their wanted cells.

Arrow reads a chunk in which every line is one full row. It can't pad a short row, name a line, or get past a quote
that never closes, so Python's `csv` reads the other chunks. Both give the same cells.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .....sketches.native.column import Column, Ints
from ....decode.arrow import as_strings, pc
from ....decode.reject_reasons import MAX_RECORD_BYTES, REASON_TEXTS, TOO_LARGE
from ..lines import lines_in
from .layout import Layout

arrow_csv: Any = pyarrow.csv

_BYTES_AS_TEXT = "latin-1"  # one character a byte, whatever the bytes are
_BYTE_ORDER_MARK = "\xef\xbb\xbf"
_TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)


@dataclass(frozen=True, slots=True, eq=False)
class Cells:
    """These are the wanted cells of one chunk. Positions count its lines from 0."""

    columns: list[Column]
    rows: Ints  # the position of each row in the columns
    first_line: int
    lines: int
    refused: dict[str, Ints] = field(default_factory=dict)  # by reason
    has_short_rows: bool = False


class RowReader:
    """A row reader gives the cells of some columns, and rejects what is no row of the table."""

    def __init__(self, layout: Layout, columns: Sequence[int]) -> None:
        self._dialect, self._columns, self._width = layout.dialect, columns, len(layout.names)
        self._header = [name.strip().encode().decode(_BYTES_AS_TEXT) for name in layout.names]
        self._header_lines, self._first_name = layout.last_line, layout.names[columns[0]].strip()

    def read(self, chunks: Iterable[bytes]) -> Iterator[Cells]:
        """`chunks` are whole lines, the first of them with the header."""
        first_line, unread = self._header_lines + 1, b""
        for index, (chunk, following) in enumerate(pairwise(chain(chunks, [None]))):
            assert chunk is not None
            if index == 0:
                chunk = chunk[lines_in(chunk).offsets[self._header_lines] :]
            lines = lines_in(chunk := unread + chunk)
            cells = self._by_arrow(chunk, lines, first_line) if following and chunk else None
            cells = cells or self._by_python(lines, first_line, is_last=following is None)
            first_line, unread = first_line + cells.lines, chunk[lines.offsets[cells.lines] :]
            yield cells

    def _by_arrow(self, chunk: bytes, lines: Column, first_line: int) -> Cells | None:
        if not self._suits_arrow(chunk, lines):
            return None
        names = [str(index) for index in range(self._width)]
        wanted = [names[index] for index in self._columns]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(chunk),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(chunk) + 1, column_names=names),
                arrow_csv.ParseOptions(delimiter=self._dialect.delimiter, quote_char=self._dialect.quote or False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.large_binary()), include_columns=wanted),
            )
        except pa.ArrowInvalid:
            return None
        first_cells = pc.ascii_trim(table.column(0).cast(pa.large_string(), safe=False), '" \ufeff')
        may_repeat_header = pc.index(first_cells, self._first_name).as_py() >= 0
        if table.num_rows != len(lines) or may_repeat_header:
            return None
        columns = [Column.from_arrow(column.combine_chunks()) for column in table.columns]
        return Cells(columns, np.arange(len(lines)), first_line, len(lines))

    def _suits_arrow(self, chunk: bytes, lines: Column) -> bool:
        delimiter, quote = self._dialect.delimiter, self._dialect.quote or ""
        if self._dialect.escape or lines.sizes().max() > MAX_RECORD_BYTES:
            return False
        if not Column.from_arrow(pc.ascii_ltrim(as_strings(lines), f"{delimiter}{quote} \t\r\n")).sizes().all():
            return False  # a blank row
        if not quote or quote.encode() not in chunk:
            return True
        spaced_quotes = pc.match_substring_regex(lines.to_arrow(), rf"(^|\x{ord(delimiter):02x}) +{quote}")
        last_line = chunk[lines.offsets[-2] :].decode(_BYTES_AS_TEXT)
        return not spaced_quotes.true_count and self._alone(last_line) is not None

    def _by_python(self, lines: Column, first_line: int, *, is_last: bool) -> Cells:
        texts = [line.decode(_BYTES_AS_TEXT) for line in lines.to_list()]
        rows, done = self._split(texts, is_last)
        kept: dict[int, list[str]] = {}
        refused: dict[str, list[int]] = defaultdict(list)
        rows = {
            at: cells
            for at, cells in rows.items()
            # Of a line that is too long we have only a part, so it may not be blank.
            if cells is None or "".join(cells).strip(" \t\r\n") or len(texts[at]) > MAX_RECORD_BYTES
        }
        last_row = max(rows, default=None) if is_last else None
        for at, cells in rows.items():
            if cells is None:
                refused["the row has a quote that is never closed"].append(at)
            elif reason := self._reject_reason(cells, len(texts[at]), at == last_row):
                refused[reason].append(at)
            else:
                kept[at] = cells
        columns = [
            Column.of([cells[index].encode(_BYTES_AS_TEXT) if index < len(cells) else b"" for cells in kept.values()])
            for index in self._columns
        ]
        named = max(at for at, name in enumerate(self._header) if name) + 1
        positions = {reason: np.array(ats) for reason, ats in refused.items()}
        has_short_rows = min(map(len, kept.values()), default=named) < named
        return Cells(columns, np.fromiter(kept, np.int64), first_line, done, positions, has_short_rows)

    def _split(self, lines: list[str], is_last: bool) -> tuple[dict[int, list[str] | None], int]:
        """The rows by their first line, and how many lines they take. A row may go on in the next chunk."""
        rows: dict[int, list[str] | None] = {}
        done, unread = 0, iter(lines)
        while done < len(lines):
            start, reader = done, self._dialect.reader(unread, strict=True)
            try:
                for cells in reader:
                    rows[done] = cells
                    done = start + reader.line_num
            except csv.Error:
                stop = start + reader.line_num
                if stop == len(lines) and not is_last and sum(map(len, lines[done:])) <= MAX_RECORD_BYTES:
                    break
                # A stray quote must not swallow the rows below it. The line that ended it gets a fresh start.
                resume = max(done + 1, stop - 1)
                rows |= {at: self._alone(lines[at]) for at in range(done, resume)}
                done, unread = resume, map(lines.__getitem__, range(resume, len(lines)))
        return rows, done

    def _alone(self, line: str) -> list[str] | None:
        """The cells of one line, or None if it leaves a quote open."""
        cells = next(self._dialect.reader([line.rstrip("\r\n") + "\n"], strict=False), [])
        return None if cells and cells[-1].endswith("\n") else cells

    def _reject_reason(self, cells: list[str], size_bytes: int, is_last: bool) -> str | None:
        if size_bytes > MAX_RECORD_BYTES:
            return REASON_TEXTS[TOO_LARGE]
        if self._width == 1:
            return None
        if len(cells) == 1:
            return "the row has no separator"
        if len(cells) > self._width and "".join(cells[self._width :]).strip():
            return "the row has more cells than the header: a separator inside a cell needs quotes"
        if cells[1].strip(" ") == self._header[1] and self._is_header(cells):
            return "the row repeats the header"
        if is_last and _is_total(cells):
            return "the last row is a total"
        return None

    def _is_header(self, cells: list[str]) -> bool:
        first = cells[0].removeprefix(_BYTE_ORDER_MARK).strip('" ')
        return [first, *(cell.strip(" ") for cell in cells[1:])] == self._header


def _is_total(cells: list[str]) -> bool:
    label, *others = (cell.strip() for cell in cells if cell.strip(" \t\r\n"))
    return bool(_TOTAL.fullmatch(label)) and not re.search(r"[A-Za-z]{4}|\d[-/:]\d", " ".join(others))
