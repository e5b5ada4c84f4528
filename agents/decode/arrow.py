"""These helpers connect our columns to Arrow, which is slow to import: only modules that need it import this one."""

from typing import Any

import pyarrow as pa
import pyarrow.compute

from ...sketches.native.column import Column, Mask

pc: Any = pyarrow.compute  # its functions are made on import, so they have no types


def as_strings(texts: Column) -> Any:
    return texts.to_arrow().view(pa.large_string())


def as_mask(booleans: Any) -> Mask:
    return booleans.fill_null(False).to_numpy(zero_copy_only=False)
