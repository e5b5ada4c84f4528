import tracemalloc

import pytest

from topstream.agents.decode.json.decoder import JsonDecoder
from topstream.sketches import TopK
from topstream.sketches.native.column import Column


def decode_a_huge_float():
    JsonDecoder(["a"]).decode(Column.of([b'{"a":1e30}'] * 2000))


def count_bytes():
    TopK().update([b"bytes"] * 2000)


@pytest.mark.parametrize("work", [decode_a_huge_float, count_bytes])
def test_what_a_kernel_refuses_is_freed(work):
    work()
    tracemalloc.start()
    try:
        for _ in range(50):
            work()
        assert tracemalloc.get_traced_memory()[0] < 300_000
    finally:
        tracemalloc.stop()
