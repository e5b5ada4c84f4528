"""In checked mode, compiled code may touch only memory inside a live array whose address it has asked for.

Each `address_of` records the array's bytes as a *region*, and each load, store and move looks its range up first.
Regions are forgotten when the kernel returns, unless they were recorded as lasting.

To see when Numba frees an array, we hold one reference to its *owner*, the MemInfo in which Numba counts references.
Once ours is the only one left, normal mode would have freed the array. Kernels hold the GIL, which guards the regions.
"""

import ctypes
from collections.abc import Callable
from functools import wraps
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LONG = ir.IntType(64)
_MOST_REGIONS = 1 << 16
_REGION = np.dtype([(field, np.int64) for field in ("start", "end", "owner", "is_lasting")])
_NUMBA_BOUNDS_ERROR = "index is out of bounds"


class MemoryFault(BaseException):
    """A kernel was about to touch memory outside its arrays. It is no `Exception`, so that no handler hides it."""


def guarded(kernel: Any) -> Callable[..., Any]:
    """Wraps a kernel so that its regions end with each call, and so that a bad index is a MemoryFault too."""

    @wraps(kernel.py_func)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return kernel(*arguments, **keywords)
        except IndexError as error:
            if str(error) == _NUMBA_BOUNDS_ERROR:
                raise MemoryFault(f"an index in {kernel.__name__}, or in what it calls, is out of bounds") from None
            raise
        finally:
            _end_call_with_gil()

    return call


def emit_record(context: Any, builder: Any, array: Any, is_lasting: bool) -> None:
    """Adds the instructions that record an array as a region."""
    start, owner = builder.ptrtoint(array.data, _LONG), builder.ptrtoint(array.meminfo, _LONG)
    arguments = [start, builder.mul(array.nitems, array.itemsize), owner, _LONG(int(is_lasting))]
    _emit_call(context, builder, _record, arguments, f"checked mode can't follow more than {_MOST_REGIONS} arrays")


def emit_check(context: Any, builder: Any, access: str, address: Any, size: Any) -> None:
    """Adds the instructions that raise MemoryFault unless a range lies inside one live region."""
    function = f"{context.fndesc.modname}.{context.fndesc.qualname}"
    _emit_call(context, builder, _is_inside, [address, size], f"{access} in {function} lies outside every live array")


def _emit_call(context: Any, builder: Any, function: Any, arguments: list[Any], fault: str) -> None:
    signature = ir.FunctionType(_LONG, [_LONG] * len(arguments))
    declared = cgutils.get_or_insert_function(builder.module, signature, f"topstream{function.__name__}")
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.call(declared, arguments))):
        context.call_conv.return_user_exc(builder, MemoryFault, (fault,))


def _exported(function: Callable[..., int]) -> Any:
    """Compiles a function of integers once, for kernels to call by name. Building it into each would be slow."""
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    built: Any = numba.cfunc(signature)(function)
    llvmlite.binding.add_symbol(f"topstream{function.__name__}", built.address)
    return built


def _emit_pointer(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    return builder.inttoptr(values[0], cgutils.voidptr_t)


_pointer: Any = intrinsic(lambda _, address: (types.voidptr(types.int64), _emit_pointer))
_release: Any = types.ExternalFunction("NRT_MemInfo_release", types.void(types.int64))

# Compiled code reaches these by address, since Numba takes a global array as a constant.
_REGIONS, _COUNT = np.zeros(_MOST_REGIONS, _REGION), np.zeros(1, np.int64)
_REGIONS_ADDRESS, _COUNT_ADDRESS = _REGIONS.ctypes.data, _COUNT.ctypes.data


@numba.njit
def _count() -> Any:
    """Returns the number of regions, as an array of one."""
    return numba.carray(_pointer(_COUNT_ADDRESS), 1, np.int64)


@numba.njit
def _regions() -> Any:
    return numba.carray(_pointer(_REGIONS_ADDRESS), _count()[0], _REGION)


@numba.njit
def _references(owner: int) -> Any:
    """Returns an owner's count of references, which is its first word, as an array of one."""
    return numba.carray(_pointer(owner), 1, np.int64)


@numba.njit
def _is_live(region: Any) -> bool:
    """A constant array has no owner, and is never freed."""
    return region.owner == 0 or _references(region.owner)[0] > 1


@numba.njit
def _is_held(owner: int) -> bool:
    for region in _regions():  # noqa: SIM110 (Numba compiles no generator expression)
        if region.owner == owner:
            return True
    return False


@numba.njit
def _forget(has_call_ended: bool) -> None:
    """Drops the regions of freed arrays and, after a call, all others that are not lasting."""
    regions = _regions()
    for at in range(len(regions) - 1, -1, -1):
        owner = regions[at].owner
        if not _is_live(regions[at]) or (has_call_ended and not regions[at].is_lasting):
            _count()[0] -= 1
            regions[at] = regions[_count()[0]]
            if owner and not _is_held(owner):
                _release(owner)


@_exported
def _record(start: int, size: int, owner: int, is_lasting: int) -> int:
    """Records a region, and returns whether there was room."""
    for region in _regions()[::-1]:
        if region.start == start and region.end == start + size and region.owner == owner:
            region.is_lasting |= is_lasting
            return True
    _forget(False)
    if _count()[0] == _MOST_REGIONS:
        return False
    if owner and not _is_held(owner):
        _references(owner)[0] += 1
    _count()[0] += 1
    region = _regions()[-1]
    region.start, region.end, region.owner, region.is_lasting = start, start + size, owner, is_lasting
    return True


@_exported
def _is_inside(address: int, size: int) -> int:
    """An empty range touches nothing, so it may lie anywhere."""
    for region in _regions()[::-1]:
        if region.start <= address and 0 < size <= region.end - address and _is_live(region):
            return True
    return size == 0


@_exported
def _end_call() -> int:
    _forget(True)
    return 0


_end_call_with_gil = ctypes.PYFUNCTYPE(ctypes.c_int64)(_end_call.address)
