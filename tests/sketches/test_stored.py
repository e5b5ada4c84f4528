import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sketches.exact import sketch_of
from topstream.sketches import TopK
from topstream.sketches.native.checksum import sealed

STORED = sketch_of([f"item {n * n % 331}" for n in range(2000)], capacity=8).to_bytes()


def test_bytes_give_the_same_sketch_back():
    assert TopK.from_bytes(STORED).to_bytes() == STORED
    assert TopK.from_bytes(bytearray(STORED)).capacity == 8


def test_every_cut_is_refused():
    for size in range(len(STORED)):
        with pytest.raises(ValueError, match="cut short"):
            TopK.from_bytes(STORED[:size])


def test_every_flipped_bit_is_refused():
    for bit in range(8 * len(STORED)):
        damaged = bytearray(STORED)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError, match="sketch"):
            TopK.from_bytes(damaged)


@pytest.mark.parametrize(
    ("capacity", "counters", "cells"),
    [(2**32 - 1, 0, 0), (8, 2**32 - 1, 0), (2**24 - 1, 2**24, 0), (2**24 - 1, 0, 2**27), (8, 0, 3)],
)
def test_a_huge_claim_is_refused_even_with_a_good_checksum(capacity, counters, cells):
    with pytest.raises(ValueError, match="claims"):
        TopK.from_bytes(sealed(struct.pack("<2sBBIIId", b"TK", 1, 0, capacity, counters, cells, 0)))


def test_a_newer_format_says_so():
    with pytest.raises(ValueError, match="newer topstream"):
        TopK.from_bytes(sealed(b"TK\x02" + STORED[3:-8]))


@given(st.lists(st.sampled_from([0, 255, 256, 65_535, 65_536, 2**32 - 1, 2**32, 2**53, 0.5]), max_size=6))
def test_numbers_of_every_width_survive(weights):
    loaded = TopK.from_bytes(sketch_of(list(range(len(weights))), weights).to_bytes())
    assert [loaded.bounds(item) for item in range(len(weights))] == [(weight, weight) for weight in weights]
