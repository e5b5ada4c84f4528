"""Checked mode catches the overruns that `planted.py` makes, and lets the last byte of an array through."""

import weakref

import numpy as np
import pytest

from topstream.sketches.native.compiler import CHECKED

if not CHECKED:
    pytest.skip("runs with TOPSTREAM_CHECKED=1, in the second half of `make test`", allow_module_level=True)

from tests.sketches import planted
from topstream.sketches.native.checked import MemoryFault


@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize("data", [np.ones(11, np.uint8), np.frombuffer(b"\1" * 11, np.uint8)], ids=["array", "bytes"])
def test_a_load_one_byte_outside(data, size):
    assert planted.load(data, 0, size) == planted.load(data, 11 - size, size) == int.from_bytes(b"\1" * size)
    for at in (-1, 12 - size, 2**62):
        with pytest.raises(MemoryFault, match=f"load{8 * size} in tests.sketches.planted.load "):
            planted.load(data, at, size)


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_a_store_one_byte_outside_writes_nothing(size):
    whole = np.zeros(13, np.uint8)
    for at in (-1, 12 - size):
        with pytest.raises(MemoryFault, match=f"store{8 * size}"):
            planted.store(whole[1:12], at, size)
    assert not whole.any()
    planted.store(whole[1:12], 11 - size, size)
    assert np.flatnonzero(whole).tolist() == list(range(12 - size, 12))


def test_a_move_one_byte_too_long():
    short, long = np.zeros(5, np.uint8), np.ones(6, np.uint8)
    for target, source, size, side in [(short, long, 6, "target"), (long, short, 6, "source"), (short, long, -1, "")]:
        with pytest.raises(MemoryFault, match=f"{side} of a move"):
            planted.copy(target, source, size)
    planted.copy(short[:0], long[:0], 0)
    assert not short.any()
    planted.copy(short, long, 5)
    assert short.all()


def test_a_range_may_not_span_two_arrays_that_touch():
    whole = np.zeros(10, np.uint8)
    with pytest.raises(MemoryFault, match="target"):
        planted.copy(whole[:5], whole[5:], 6)


def test_a_range_for_a_c_function():
    planted.hand_to_c(np.zeros(5, np.uint8), 5)
    with pytest.raises(MemoryFault, match="C function"):
        planted.hand_to_c(np.zeros(5, np.uint8), 6)


def test_an_index():
    assert planted.index(np.ones(5, np.uint8), 4) == 1
    with pytest.raises(MemoryFault, match="index"):
        planted.index(np.ones(5, np.uint8), 5)


def test_an_array_that_a_kernel_made_and_a_slice_of_it():
    with pytest.raises(MemoryFault):
        planted.store_in_own_array(5, 5)
    array = planted.store_in_own_array(5, 4)
    assert planted.load(array, 4, 1) == 7
    with pytest.raises(MemoryFault):
        planted.load(array[:4], 4, 1)


def test_an_array_that_numba_has_freed():
    with pytest.raises(MemoryFault):
        planted.load_after_last_use()


def test_only_a_lasting_address_outlives_its_call_and_none_outlives_its_array():
    array, address = planted.new_array(False)
    with pytest.raises(MemoryFault):
        planted.load_at(address)
    array, address = planted.new_array(True)
    assert planted.load_at(address) == array[0] == 7
    del array
    with pytest.raises(MemoryFault):
        planted.load_at(address)


def test_no_array_is_kept_alive_and_errors_leave_no_regions_behind():
    array = np.zeros(8, np.uint8)
    reference = weakref.ref(array)
    planted.load(array, 0, 1)
    del array
    assert reference() is None
    data = np.zeros(70_000, np.uint8)
    for size in range(1, len(data)):  # more than the table holds
        with pytest.raises(ValueError, match="refused"):
            planted.refuse(data[:size])


def test_no_handler_of_exceptions_hides_a_fault():
    assert not issubclass(MemoryFault, Exception)
