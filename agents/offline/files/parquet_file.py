"""Parquet as fields. Only the wanted columns are read, and paths are followed in Arrow."""

import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ....config.values import nearest
from ....sketches.items.arrays import encode_array
from ....sketches.native.column import Column, Ints
from ...decode.events import Events, Values
from ...decode.text_bytes import as_text
from ...failures import FatalError
from .batches import Batch, places_of
from .parquet_rows import MAX_ROW_BYTES, bounded_rows, open_parquet

pc: Any = pyarrow.compute  # its functions are made on import, so they have no types

_TOO_LARGE = f"the row takes more than {MAX_ROW_BYTES >> 20} MiB"


def spooled_batches(chunks: Iterator[bytes], paths: Sequence[str]) -> Iterator[Batch]:
    """Parquet keeps its index at the end, so what comes through a pipe goes to a temporary file first."""
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        yield from parquet_batches(copy, paths)


def parquet_batches(file: BinaryIO, paths: Sequence[str]) -> Iterator[Batch]:
    try:
        parquet = open_parquet(file)
        names = parquet.schema_arrow.names
        columns = {names[_first_step(path, names, path)[0]] for path in paths}
        first = 1
        for rows, is_too_large in bounded_rows(file, parquet, columns):
            positions = np.arange(len(rows))
            kept = 0 if is_too_large else len(rows)
            fields = {path: _values(rows[:kept], f".{path}", None, path) for path in paths}
            refused = {_TOO_LARGE: positions} if is_too_large else {}
            yield Batch(Events(fields, positions[:kept], refused), positions + first, unit="row")
            first += len(rows)
    except MemoryError:
        raise FatalError("a page or a row of the Parquet data does not fit in memory") from None
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise FatalError(f"the Parquet data is cut short, damaged or not supported ({error})") from None


def _first_step(steps: str, names: list[str], path: str) -> tuple[int, str]:
    """Which of the names the steps start with, and the rest of them. A dot may be part of a name."""
    for end in range(1, len(steps) + 1):
        if (end == len(steps) or steps.startswith((".", "[]"), end)) and (places := places_of(steps[:end], names)):
            if len(places) > 1:
                raise FatalError(f"several columns are named {path}")
            return places[0], steps[end:]
    before = path.removesuffix(steps)
    raise FatalError(f"there is no column {path}{nearest(path, (before + name for name in names))}")


def _values(array: Any, steps: str, events: Ints | None, path: str) -> Values:
    if array.type in (pa.string_view(), pa.binary_view()):  # most of Arrow's functions take no views
        array = array.cast(pa.large_binary()).view(pa.large_string())
    kind = array.type
    is_list = hasattr(kind, "value_field") and not pa.types.is_map(kind)
    if not steps:
        return Values(_items(array), events)
    if steps.startswith("[]"):
        sizes = pc.list_value_length(array).fill_null(0) if is_list else array.is_valid().cast(pa.int64())
        events = np.repeat(np.arange(len(array)) if events is None else events, sizes.to_numpy())
        return _values(array.flatten() if is_list else array.drop_null(), steps[2:], events, path)
    if pa.types.is_map(kind):
        key = steps[1:].partition("[]")[0]
        key = key.partition(".")[0] if pa.types.is_struct(kind.item_type) else key
        found = pc.map_lookup(array, pa.scalar(key).cast(kind.key_type), "last")
        return _values(found, steps[1 + len(key) :], events, path)
    if not pa.types.is_struct(kind):
        hint = f"; did you mean {path.removesuffix(steps)}[]{steps}?" if is_list else ""
        raise FatalError(f"there is no column {path}{hint}")
    place, rest = _first_step(steps[1:], kind.names, path)
    return _values(pc.struct_field(array, [place]), rest, events, path)


def _items(array: Any) -> Column:
    """Arrow spells dates, times and decimals far faster than Python does."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if pa.types.is_timestamp(kind):
        texts = array.view(pa.timestamp(kind.unit)).cast(pa.string())
        texts = pc.binary_join_element_wise(pc.binary_replace_slice(texts, 10, 11, "T"), "Z" if kind.tz else "", "")
        return encode_array(texts)
    if pa.types.is_date(kind) or pa.types.is_time(kind) or pa.types.is_decimal(kind):
        return encode_array(array.cast(pa.string()))
    if pa.types.is_duration(kind):
        return encode_array(array.cast(pa.int64()))
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):  # nothing has checked that they are UTF-8
        texts = as_text(Column.from_arrow(array)).to_arrow().view(pa.large_string())
        return encode_array(pc.if_else(array.is_valid(), texts, None) if array.null_count else texts)
    if pa.types.is_floating(kind):
        return encode_array(array.to_numpy(zero_copy_only=False))
    return encode_array(array)
