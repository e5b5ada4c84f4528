"""This reads a Parquet file as events. It reads only the wanted columns, and walks paths through Arrow's arrays."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from ....config.values import nearest
from ....sketches.items.arrays import encode_array
from ....sketches.native.column import Column, Ints
from ...decode.arrow import as_mask, as_strings, pc
from ...decode.events import Events, Values
from ...decode.paths import Names, names_of, possible_keys, split_at_array, walk, written
from ...decode.text_bytes import as_text
from ...failures import FatalError
from ..source import EventBlock
from .options import columns_named
from .parquet_rows import MAX_ROW_BYTES, bounded_rows, open_parquet

_TOO_LARGE = f"the row takes more than {MAX_ROW_BYTES >> 20} MiB"


def spooled_blocks(chunks: Iterator[bytes], paths: Sequence[str]) -> Iterator[EventBlock]:
    """Parquet keeps its index at the end, so what comes through a pipe goes to a temporary file first."""
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        yield from parquet_blocks(copy, paths)


def parquet_blocks(file: BinaryIO, paths: Sequence[str]) -> Iterator[EventBlock]:
    try:
        parquet = open_parquet(file)
        columns = parquet.schema_arrow.names
        wanted = {columns[_column_for(path, names_of(path), columns)[0]] for path in paths}
        first = 1
        for rows, is_too_large in bounded_rows(file, parquet, wanted):
            positions = np.arange(len(rows))
            kept = 0 if is_too_large else len(rows)
            fields = {path: _values(rows[:kept], path) for path in paths}
            undecodable = {_TOO_LARGE: positions} if is_too_large else {}
            yield EventBlock(Events(fields, positions[:kept], undecodable), positions + first, unit="row")
            first += len(rows)
    except MemoryError:
        raise FatalError("a page or a row of the Parquet data does not fit in memory") from None
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise FatalError(f"the Parquet data is cut short, damaged or not supported ({error})") from None


def _column_for(path: str, names: Names, columns: list[str]) -> tuple[int, Names]:
    """The index of the column that `names`, the rest of a path, starts with; and the names after it."""
    for key, rest in possible_keys(names):
        if key and (found := columns_named(key, columns)):
            if len(found) > 1:
                raise FatalError(f"several columns are named {path}")
            return found[0], rest
    before = path.removesuffix(written(names))
    raise FatalError(f"there is no column {path}{nearest(path, (before + column for column in columns))}")


def _values(rows: Any, path: str) -> Values:
    array, parents = walk(path, rows, partial(_into_objects, path), _into_arrays)
    return Values(_items(_without_views(array)), parents)


def _into_objects(path: str, array: Any, names: Names) -> tuple[Any, Names]:
    """Goes into a map or a struct. Parquet has a schema, so a name that it lacks is an error, not a null."""
    kind = array.type
    if pa.types.is_map(kind):
        key, rest = (names[:1], names[1:]) if pa.types.is_struct(kind.item_type) else split_at_array(names)
        return pc.map_lookup(array, pa.scalar(written(key)).cast(kind.key_type), "last"), rest
    if not pa.types.is_struct(kind):
        tail = "." + written(names)
        hint = f"; did you mean {path.removesuffix(tail)}[]{tail}?" if _is_list(kind) else ""
        raise FatalError(f"there is no column {path}{hint}")
    column, rest = _column_for(path, names, kind.names)
    return pc.struct_field(array, [column]), rest


def _into_arrays(array: Any) -> tuple[Any, Ints]:
    """Goes into lists. Any other value that is not null is its own only element."""
    if not _is_list(array.type):
        array = _without_views(array)
        return array.drop_null(), np.flatnonzero(as_mask(array.is_valid()))
    return array.flatten(), np.repeat(np.arange(len(array)), pc.list_value_length(array).fill_null(0).to_numpy())


def _is_list(kind: Any) -> bool:
    return hasattr(kind, "value_field") and not pa.types.is_map(kind)


def _without_views(array: Any) -> Any:
    """Most of Arrow's functions take no views."""
    is_view = array.type in (pa.string_view(), pa.binary_view())
    return array.cast(pa.large_binary()).view(pa.large_string()) if is_view else array


def _items(array: Any) -> Column:
    """Encodes an array as items. Dates, times and decimals become text, which Arrow spells far faster than Python."""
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
        texts = as_strings(as_text(Column.from_arrow(array)))
        return encode_array(pc.if_else(array.is_valid(), texts, None) if array.null_count else texts)
    if pa.types.is_floating(kind):
        return encode_array(array.to_numpy(zero_copy_only=False))
    return encode_array(array)
