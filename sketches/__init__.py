"""The sketch, its binary format, and windows. No I/O and no clock."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .ranked import Entry
    from .topk import TopK

__all__ = ["Entry", "TopK"]


def __getattr__(name: str) -> Any:
    """Loads the kernels on first use: settings and `--help` need windows alone."""
    if name in __all__:
        return getattr(import_module(".topk", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
