"""`python -m topstream.app.precompile` compiles every kernel now, so that no later start has to."""

import logging
from importlib import import_module
from pathlib import Path

from .terminal import start_logging

logger = logging.getLogger("topstream.app.precompile")


def precompile() -> None:
    root = Path(__file__).parent.parent
    for path in sorted([*root.glob("sketches/**/*.py"), *root.glob("agents/**/*.py")]):
        if b"@kernel" in path.read_bytes():
            name = ".".join(["topstream", *path.relative_to(root).with_suffix("").parts])
            try:
                import_module(name)
            except ModuleNotFoundError as error:
                logger.warning("Leaving out %s, which needs an extra: %s", name, error)


if __name__ == "__main__":
    start_logging()
    precompile()
