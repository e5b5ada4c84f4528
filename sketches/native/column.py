"""A column is many byte strings in two arrays. Records, items and sketches reach the kernels as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .compiler import BYTES, INTS, kernel
from .memory import address_of, move

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    """Row `i` is `data[offsets[i]:offsets[i + 1]]`: the layout of Arrow's large binary arrays, without nulls."""

    data: Bytes
    offsets: Ints

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> Self:
        offsets = np.zeros(len(rows) + 1, np.int64)
        np.fromiter(map(len, rows), np.int64, len(rows)).cumsum(out=offsets[1:])
        return cls(np.frombuffer(b"".join(rows), np.uint8), offsets)

    @classmethod
    def from_arrow(cls, array: Any) -> Self:
        """Shares the memory of a string or binary array that has no nulls."""
        import pyarrow as pa  # which most jobs never need to load

        array = array.cast(pa.large_binary()) if array.type not in (pa.large_binary(), pa.large_string()) else array
        _, offsets, data = array.buffers()
        if len(array) == 0:
            return cls.of([])
        return cls(
            np.frombuffer(data or b"", np.uint8), np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
        )

    @classmethod
    def joined(cls, columns: Sequence[Self]) -> Self:
        if len(columns) == 1:
            return columns[0]
        offsets = np.concatenate([[0], *(column.sizes() for column in columns)]).cumsum()
        return cls(np.concatenate([column.packed() for column in columns]), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def sizes(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def packed(self) -> Bytes:
        """Returns the rows' bytes, end to end."""
        return self.data[self.offsets[0] : self.offsets[-1]]

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(self.data, self.offsets[start : stop + 1])

    def take(self, rows: Ints) -> Self:
        return type(self)(*_take(self.data, self.offsets, rows))

    def to_arrow(self) -> Any:
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def to_list(self) -> list[bytes]:
        return list(map(BytesIO(self.packed().data).read, self.sizes().tolist()))


@kernel(BYTES, INTS, INTS)
def _take(data: Bytes, offsets: Ints, rows: Ints) -> tuple[Bytes, Ints]:
    taken_offsets = np.empty(len(rows) + 1, np.int64)
    taken_offsets[0] = 0
    for at, row in enumerate(rows):
        if not 0 <= row < len(offsets) - 1:
            raise IndexError("no such row")
        taken_offsets[at + 1] = taken_offsets[at] + offsets[row + 1] - offsets[row]
    taken = np.empty(taken_offsets[-1], np.uint8)
    for at in range(len(rows)):
        start: Any = offsets[rows[at]]
        move(address_of(taken) + taken_offsets[at], address_of(data) + start, taken_offsets[at + 1] - taken_offsets[at])
    return taken, taken_offsets
