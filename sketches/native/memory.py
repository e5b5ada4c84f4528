"""These functions give compiled code raw memory: unaligned loads and stores, copies, comparisons and the hash.

Addresses are plain integers, so hot loops pay no reference counts. An address keeps no array alive: Numba frees a
local array after the last use of its name. Bounds are checked only in checked mode. See docs/kernels.md.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import CHECKED, compiled, inlined

if CHECKED:
    from . import checked

_LONG = ir.IntType(64)


def _pointer(builder: Any, address: Any, bits: int) -> Any:
    return builder.inttoptr(address, ir.IntType(bits).as_pointer())


def _operation(
    result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any], touches: Callable[..., Any] = lambda *_: {}
) -> Any:
    """Makes a function for compiled code, whose body is the LLVM instructions that `emit(builder, *values)` adds.

    `touches(*values)` names each range of memory that they use, and gives its address and size for checked mode.
    """

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if CHECKED:
            for access, (address, size) in touches(*values).items():
                checked.emit_check(context, builder, access, address, size)  # pyright: ignore
        value = emit(builder, *values)
        return context.get_dummy_value() if result is types.none else value

    typed = (result(*arguments), generate)
    by_arity = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)
    return intrinsic(by_arity[len(arguments) - 1])


def _loader(bits: int) -> Callable[[int], int]:
    def emit(builder: Any, address: Any) -> Any:
        return builder.zext(builder.load(_pointer(builder, address, bits), align=1), _LONG)

    return _operation(types.int64, (types.int64,), emit, lambda at: {f"load{bits}": (at, _LONG(bits // 8))})


def _storer(bits: int) -> Callable[[int, int], None]:
    def emit(builder: Any, address: Any, value: Any) -> None:
        builder.store(builder.trunc(value, ir.IntType(bits)), _pointer(builder, address, bits), align=1)

    return _operation(types.none, (types.int64,) * 2, emit, lambda at, _: {f"store{bits}": (at, _LONG(bits // 8))})


def _emit_move(builder: Any, target: Any, source: Any, size: Any) -> None:
    cgutils.raw_memmove(builder, _pointer(builder, target, 8), _pointer(builder, source, 8), size, 1)


def _touched_by_move(target: Any, source: Any, size: Any) -> dict[str, Any]:
    return {"the target of a move": (target, size), "the source of a move": (source, size)}


def _emit_fold(builder: Any, left: Any, right: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.xor(builder.trunc(product, _LONG), builder.trunc(builder.lshr(product, wide(64)), _LONG))


# Loads and stores are little-endian, and the narrow ones are unsigned. `move` takes a target, a source and a size.
load8, load16, load32, load64 = (_loader(bits) for bits in (8, 16, 32, 64))
store8, store16, store32, store64 = (_storer(bits) for bits in (8, 16, 32, 64))
move: Callable[[int, int, int], None] = _operation(types.none, (types.int64,) * 3, _emit_move, _touched_by_move)
# For an address and a size that go to a C function, whose own reads and writes checked mode can't see.
check_range: Callable[[int, int], None] = _operation(
    types.none, (types.int64,) * 2, lambda *_: None, lambda at, size: {"a range for a C function": (at, size)}
)
swap_bytes: Callable[[int], int] = _operation(types.int64, (types.int64,), lambda builder, bits: builder.bswap(bits))
float_bits: Callable[[float], int] = _operation(
    types.int64, (types.float64,), lambda builder, value: builder.bitcast(value, _LONG)
)
bits_float: Callable[[int], float] = _operation(
    types.float64, (types.int64,), lambda builder, bits: builder.bitcast(bits, ir.DoubleType())
)
# The step of our hashes: the two halves of a 128-bit product, XORed.
fold: Callable[[int, int], int] = _operation(types.int64, (types.int64,) * 2, _emit_fold)

# Fractional digits of the square roots of 2, 3 and 5.
_ROOT_2, _ROOT_3, ROOT_5 = 0x6A09E667F3BCC909, 0x3B67AE8584CAA73B, 0x3C6EF372FE94F82B


def _address_taker(*, is_lasting: bool) -> Any:
    """Makes a function that gives an array's address. `array.ctypes.data` would count a reference, which is slow."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        if CHECKED:
            checked.emit_record(context, builder, array, is_lasting)  # pyright: ignore
        return builder.ptrtoint(array.data, _LONG)

    return intrinsic(lambda _, array: (types.int64(array), generate))


# The first may be used until the kernel returns. The second may be kept for later kernels, while its array lives.
address_of: Callable[[Any], int] = _address_taker(is_lasting=False)
lasting_address_of: Callable[[Any], int] = _address_taker(is_lasting=True)


@inlined
def end_words(address: int, size: int) -> tuple[int, int]:
    """Returns the first and last bytes as two words. With the size, they identify anything of up to 16 bytes."""
    if size >= 8:
        return load64(address), load64(address + size - 8)
    if size >= 4:
        return load32(address), load32(address + size - 4)
    if size > 0:
        return load8(address) | load8(address + (size >> 1)) << 8, load8(address + size - 1)
    return 0, 0


@inlined
def hash_bytes(address: int, size: int) -> int:
    """Returns the hash that picks an item's cell and makes checksums. Stored formats depend on it: never change it."""
    first, last = end_words(address, size)
    state, done = _ROOT_3, 0
    while size - done > 16:
        state = fold(load64(address + done) ^ _ROOT_2, load64(address + done + 8) ^ state)
        first, done = load64(address + size - 16), done + 16
    return fold(fold(first ^ _ROOT_2, last ^ state) ^ size, ROOT_5)


@inlined
def same_words(left: int, right: int, start: int, stop: int) -> bool:
    """Compares from offset `start` to `stop` in whole words, so it may read up to 7 bytes past `stop`."""
    difference = 0
    while start < stop:
        difference |= load64(left + start) ^ load64(right + start)
        start += 8
    return difference == 0


@inlined
def same_bytes(left: int, right: int, size: int) -> bool:
    left_first, left_last = end_words(left, size)
    right_first, right_last = end_words(right, size)
    return (left_first ^ right_first) | (left_last ^ right_last) == 0 and same_words(left, right, 8, size - 8)


@inlined
def sorts_before(left: int, left_size: int, right: int, right_size: int) -> bool:
    size, done = min(left_size, right_size), 0
    while done + 8 <= size:
        if load64(left + done) != load64(right + done):
            return np.uint64(swap_bytes(load64(left + done))) < np.uint64(swap_bytes(load64(right + done)))  # pyright: ignore
        done += 8
    for at in range(done, size):
        if load8(left + at) != load8(right + at):
            return load8(left + at) < load8(right + at)
    return left_size < right_size


@compiled
def with_room(buffer: Any, used: int, extra: int) -> Any:
    """Returns the byte buffer, or a larger copy of its used part, with `extra` bytes free."""
    if used + extra <= len(buffer):
        return buffer
    larger = np.empty(max(used + extra, 2 * len(buffer)), np.uint8)
    move(address_of(larger), address_of(buffer), used)
    return larger
