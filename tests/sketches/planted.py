"""Kernels that touch whatever memory they are told to. Import this in checked mode only."""

import numpy as np

from topstream.sketches.native import memory
from topstream.sketches.native.compiler import BYTES, INT, kernel
from topstream.sketches.native.memory import address_of, check_range, lasting_address_of, load8, move, store8


@kernel(BYTES, INT, INT)
def load(data, at, size):
    address = address_of(data) + at
    if size <= 2:
        return load8(address) if size == 1 else memory.load16(address)
    return memory.load32(address) if size == 4 else memory.load64(address)


@kernel(BYTES, INT, INT)
def store(data, at, size):
    address = address_of(data) + at
    if size == 1:
        store8(address, 255)
    elif size == 2:
        memory.store16(address, -1)
    elif size == 4:
        memory.store32(address, -1)
    else:
        memory.store64(address, -1)


@kernel(BYTES, BYTES, INT)
def copy(target, source, size):
    move(address_of(target), address_of(source), size)


@kernel(BYTES, INT)
def hand_to_c(data, size):
    check_range(address_of(data), size)


@kernel(BYTES, INT)
def index(data, at):
    return data[at]


@kernel(INT, INT)
def store_in_own_array(size, at):
    array = np.empty(size, np.uint8)
    store8(address_of(array) + at, 7)
    return array


@kernel()
def load_after_last_use():
    array = np.empty(8, np.uint8)
    return load8(address_of(array))


@kernel(INT)
def new_array(is_lasting):
    array = np.empty(8, np.uint8)
    address = lasting_address_of(array) if is_lasting else address_of(array)
    store8(address, 7)
    return array, address


@kernel(INT)
def load_at(address):
    return load8(address)


@kernel(BYTES)
def refuse(data):
    if address_of(data):
        raise ValueError("refused")
