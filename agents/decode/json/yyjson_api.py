"""This lets kernels call the yyjson parser, whose Python API would make an object of each value.

This is all that we know of `yyjson.h`: two functions, and the layout that its inline accessors read. A value is a tag
(its type, then its length) and a payload. Containers hold their values right after themselves, keys and values in turn.
"""

import ctypes
import struct
from typing import Any

import cyyjson  # pyright: ignore[reportMissingImports]
import llvmlite.binding
import numpy as np
from numba import types

from ....sketches.native.column import Bytes, Ints
from ....sketches.native.compiler import BYTES, INT, inlined, kernel
from ....sketches.native.memory import address_of, check_range, load8, load64

VALUE_BYTES = 16
# NUMERAL is the text of a number that fits in no 64 bits.
NUMERAL, NULL, FALSE, TRUE, UNSIGNED, SIGNED, REAL, STRING, ARRAY, OBJECT = 1, 2, 3, 11, 4, 12, 20, 5, 6, 7

_VERSION = 0x000A00
_BIG_NUMBERS_AS_NUMERALS = 1 << 7
_ALLOCATOR_BYTES = 32
_VALUES_READ = 48  # in a document, which starts with its root

_library = ctypes.CDLL(cyyjson.__file__)
if _library.yyjson_version() != _VERSION:
    raise ImportError("topstream needs the version of the yyjson package that it names in its requirements")


def _function(name: str, signature: Any) -> Any:
    llvmlite.binding.add_symbol(name, ctypes.cast(_library[name], ctypes.c_void_p).value)
    return types.ExternalFunction(name, signature)


_start_pool = _function("yyjson_alc_pool_init", types.uint8(INT, INT, INT))
_read = _function("yyjson_read_opts", INT(INT, INT, types.uint32, INT, INT))


@inlined
def room_for(size: int) -> int:
    """The most memory that a valid text of this size takes to parse."""
    return _ALLOCATOR_BYTES + 13 * size + 512


@inlined
def parse(text: int, size: int, room: int) -> tuple[int, int]:
    """The root value, or 0 for anything but one JSON text in UTF-8, and the number of values. They lie in `room`."""
    check_range(text, size)
    check_range(room, room_for(size))
    _start_pool(room, room + _ALLOCATOR_BYTES, room_for(size) - _ALLOCATOR_BYTES)
    document = _read(text, size, _BIG_NUMBERS_AS_NUMERALS, room, 0)
    return (load64(document), load64(document + _VALUES_READ)) if document else (0, 0)


@inlined
def type_of(value: int) -> int:
    tag = load8(value)
    return STRING if tag & 7 == STRING else tag


@inlined
def length_of(value: int) -> int:
    """Bytes of a string or numeral, elements of an array, or members of an object."""
    return load64(value) >> 8


@inlined
def payload_of(value: int) -> int:
    """The bits of a number, or the address of a string or numeral."""
    return load64(value + 8)


@inlined
def after(value: int) -> int:
    """The value that follows this one and all that it holds."""
    return value + (load64(value + 8) if load8(value) & ARRAY == ARRAY else VALUE_BYTES)


# A text with a value of each type, and what the functions above must find in it: each value's type, its length, and
# the number of values up to the one after it. Last comes a number's bits, or the first byte of a string or numeral.
_SAMPLE = b'{"key":[null,false,true,7,-7,0.5,"\\n",18446744073709551616]}'
_SAMPLE_VALUES = [
    [OBJECT, 1, 11, 0],
    [STRING, 3, 1, ord("k")],
    [ARRAY, 8, 9, 0],
    [NULL, 0, 1, 0],
    [FALSE, 0, 1, 0],
    [TRUE, 0, 1, 0],
    [UNSIGNED, 0, 1, 7],
    [SIGNED, 0, 1, -7],
    [REAL, 0, 1, int.from_bytes(struct.pack(">d", 0.5))],
    [STRING, 1, 1, ord("\n")],
    [NUMERAL, 20, 1, ord("1")],
]


@kernel(BYTES, BYTES)
def _describe(text: Bytes, room: Bytes) -> Ints:
    """The values of a text, in the form of `_SAMPLE_VALUES`. It distrusts the layout, and stays inside `room`."""
    start, end = address_of(room), address_of(room) + len(room)
    root, count = parse(address_of(text), len(text), start)
    is_inside = start <= root < end and 0 <= count <= (end - root) // VALUE_BYTES
    found = np.zeros((count if is_inside else 0, 4), np.int64)
    for row in range(len(found)):
        value = root + row * VALUE_BYTES
        kind, payload = type_of(value), payload_of(value)
        found[row, 0], found[row, 1], found[row, 2] = kind, length_of(value), (after(value) - value) // VALUE_BYTES
        if kind in (UNSIGNED, SIGNED, REAL):
            found[row, 3] = payload
        elif kind in (STRING, NUMERAL) and start <= payload < end:
            found[row, 3] = load8(payload)
    return found


def _check_layout() -> None:
    """Another build of the same version could lay its values out differently, and we would count garbage."""
    room = np.zeros(1 << 12, np.uint8)  # more than `room_for` the sample
    if _describe(np.frombuffer(_SAMPLE, np.uint8), room).tolist() != _SAMPLE_VALUES:
        raise ImportError(
            f"the yyjson library in {cyyjson.__file__} lays out its values differently from what topstream reads: "
            "install the version of the yyjson package that topstream requires, built with its default options"
        )


_check_layout()
