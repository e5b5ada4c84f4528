import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console

from topstream.agents.wire.snapshots import Snapshot
from topstream.app.render.tables import SnapshotTable, item_text, stdout_console
from topstream.sketches.space_saving.ranked import Entry

SCALARS = st.none() | st.booleans() | st.integers() | st.text(st.characters()) | st.text('0123.e-" []nul', max_size=5)


def snapshot(*entries, **changes):
    fields = {"version": 1, "ranking": "top-urls", "group": {}, "start": None, "end": None, "published_at": ""}
    fields |= {"status": "closed", "revision": 0, "part": 1, "parts": 1, "total": 91250, "unlisted_max": 0}
    return Snapshot(**fields | changes, items=list(entries))


def exact(item, count=1):
    return Entry(item, count, 0, count, True)


def printed(shown, width=80, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    Console(file=stream, width=width).print(SnapshotTable(shown))
    return stream.buffer.getvalue().decode(encoding)


def test_the_title_says_what_is_ranked():
    window = {"start": "2027-01-02T10:00:00Z", "end": "2027-01-02T10:01:00Z"}
    assert printed(snapshot(group={"country": "de"}, status="open", incomplete=True, **window), 200).splitlines() == [
        "top-urls  country=de  2027-01-02T10:00:00Z to 2027-01-02T10:01:00Z  open  total 91,250  incomplete",
        "no items",
    ]


def test_a_bar_shows_the_certain_part_and_the_error_without_colour():
    lines = printed(snapshot(exact("/cart", 3000), Entry("/", 2000, 500, 1500, False))).splitlines()
    assert lines[1:4] == [
        "#  item                                   count  error",
        "1  /cart  ██████████████████████████████  3,000      0 ✓",
        "2  /      ███████████████░░░░░            2,000    500",
    ]
    assert lines[4].startswith("░ error")


@pytest.mark.parametrize("width", [40, 60, 200])
@pytest.mark.parametrize("letter", ["x", "語"])
def test_a_long_item_is_folded_and_never_cut(width, letter):
    text = printed(snapshot(Entry(letter * 333, 1234567, 89, 1234478, True)), width)
    assert text.count(letter) == 333
    assert "1,234,567     89 ✓" in text
    assert max(map(cell_len, text.splitlines())) <= width


def test_in_a_pipe_an_item_stays_on_one_line(capsys):
    stdout_console().print(SnapshotTable(snapshot(exact("x" * 5000))))
    assert "x" * 5000 in capsys.readouterr().out


@pytest.mark.parametrize(("encoding", "shown"), [("ascii", r"caf\xe9 \u8a9e"), ("latin-1", r"café \u8a9e")])
def test_a_terminal_that_has_no_utf8(encoding, shown):
    assert f"1  {shown}  {'#' * 30}      1      0 *" in printed(snapshot(exact("café 語")), encoding=encoding)


@pytest.mark.parametrize(
    ("item", "shown"),
    [
        *[("200", '"200"'), (200, "200"), (None, "null"), ("null", '"null"'), ("", '""'), (" a", '" a"')],
        *[("007", "007"), (["a", 1], '["a", 1]'), ("[bold]x :smile:", '"[bold]x :smile:"'), ("a[/b]", "a[/b]")],
        *[("\x1b[2J", r'"\u001b[2J"'), ("a\nb", r'"a\nb"'), ("\u202eab", r'"\u202eab"'), ("\udca0", r'"\udca0"')],
    ],
)
def test_text_stays_text(item, shown):
    assert item_text(item) == shown
    assert printed(snapshot(exact(item), group={"g": item})).count(shown) == 2


@given(SCALARS | st.lists(SCALARS, max_size=3))
def test_an_item_can_be_read_back_from_its_text(item):
    shown = item_text(item)
    assert shown.isprintable()
    if shown != item:
        assert json.dumps(json.loads(shown)) == json.dumps(item)
    elif shown not in ("NaN", "Infinity", "-Infinity") and not shown.startswith("{"):
        with pytest.raises(json.JSONDecodeError):
            json.loads(shown)
