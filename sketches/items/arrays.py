"""This module turns NumPy and Arrow arrays into items. It stands apart because Arrow takes 30 MB to load."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..native.column import Bytes, Column, Ints
from ..native.compiler import INTS, kernel
from ..native.memory import address_of
from .codec import encode, from_numpy
from .format import INTEGER, NULL, NUMBER_BYTES, SIGN, put_number

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def encode_array(values: Any) -> Column:
    """Returns what `encode` gives for the array's values."""
    if (integers := _as_int64(values)) is not None:
        return Column(*_encode_integers(integers))
    if isinstance(values, np.ndarray):
        return encode(from_numpy(values))
    if hasattr(values, "chunks"):
        return Column.joined([encode_array(chunk) for chunk in values.chunks] or [encode([])])
    if pa.types.is_dictionary(values.type):
        return encode_array(values.dictionary_decode())
    if is_text(values):
        return Column.from_arrow(
            values.cast(pa.large_binary()).fill_null(bytes([NULL])) if values.null_count else values
        )
    return encode(values.to_pylist())


def is_text(values: Any) -> bool:
    return isinstance(values, pa.Array) and values.type in _TEXT_TYPES


def _as_int64(values: Any) -> Ints | None:
    """Returns the values of an array that holds nothing but integers which fit in 64 signed bits."""
    if isinstance(values, pa.Array) and pa.types.is_integer(values.type) and not values.null_count:
        values = values.to_numpy()
    is_flat = isinstance(values, np.ndarray) and values.ndim == 1 and not hasattr(values, "mask")
    if not is_flat or values.dtype.kind not in "iu":
        return None
    fits = np.can_cast(values.dtype, np.int64) or values.max(initial=0) < 2**63
    return np.ascontiguousarray(values, np.int64) if fits else None


@kernel(INTS)
def _encode_integers(values: Ints) -> tuple[Bytes, Ints]:
    data, offsets = np.empty(NUMBER_BYTES * len(values), np.uint8), np.zeros(len(values) + 1, np.int64)
    for row in range(len(values)):
        at = NUMBER_BYTES * row
        offsets[row + 1] = at + put_number(address_of(data) + at, INTEGER, values[row] ^ SIGN)
    return data, offsets
