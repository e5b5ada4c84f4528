"""Text from outside, made safe to show in a terminal or a log."""

from collections.abc import Callable


def printable(text: str, *, keep: str = "", quote: Callable[[str], str] = ascii) -> str:
    """Escapes each character that is invisible, or acts on a terminal or on the direction of writing, unless in `keep`.

    `quote` chooses the notation: `ascii` gives Python's escapes, and `json.dumps` gives JSON's.
    """
    return "".join(letter if letter.isprintable() or letter in keep else quote(letter)[1:-1] for letter in text)
