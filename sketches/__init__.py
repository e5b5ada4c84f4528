"""This package holds the sketch, what it is built from, and windows. Nothing here knows Kafka or a clock."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .damage import DamagedError

if TYPE_CHECKING:
    from .space_saving.ranked import Entry
    from .topk import TopK

__all__ = ["DamagedError", "Entry", "TopK"]


def __getattr__(name: str) -> Any:
    """Loads the kernels on first use, since settings and `--help` need only windows."""
    if name in __all__:
        return getattr(import_module(".topk", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
