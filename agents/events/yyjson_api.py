"""yyjson, the JSON parser, for compiled code. The `yyjson` package's own API would make a Python object of each value.

This is all that we know of `yyjson.h`: two functions, and the layout that its inline accessors read. A value is a tag
(its type, then its length) and a payload. Containers hold their values right after themselves, keys and values in turn.
"""

import ctypes
from typing import Any

import cyyjson  # pyright: ignore[reportMissingImports]
import llvmlite.binding
from numba import types

from ...sketches.compiler import INT, inlined
from ...sketches.memory import load8, load64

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
