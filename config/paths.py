"""Field paths: `a.b`, `tags[]`, `lines[].sku`, `$key`, `$key.id` and `$headers.NAME`."""

from typing import NamedTuple

KEY = "$key"
HEADERS = "$headers"
MAX_STEPS = 16
MAX_LENGTH = 1_000


class Step(NamedTuple):
    name: str
    each: bool = False  # the field is an array, and the path goes on from each of its elements


def parse_path(text: str) -> tuple[Step, ...]:
    """Only `.` and `[]` are special. A name may be empty, so that a column such as `Invoice No.` has a path."""
    if not 0 < len(text) <= MAX_LENGTH:
        raise ValueError(f"a field's path has 1 to {MAX_LENGTH:,} characters")
    first, _, header = text.partition(".")
    if first.removesuffix("[]") == HEADERS:
        if first != HEADERS or not header or header.endswith("[]"):
            raise ValueError("a header is written $headers.NAME, and has no elements")
        return Step(HEADERS), Step(header)
    steps = tuple(Step(part.removesuffix("[]"), part.endswith("[]")) for part in text.split("."))
    if any("[]" in name or (each and not name) for name, each in steps):
        raise ValueError("[] comes once, at the end of a name, as in tags[] or lines[].sku")
    if len(steps) > MAX_STEPS:
        raise ValueError(f"a field's path has at most {MAX_STEPS} steps")
    return steps


def array_of(path: str) -> tuple[Step, ...]:
    """The steps up to the last `[]`, or none. Paths over the same array pair up element by element."""
    steps = parse_path(path)
    return steps[: max((at + 1 for at, step in enumerate(steps) if step.each), default=0)]
