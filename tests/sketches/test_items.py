import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.sketches.items.codec import compose, decode_all, encode, tags
from topstream.sketches.items.format import MAX_DEPTH, OBJECT

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
ITEMS = st.recursive(SCALARS | st.text(min_size=200), lambda items: st.lists(items, max_size=20), max_leaves=30)


def typed(item):
    """What an item is, spelled so that Python's equality agrees."""
    if isinstance(item, list):
        return [typed(element) for element in item]
    return (type(item), item) if not isinstance(item, float) or item % 1 else (int, int(item))


@given(st.lists(ITEMS, max_size=20))
def test_items_come_back_with_their_type(items):
    decoded = decode_all(encode(items))
    assert repr(typed(decoded)) == repr(typed(items))
    assert not any(isinstance(item, float) and item.is_integer() for item in decoded)


@given(st.lists(ITEMS, max_size=8))
def test_an_item_is_the_same_whatever_stands_beside_it(items):
    assert encode([*items, 10**30]).to_list()[:-1] == [encode([item]).to_list()[0] for item in items]


@given(st.lists(st.tuples(SCALARS, SCALARS), max_size=8))
def test_composed_fields_are_lists(pairs):
    fields = [encode([pair[at] for pair in pairs]) for at in range(2)]
    assert compose(fields).to_list() == encode(pairs).to_list()


@given(st.lists(st.integers(-(2**63), 2**64 - 1)))
def test_integers_sort_as_their_bytes_do(integers):
    assert encode(sorted(integers)).to_list() == sorted(encode(integers).to_list())


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
def test_objects_and_deep_lists_are_no_items(depth):
    deep = []
    for _ in range(depth - 1):
        deep = [deep]
    assert tags(encode([{"a": [1, {}]}, [1, {"a": 2}, 3], deep, "text"])).tolist() == [OBJECT, OBJECT, OBJECT, 0]
