"""A path names a field of an event: `a.b`, `tags[]`, `lines[].sku`, `$key`, `$key.id` and `$headers.NAME`."""

from typing import NamedTuple

KEY = "$key"
HEADERS = "$headers"
MAX_SEGMENTS = 16
MAX_LENGTH = 1_000


class Segment(NamedTuple):
    """A segment is the part of a path between two dots."""

    name: str
    each: bool = False  # the field is an array, and the path goes on from each of its elements


def parse_path(text: str) -> tuple[Segment, ...]:
    """Splits a path. Only `.` and `[]` are special. A name may be empty, so that `Invoice No.` is a path."""
    if not 0 < len(text) <= MAX_LENGTH:
        raise ValueError(f"a field's path has 1 to {MAX_LENGTH:,} characters")
    first, _, header = text.partition(".")
    if first.removesuffix("[]") == HEADERS:
        if first != HEADERS or not header or header.endswith("[]"):
            raise ValueError("a header is written $headers.NAME, and has no elements")
        return Segment(HEADERS), Segment(header)
    segments = tuple(Segment(part.removesuffix("[]"), part.endswith("[]")) for part in text.split("."))
    if any("[]" in name or (each and not name) for name, each in segments):
        raise ValueError("[] comes once, at the end of a name, as in tags[] or lines[].sku")
    if len(segments) > MAX_SEGMENTS:
        raise ValueError(f"a field's path has at most {MAX_SEGMENTS} steps")
    return segments


def array_of(path: str) -> tuple[Segment, ...]:
    """The segments up to the last `[]`, or none. Paths over the same array pair up element by element."""
    segments = parse_path(path)
    return segments[: max((at + 1 for at, segment in enumerate(segments) if segment.each), default=0)]
