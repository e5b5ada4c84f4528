"""Tuning of the garbage collector and the memory allocator, for the commands that count."""

import ctypes
import gc
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_MALLOC_OPTIONS = {-3: 8 << 20, -1: 32 << 20, -8: 1}  # M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, M_ARENA_MAX
_TRIM_EVERY_S = 30
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # at the usual 700, a flush has its short-lived objects searched over and over


@contextmanager
def quick_start() -> Iterator[None]:
    """Wraps slow imports. What they build is never garbage, so the collector is kept from ever searching it."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would spin, and nothing here uses them
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()


def reuse_freed_memory() -> None:
    """Makes all arrays come from one heap. By default glibc maps each large one afresh, and has a heap per thread."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # or Arrow keeps a heap of its own
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # or a buffer sized for the worst case is all resident
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def give_back_freed_memory() -> None:
    """Starts a thread that trims the heap. By itself glibc gives back only the top, so a backlog's peak would stay."""

    def trim() -> None:
        while True:
            time.sleep(_TRIM_EVERY_S)
            ctypes.CDLL(None).malloc_trim(0)

    if platform.libc_ver()[0] == "glibc":
        threading.Thread(target=trim, name="trim", daemon=True).start()
