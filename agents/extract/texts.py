"""This reads items as text, and holds the derivations that work on text: `extract` and `lower`."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...sketches.items.codec import tags
from ...sketches.items.format import INTEGER, NULL, OBJECT, SIGN, TEXT
from ...sketches.native.column import Bytes, Column, Mask
from ..decode.arrow import pc

_ENCODED_INTEGER = np.dtype([("tag", "u1"), ("bits", ">i8")])


def read_texts(items: Column, item_tags: Bytes) -> Any:
    """An Arrow array, null where an item is neither text nor an integer: `404` starts with 4 as `"404"` does."""
    texts, is_integer = _texts_where(items, item_tags == TEXT), item_tags == INTEGER
    if not is_integer.any():
        return texts
    integers = items.take(np.flatnonzero(is_integer)).packed().view(_ENCODED_INTEGER)["bits"] ^ SIGN
    return pc.replace_with_mask(texts, is_integer, pa.array(integers).cast(pa.large_string()))


def extracted(texts: Any, item_tags: Bytes, pattern: str) -> Column:
    """The pattern's one group, or null where it doesn't match. What has no text and is not null becomes an OBJECT."""
    distinct = texts.dictionary_encode()  # so that each text is matched once
    groups = pc.extract_regex(distinct.dictionary, pattern).flatten()[0]
    matched = Column.from_arrow(groups.cast(pa.large_binary()).fill_null(bytes([NULL])))
    choices = Column.joined([matched, Column.of([bytes([OBJECT]), bytes([NULL])])])
    return choices.take(distinct.indices.fill_null(len(matched)).to_numpy().astype(np.int64) + (item_tags == NULL))


def lowered(items: Column) -> Column:
    """The items with their text in lower case. What is not text stays as it is."""
    lower = pc.utf8_lower(_texts_where(items, tags(items) == TEXT)).view(pa.large_binary())
    return Column.from_arrow(pc.coalesce(lower, items.to_arrow()))


def _texts_where(items: Column, valid: Mask) -> Any:
    buffers = [np.packbits(valid, bitorder="little"), items.offsets, items.data]
    return pa.Array.from_buffers(pa.large_string(), len(items), [pa.py_buffer(buffer) for buffer in buffers])
