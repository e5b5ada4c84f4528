"""Items as text, and the derivations that work on text: `extract` and `lower`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...sketches.items.codec import tags
from ...sketches.items.format import INTEGER, NULL, OBJECT, TEXT
from ...sketches.native.column import Bytes, Column, Mask

_ENCODED_INTEGER = np.dtype([("tag", "u1"), ("bits", ">i8")])


def read_texts(items: Column, item_tags: Bytes) -> Any:
    """An Arrow array, null where an item is neither text nor an integer: `404` starts with 4 as `"404"` does."""
    texts, integers = _texts_where(items, item_tags == TEXT), item_tags == INTEGER
    if not integers.any():
        return texts
    values = items.take(np.flatnonzero(integers)).packed().view(_ENCODED_INTEGER)["bits"] ^ -(2**63)
    spelled = pa.array(values).cast(pa.large_string())
    return pc.call_function("replace_with_mask", [texts, pa.array(integers), spelled])


def extracted(texts: Any, item_tags: Bytes, pattern: str) -> Column:
    """The pattern's one group, or null where it doesn't match. What has no text and is not null becomes an OBJECT."""
    distinct = texts.dictionary_encode()
    matches = pc.call_function("extract_regex", [distinct.dictionary], pc.ExtractRegexOptions(pattern))
    parts = Column.from_arrow(matches.flatten()[0].cast(pa.large_binary()).fill_null(bytes([NULL])))
    if not texts.null_count:
        return parts.take(distinct.indices.to_numpy().astype(np.int64))
    rows = distinct.indices.fill_null(len(parts)).to_numpy().astype(np.int64)
    choices = Column.joined([parts, Column.of([bytes([OBJECT]), bytes([NULL])])])
    return choices.take(rows + (item_tags == NULL))


def lowered(items: Column) -> Column:
    """What is not text stays as it is."""
    texts = _texts_where(items, tags(items) == TEXT)
    is_ascii = not pc.call_function("string_is_ascii", [texts]).false_count
    lower = pc.call_function("ascii_lower" if is_ascii else "utf8_lower", [texts]).view(pa.large_binary())
    return Column.from_arrow(pc.call_function("coalesce", [lower, items.to_arrow()]))


def _texts_where(items: Column, valid: Mask) -> Any:
    buffers = [np.packbits(valid, bitorder="little"), items.offsets, items.data]
    return pa.Array.from_buffers(pa.large_string(), len(items), [pa.py_buffer(buffer) for buffer in buffers])
