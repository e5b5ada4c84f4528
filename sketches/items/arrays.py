"""NumPy and Arrow arrays to items. Arrow takes 30 MB to load, so what every job runs doesn't import this."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..native.column import Bytes, Column, Ints
from ..native.compiler import INTS, kernel
from ..native.memory import address_of
from .codec import encode, from_numpy
from .format import INTEGER, NULL, SIGN, put_number

_TEXT = (pa.string(), pa.large_string(), pa.string_view())


def encode_array(values: Any) -> Column:
    """What `encode` gives for the array's values."""
    if (integers := integers_of(values)) is not None:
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
    return isinstance(values, pa.Array) and values.type in _TEXT


def integers_of(values: Any) -> Ints | None:
    """The values of an array that holds nothing but integers which fit in 64 signed bits."""
    if isinstance(values, pa.Array) and pa.types.is_integer(values.type) and not values.null_count:
        values = values.to_numpy()
    if (
        not isinstance(values, np.ndarray)
        or values.ndim != 1
        or values.dtype.kind not in "iu"
        or hasattr(values, "mask")
    ):
        return None
    fits = np.can_cast(values.dtype, np.int64) or values.max(initial=0) < 2**63
    return np.ascontiguousarray(values, np.int64) if fits else None


@kernel(INTS)
def _encode_integers(values: Ints) -> tuple[Bytes, Ints]:
    data = np.empty(9 * len(values), np.uint8)
    offsets = np.empty(len(values) + 1, np.int64)
    offsets[0] = 0
    for row in range(len(values)):
        offsets[row + 1] = 9 * row + put_number(address_of(data) + 9 * row, INTEGER, values[row] ^ SIGN)
    return data, offsets
