"""This reads a Parquet file's rows in blocks of a bounded size in bytes.

Dictionaries, run lengths and compression let a few kilobytes stand for gigabytes, and Arrow reads by the number of
rows. So the file's index decides how many rows are safe to read at once, and what was read is then measured and cut.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ....sketches.native.column import Ints
from ...decode.arrow import pc
from ...decode.reject_reasons import MAX_RECORD_BYTES
from ...failures import FatalError

MAX_ROW_BYTES = 64 * 2**20  # unpacked: the largest JSON record can hold about as many numbers
_BLOCK_BYTES = 8 * 2**20
_BLOCK_ROWS = 16_384
_READ_BYTES = 256 * 2**20  # what one read may unpack at worst
_FEW_ROWS = _READ_BYTES // MAX_RECORD_BYTES  # for a row group in which any row might be huge
_VALUE_BYTES = 16  # what a value takes besides its own bytes: an offset, and its position in lists
_BUFFER_BYTES = 2**20


def open_parquet(file: BinaryIO, **options: Any) -> Any:
    return pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True, **options)


def bounded_rows(file: BinaryIO, parquet: Any, columns: Collection[str]) -> Iterator[tuple[Any, bool]]:
    """Yields these columns in blocks, as struct arrays, each with whether it is a single row of over MAX_ROW_BYTES."""
    kind = pa.struct([field for field in parquet.schema_arrow if field.name in columns])
    for rows in _joined(_record_batches(file, parquet, columns)):
        sizes = _sizes(rows)
        block_numbers = np.cumsum(sizes) // _BLOCK_BYTES
        # A large row starts a block by its size alone. The row after it must start another.
        starts = np.flatnonzero((np.diff(block_numbers) > 0) | (sizes[:-1] > MAX_ROW_BYTES)) + 1
        for start, stop in pairwise([0, *starts.tolist(), len(rows)]):
            if sizes[start] > MAX_ROW_BYTES:
                yield pa.nulls(1, kind), True
            elif rows.type == kind:
                yield rows[start:stop], False
            else:  # this spells out dictionaries, and a slice would do that for the lists of the other rows too
                yield rows.take(np.arange(start, stop)).cast(kind), False


def _record_batches(file: BinaryIO, parquet: Any, columns: Collection[str]) -> Iterator[Any]:
    """Yields Arrow's record batches. A *leaf* is a column of plain values, which may lie in structs and lists."""
    leaves = [leaf for leaf, path in enumerate(parquet.reader.column_paths) if path[0] in columns]
    dictionaries = open_parquet(file, metadata=parquet.metadata, read_dictionary=leaves)
    for group in range(parquet.num_row_groups):
        index = parquet.metadata.row_group(group)
        if not index.num_rows:
            continue
        longest = {leaf: _longest_repeated_value(dictionaries, group, leaf) for leaf in leaves}
        encoded = [leaf for leaf in leaves if _must_stay_encoded(index.column(leaf), index.num_rows, longest[leaf])]
        source = open_parquet(file, metadata=parquet.metadata, read_dictionary=encoded) if encoded else parquet
        rows = _rows_per_read(index, longest | dict.fromkeys(encoded, 0))
        yield from source.reader.iter_batches(rows, [group], leaves, use_threads=False)


def _must_stay_encoded(chunk: Any, rows: int, longest_bytes: int) -> bool:
    """Whether a single list could repeat the values of a small dictionary to more than a read may unpack."""
    return (
        (chunk.num_values - rows) * longest_bytes > _READ_BYTES
        and chunk.physical_type == "BYTE_ARRAY"
        and chunk.total_uncompressed_size < MAX_ROW_BYTES  # each read copies the dictionary
        and not any("DELTA" in encoding for encoding in chunk.encodings)  # Arrow can't read these as a dictionary
    )


def _rows_per_read(index: Any, longest: dict[int, int]) -> int:
    """As many rows of a row group as surely fit in _READ_BYTES, or else a few. `longest` is in bytes, by leaf."""
    row_bytes = 0  # the most that one value of each leaf can take
    spare_bytes = 0  # what may lie in any of the rows: all pages, and the further elements of lists
    for leaf, longest_bytes in longest.items():
        chunk = index.column(leaf)
        if chunk.num_values * _VALUE_BYTES > index.num_rows * _READ_BYTES:
            raise FatalError(
                f"the lists in {chunk.path_in_schema} are too long: a row may take {MAX_ROW_BYTES >> 20} MiB"
            )
        value_bytes = _VALUE_BYTES + longest_bytes
        row_bytes += value_bytes
        spare_bytes += chunk.total_uncompressed_size + (chunk.num_values - index.num_rows) * value_bytes
    average_bytes = row_bytes + spare_bytes // index.num_rows
    rows = min(_BLOCK_ROWS, _BLOCK_BYTES // average_bytes, (_READ_BYTES - spare_bytes) // row_bytes)
    return max(1, rows, min(_FEW_ROWS, _READ_BYTES // average_bytes))


def _longest_repeated_value(dictionaries: Any, group: int, leaf: int) -> int:
    """The longest value that a leaf can repeat without its pages growing."""
    chunk = dictionaries.metadata.row_group(group).column(leaf)
    if chunk.physical_type != "BYTE_ARRAY":
        return max(0, dictionaries.schema.column(leaf).length)
    bound = chunk.total_uncompressed_size
    if "DELTA_BYTE_ARRAY" in chunk.encodings:  # each value may repeat the one before it
        return min(bound, MAX_RECORD_BYTES)
    if not any("DICTIONARY" in encoding for encoding in chunk.encodings):
        return 0
    if bound * chunk.num_values < _BLOCK_BYTES:
        return bound
    # The first row comes with the whole dictionary.
    values = next(dictionaries.reader.iter_batches(1, [group], [leaf], use_threads=False)).column(0)
    while values.type.num_fields:
        values = values.field(0) if pa.types.is_struct(values.type) else values.values
    if pa.types.is_dictionary(values.type) and len(values.dictionary):
        return int(_sizes(values.dictionary).max())
    return min(bound, MAX_RECORD_BYTES)


def _joined(batches: Iterator[Any]) -> Iterator[Any]:
    """Joins small record batches into struct arrays, since each block has a fixed cost."""
    held, rows, size_bytes = [], 0, 0
    for batch in batches:
        if held and (rows + len(batch) > _BLOCK_ROWS or size_bytes >= _BLOCK_BYTES or batch.schema != held[0].schema):
            yield _as_struct(held)
            held, rows, size_bytes = [], 0, 0
        held.append(batch)
        rows, size_bytes = rows + len(batch), size_bytes + batch.get_total_buffer_size()
    if held:
        yield _as_struct(held)


def _as_struct(batches: list[Any]) -> Any:
    return (pa.concat_batches(batches) if batches[1:] else batches[0]).to_struct_array()


def _sizes(array: Any) -> Ints:
    """About how many bytes each element takes once dictionaries are spelled out."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _sizes(array.storage)
    if pa.types.is_dictionary(kind):
        sizes = np.append(_sizes(array.dictionary), _VALUE_BYTES)
        return sizes[array.indices.cast(pa.int64()).fill_null(len(sizes) - 1).to_numpy()]
    if pa.types.is_struct(kind):
        return sum(map(_sizes, array.flatten()), np.zeros(len(array), np.int64))
    if pa.types.is_map(kind):
        return _sizes(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if kind.num_fields:  # a list
        ends = np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy())
        return np.diff(np.append(0, np.cumsum(_sizes(array.flatten())))[ends], prepend=0) + _VALUE_BYTES
    if kind in (pa.string_view(), pa.binary_view()):
        return _sizes(array.cast(pa.large_binary()))
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind):
        return pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64) + _VALUE_BYTES
    return np.full(len(array), _VALUE_BYTES)
