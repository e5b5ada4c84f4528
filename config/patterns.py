"""This checks and prepares the regular expressions in settings. They are RE2, which takes linear time on any input."""

import re
from collections.abc import Callable
from itertools import chain, repeat

_QUOTED = r'(?:[^"\\]|\\.)*'
# A request line that is not "METHOD url ..." (a TLS handshake sent to a plain port, say) has no method and no url.
COMBINED = (
    r"^(?P<client>\S+) (?P<ident>\S+) (?P<user>.+?) \[(?P<time>[^\]]+)\] "
    rf'"(?:(?P<method>[A-Z][A-Z_-]*) (?P<url>{_QUOTED}?)(?: (?P<protocol>HTTP/[0-9.]+))?|{_QUOTED})" '
    r"(?P<status>[0-9]{3}|-) (?P<bytes>[0-9]+|-)"
    rf'(?: "(?P<referrer>{_QUOTED})"(?: "(?P<user_agent>{_QUOTED})")?)?(?:\s|$)'
)

# Quotations, escapes and classes, in which a parenthesis is only a character; else the opening of an unnamed group.
_TOKEN = re.compile(r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]|\((?!\?)", re.DOTALL)
_MAX_LENGTH = 10_000


def line_pattern(text: str) -> str:
    """A source's `pattern`, as Arrow takes it: every group that captures has a name."""
    if text == "combined":
        return COMBINED
    pattern = _open_groups(text, lambda: "(?:")
    names = group_names(pattern)
    if not names or len(set(names)) < len(names):
        raise ValueError("should be combined, or a regular expression with distinct named groups, as (?P<url>\\S+)")
    return pattern


def extract_pattern(text: str) -> str:
    """An `extract`, with one named group: the named one, else the first, else the whole match."""
    plain = _open_groups(text, lambda: "(?:")
    names = group_names(plain)
    if len(names) > 1:
        raise ValueError("should have at most one named group")
    if names:
        return plain
    openings = chain(["(?P<part>"], repeat("(?:"))
    pattern = _open_groups(text, lambda: next(openings)) if plain != text else f"(?P<part>{text})"
    group_names(pattern)
    return pattern


def group_names(pattern: str) -> list[str]:
    """The names of a pattern's groups. Raises ValueError if RE2 refuses it."""
    import pyarrow as pa  # slow to import, and most jobs have no pattern
    import pyarrow.compute as pc

    try:
        found = pc.call_function("extract_regex", [pa.nulls(0, pa.string())], pc.ExtractRegexOptions(pattern))
    except pa.ArrowInvalid as error:
        cause = str(error).removeprefix("Invalid regular expression: ").partition(":")[0]
        raise ValueError(f"not a regular expression of RE2, which has no lookaround: {cause}") from None
    return [field.name for field in found.type]


def _open_groups(text: str, opening: Callable[[], str]) -> str:
    """Replaces the `(` of each unnamed group with what `opening` returns, since Arrow takes only named groups."""
    if not 0 < len(text) <= _MAX_LENGTH:
        raise ValueError(f"a regular expression has 1 to {_MAX_LENGTH:,} characters")
    if "\\C" in _TOKEN.findall(text):
        raise ValueError("\\C could cut a character in two: use . instead")
    return _TOKEN.sub(lambda token: opening() if token[0] == "(" else token[0], text)
