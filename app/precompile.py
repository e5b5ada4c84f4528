"""`python -m topstream.app.precompile` compiles every kernel now, so that no later start has to."""

from importlib import import_module
from pathlib import Path

from .cli.logs import start_logging


def precompile() -> None:
    root = Path(__file__).parent.parent
    for path in sorted([*root.glob("sketches/**/*.py"), *root.glob("agents/**/*.py")]):
        if b"@kernel" in path.read_bytes():
            try:
                import_module(".".join(["topstream", *path.relative_to(root).with_suffix("").parts]))
            except ModuleNotFoundError:
                if path.stem != "protobuf_decoder":  # which needs an extra
                    raise


if __name__ == "__main__":
    start_logging()
    precompile()
