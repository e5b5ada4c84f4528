import struct

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.sketches.items.codec import decode_all, encode_packed
from topstream.sketches.items.msgpack import NOWHERE, as_array, elements, members, values_in

KEYS = st.sampled_from(["", "a", "b", "a" * 40])
SIZES = st.sampled_from([0, 1, 2, 3, 4, 8, 16, 31, 32, 255, 256, 65_535, 65_536])
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(0, 64).flatmap(lambda bits: st.integers(-(2**bits) // 2, 2**bits - 1)),
    st.floats(allow_nan=False),
    SIZES.map(lambda size: "x" * size),
    SIZES.map(bytes),
    SIZES.map(lambda size: msgspec.msgpack.Ext(5, bytes(size))),
    SIZES.map(lambda size: [0] * size),
    st.just({str(number): number for number in range(16)}),
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6)


def at(packed, places):
    found = msgspec.msgpack.decode(as_array(packed, places).tobytes())
    assert [value is None for value in found] == (places == NOWHERE).tolist()
    return found


@given(st.lists(VALUES, max_size=5), KEYS)
def test_agrees_with_msgspec(values, key):
    column = values_in(msgspec.msgpack.encode(values))
    assert column.to_list() == list(map(msgspec.msgpack.encode, values))

    places = members(column.data, column.offsets[:-1], np.frombuffer(key.encode(), np.uint8))
    assert at(column.data, places) == [value.get(key) if isinstance(value, dict) else None for value in values]

    places, rows = elements(column.data, column.offsets[:-1])
    lists = [value if isinstance(value, list) else [] if value is None else [value] for value in values]
    expected = [(row, element) for row, each in enumerate(lists) for element in each]
    assert list(zip(rows.tolist(), at(column.data, places), strict=True)) == expected


@pytest.mark.parametrize(("number", "item"), [(0.25, 0.25), (-3.0, -3), (2.0**70, 2**70), (float("nan"), None)])
def test_floats_of_32_bits(number, item):
    column = values_in(b"\x92\xca" + struct.pack(">f", number) + b"\x07")
    assert decode_all(encode_packed(column.data, column.offsets[:-1])) == [item, 7]
