"""This reads CSV as events. A cell has no type, so it is judged by what it spells and how the ranking uses it."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .....config.conditions import Condition
from .....config.settings import Ranking, Source
from .....sketches.items.arrays import encode_array
from .....sketches.items.format import NULL
from .....sketches.native.ascii import DOT, MINUS, ZERO, digits, peek
from .....sketches.native.column import Bytes, Column, Floats, Ints, Mask
from .....sketches.native.compiler import BYTES, INTS, kernel
from .....sketches.native.memory import address_of, load8
from ....decode.arrow import as_strings, pc
from ....decode.events import Events
from ....decode.paths import one_each
from ....decode.text_bytes import as_text
from ....failures import FatalError
from ...source import EventBlock
from ..lines import whole_lines
from ..options import FileOptions, columns_named
from .layout import layout_of
from .numerals import Numerals
from .rows import RowReader

_SHORT_ROWS = "some rows have fewer cells than the header; the last ones were taken to be empty"
_MAX_DIGITS = 15  # every such number survives float64, here and in whatever reads our JSON


def csv_blocks(
    chunks: Iterator[bytes], paths: Sequence[str], source: Source, ranking: Ranking, options: FileOptions
) -> Iterator[EventBlock]:
    chunks = whole_lines(chunks)
    head = next(chunks, b"")
    head += next(chunks, b"")  # it may be a last line that has no end
    if not head.strip():
        return
    layout = layout_of(head, paths, "\t" if options.format == "tsv" else options.delimiter)
    columns = {path: columns_named(path, layout.names)[0] for path in paths}
    distinct = sorted(set(columns.values()))
    numerals = {path: Numerals(path, options.decimal, layout.dialect.delimiter) for path in _numeric_paths(ranking)}
    shown = _shown_paths(source, ranking)
    notes = [f"the header is on line {layout.first_line}; what is above it was skipped"] * (layout.first_line > 1)

    for cells in RowReader(layout, distinct).read(chain([head], chunks)):
        fields, lines = {}, cells.rows + cells.first_line
        for path, column in columns.items():
            texts = _trimmed(cells.columns[distinct.index(column)], lines, is_checked=options.encoding is None)
            items = Column.from_arrow(numerals[path].plain(texts, lines) if path in numerals else texts)
            fields[path] = one_each(path, _typed(items, with_numbers=path in shown))
        all_lines = np.arange(cells.first_line, cells.first_line + cells.lines)
        events = Events(fields, cells.rows, cells.refused)
        yield EventBlock(events, all_lines, notes=notes + [_SHORT_ROWS] * cells.has_short_rows)


def _conditions(ranking: Ranking) -> Iterator[tuple[str, Condition]]:
    for path, condition in ranking.where.items():
        while condition:
            yield path, condition
            condition = condition.negated


def _numeric_paths(ranking: Ranking) -> set[str]:
    compared = (
        path
        for path, condition in _conditions(ranking)
        if any(type(operand) in (int, float) for operand in (*condition.limits().values(), *condition.one_of))
    )
    return {*ranking.weight, *compared}


def _shown_paths(source: Source, ranking: Ranking) -> set[str]:
    """The fields that appear in snapshots, less those that something needs as text."""
    terms = (*ranking.item, *ranking.group_by)
    texts = {term.field for term in terms if term.extract} | {path for path, it in _conditions(ranking) if it.prefix}
    return {term.field for term in terms} - texts - {source.time and source.time.field}


def _trimmed(cells: Column, lines: Ints, *, is_checked: bool) -> Any:
    """Arrow text without the space around it."""
    texts = as_text(cells)
    if is_checked and len(texts.packed()) != len(cells.packed()):
        line = lines[np.argmax(texts.sizes() != cells.sizes())]
        raise FatalError(
            f"line {line:,} is not UTF-8: pass --encoding, such as windows-1252, or utf-8 to keep stray bytes as \\xNN"
        )
    return pc.utf8_trim_whitespace(as_strings(texts))


def _typed(cells: Column, *, with_numbers: bool) -> Column:
    """An empty cell is null. A cell is a number only if that prints as written, less a `.0`: 007 and 1.10 are text."""
    is_empty = cells.sizes() == 0
    numbers, is_number = _numbers(cells.data, cells.offsets) if with_numbers else (np.empty(0), np.zeros(0, np.bool_))
    if not is_empty.any() and not len(numbers):
        return cells
    rows = np.where(is_empty, len(cells), np.arange(len(cells)))
    rows[np.flatnonzero(is_number)] = len(cells) + 1 + np.arange(len(numbers))
    wholes = numbers.astype(np.int64)
    encoded = encode_array(wholes if (wholes == numbers).all() else numbers)
    return Column.joined([cells, Column.of([bytes([NULL])]), encoded]).take(rows)


@kernel(BYTES, INTS)
def _numbers(data: Bytes, offsets: Ints) -> tuple[Floats, Mask]:
    numbers, is_number = np.empty(len(offsets) - 1), np.zeros(len(offsets) - 1, np.bool_)
    found = 0
    for row in range(len(is_number)):
        start, end = address_of(data) + offsets[row], address_of(data) + offsets[row + 1]
        sign = -1 if peek(start, end) == MINUS else 1
        start += sign < 0
        whole, point = digits(start, end, _MAX_DIGITS)
        if point == start or (load8(start) == ZERO and point > start + 1):
            continue
        number = float(whole)
        if peek(point, end) == DOT:
            decimals, stop = digits(point + 1, end, _MAX_DIGITS - (point - start))
            scale = 10 ** (stop - point - 1)
            number = (whole * scale + decimals) / scale  # both are exact, so this rounds correctly
            has_no_padding = stop == point + 2 or decimals % 10 != 0
            is_number[row] = stop == end and has_no_padding and (number >= 1e-4 or (number == 0 and sign > 0))
        else:
            is_number[row] = point == end and (whole > 0 or sign > 0)
        numbers[found] = sign * number
        found += is_number[row]
    return numbers[:found], is_number
