"""A source digest is a hash of all the source that can end up in a module's kernels. It shows when a cache is stale.

Numba builds imported functions and constants into a kernel, but watches only the kernel's own file. Left to itself,
it would keep running old machine code after an upgrade.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

_OUR_PACKAGE = __name__.partition(".")[0]


def source_digest(module_name: str) -> bytes:
    """Covers a module and every module of ours that it imports, in any form, directly or through others."""
    digests: dict[str, bytes] = {}
    waiting = [module_name]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imports = _read_module(name)
            waiting += imports
    return hashlib.sha256(b"".join(digests[name] for name in sorted(digests))).digest()


@cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """Returns the digest of one module's file, and the modules that it imports from topstream or its own package."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:  # a name that a package defines itself, or a package with no file
        return b"", []
    source = Path(spec.origin).read_bytes()
    packages = (_OUR_PACKAGE, name.partition(".")[0])
    imports = []
    for statement in _statements(ast.parse(source)):
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                path = alias.name.split(".")
                if path[0] in packages:  # `import a.b` gives access to both `a` and `a.b`
                    imports += [".".join(path[: depth + 1]) for depth in range(len(path))]
        elif isinstance(statement, ast.ImportFrom):
            origin = resolve_name("." * statement.level + (statement.module or ""), spec.parent)
            if origin.partition(".")[0] in packages:
                imports.append(origin)
                if _is_package(origin):  # then each name may be a module
                    imports += [f"{origin}.{alias.name}" for alias in statement.names]
    return hashlib.sha256(source).digest(), imports


def _is_package(name: str) -> bool:
    spec = find_spec(name)
    return spec is not None and spec.submodule_search_locations is not None


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yields every statement. `ast.walk` would also visit each expression, which slows every start."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)
