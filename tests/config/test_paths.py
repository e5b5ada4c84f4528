import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.config.paths import Segment, array_of, parse_path


@pytest.mark.parametrize(
    ("text", "segments"),
    [
        ("lines[].sku", [Segment("lines", True), Segment("sku")]),
        ("$key.id", [Segment("$key"), Segment("id")]),
        ("$headers.a.b", [Segment("$headers"), Segment("a.b")]),
        ("Cost Total $", [Segment("Cost Total $")]),
        ("Mass [kg]", [Segment("Mass [kg]")]),
        ("Invoice No.", [Segment("Invoice No"), Segment("")]),
    ],
)
def test_reads(text, segments):
    assert list(parse_path(text)) == segments


@pytest.mark.parametrize(
    "text", ["", "[]", "a[][]", "a[]b", "a.[]", "$headers", "$headers.a[]", "$headers[].a", "a." * 17, "a" * 1001]
)
def test_refuses(text):
    with pytest.raises(ValueError, match=r"path|header|\[\]"):
        parse_path(text)


@given(
    st.lists(
        st.tuples(st.text(st.characters(exclude_characters=".[$"), min_size=1), st.booleans()), min_size=1, max_size=16
    )
)
def test_segments_survive_being_written(segments):
    assert list(parse_path(".".join(name + "[]" * each for name, each in segments))) == segments


def test_the_array_ends_at_the_last_brackets():
    assert array_of("a[].b[].c") == (Segment("a", True), Segment("b", True))
    assert array_of("a.b") == ()
