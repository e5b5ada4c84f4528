"""How functions become machine code: Numba's options and its compile cache, set in one place."""

import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit, types
from numba.core import caching
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

# Argument types for kernels. A writable array passes as a read-only one, so each kernel is compiled once.
BYTES = types.Array(types.uint8, 1, "C", readonly=True)
INTS = types.Array(types.int64, 1, "C", readonly=True)
FLOATS = types.Array(types.float64, 1, "C", readonly=True)
INT = types.int64
FLOAT = types.float64


def compiled(function: Function) -> Function:
    """Marks a function that only compiled code calls. It is built into each kernel that uses it."""
    options: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(**options)(function)


def inlined(function: Function) -> Function:
    """Like `compiled`, for the few lines inside a hot loop."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(error_model="numpy", **options)(function)


def kernel(*arguments: Any) -> Callable[[Function], Function]:
    """Marks a function that Python calls. It is compiled or loaded on import, so that no event waits for it."""

    def build(function: Function) -> Function:
        dispatcher: Any = njit(error_model="numpy", no_cfunc_wrapper=True)(function)
        dispatcher._cache = _Cache(function)
        dispatcher.compile(arguments)
        dispatcher.disable_compile()
        return dispatcher

    return build


@cache
def _source_digest(module_name: str) -> bytes:
    """Covers a module and those whose compiled functions it imports. Numba's own stamp misses the latter."""
    module = sys.modules[module_name]
    used = {value.py_func.__module__ for value in vars(module).values() if isinstance(value, Dispatcher)}
    digests = b"".join(_source_digest(name) for name in sorted(used - {module_name}))
    return hashlib.sha256(Path(inspect.getfile(module)).read_bytes() + digests).digest()


class _Cache(caching.FunctionCache):
    """Lives in NUMBA_CACHE_DIR, beside the source, or in the user's cache folder: the first that is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = super().load_overload(sig, target_context)
        if loaded is None:
            _announce_compiling()
        return loaded


@cache
def _announce_compiling() -> None:
    logging.getLogger(__name__).warning("Compiling topstream's kernels for this machine. This happens once.")
