"""These decorators turn functions into machine code. Numba's options and its cache on disk are set only here."""

import inspect
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import caching, config
from numba.core.runtime import rtsys

from .source_digest import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Argument types for kernels. A writable array passes as a read-only one, so each kernel is compiled once.
BYTES = types.Array(types.uint8, 1, "C", readonly=True)
INTS = types.Array(types.int64, 1, "C", readonly=True)
FLOATS = types.Array(types.float64, 1, "C", readonly=True)
INT = types.int64
FLOAT = types.float64

# In checked mode, kernels validate every address and index. It is for tests: see docs/kernels.md.
CHECKED = os.environ.get("TOPSTREAM_CHECKED") == "1"
if CHECKED:
    # Light optimisation shortens compiling. At level 0, kernels run ten times slower and Numba refuses to cache them.
    config.OPT = config._OptLevel(1)  # pyright: ignore[reportAttributeAccessIssue]
    from . import checked

_numba_njit: Any = numba.njit  # its stubs lack some options, and hide a function's own signature
_njit = partial(_numba_njit, error_model="numpy", boundscheck=CHECKED, no_cfunc_wrapper=True)


def compiled(function: Function) -> Function:
    """Marks a function that only compiled code calls. It is built into each kernel that uses it."""
    return _njit(function, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """Marks a function like `compiled`, for the few lines inside a hot loop."""
    return _njit(function, forceinline=not CHECKED, no_cpython_wrapper=True)


def kernel(*arguments: Any) -> Callable[[Function], Function]:
    """Marks a function that only Python calls. It is compiled or loaded on import, so that no event waits for it.

    One that raises leaks the arrays that it holds, so raise only for what is rare or ends the process.
    """

    def build(function: Function) -> Function:
        dispatcher = _njit(function)
        dispatcher._cache = _Cache(function)
        dispatcher.compile(arguments)
        dispatcher.disable_compile()
        return checked.guarded(dispatcher) if CHECKED else dispatcher  # pyright: ignore

    return build


class _Files:
    """These are a kernel's cache files, read from the first folder that has them and saved to the first that can."""

    def __init__(self, folders: list[str], name: str, stamp: bytes) -> None:
        self._files = [caching.IndexDataCacheFile(folder, name, stamp) for folder in folders]

    def load(self, key: Any) -> Any:
        for file in self._files:
            with suppress(OSError):
                if (data := file.load(key)) is not None:
                    return data
        _warn_once("Compiling topstream's kernels for this machine. This happens once.")
        return None

    def save(self, key: Any, data: Any) -> None:
        for file in self._files:
            with suppress(OSError):
                Path(file._cache_path).mkdir(parents=True, exist_ok=True)
                file.save(key, data)
                return
        _warn_once("Kernels can't be kept, so every start compiles them. Set NUMBA_CACHE_DIR to a writable folder.")


class _AnyLocator(caching.InTreeCacheLocator):
    def ensure_cache_path(self) -> None:
        """Accepts any folder. Numba's own locators refuse one that they can't write to, even to read from it."""


class _Format(caching.CompileResultCacheImpl):
    _locator_classes = (_AnyLocator,)  # pyright: ignore[reportAssignmentType]


class _Cache(caching.FunctionCache):
    """This is a kernel's cache: in NUMBA_CACHE_DIR if set, or else beside the source or in the user's cache folder."""

    _impl_class = _Format  # pyright: ignore[reportAssignmentType]

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        locators = (caching.InTreeCacheLocator, caching.UserWideCacheLocator)
        if config.CACHE_DIR:  # pyright: ignore[reportAttributeAccessIssue]
            locators = (caching.UserProvidedCacheLocator,)
        folders = [locator(function, inspect.getfile(function)).get_cache_path() for locator in locators]
        name = self._impl.filename_base + (".checked" if CHECKED else "")  # so that both modes' files can stay
        self._cache_file = _Files(folders, name, source_digest(function.__module__))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Loads cached code without setting up Numba's compiler, which would take a tenth of a second at each start."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
