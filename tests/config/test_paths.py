import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.config.paths import Step, array_of, parse_path


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("lines[].sku", [Step("lines", True), Step("sku")]),
        ("$key.id", [Step("$key"), Step("id")]),
        ("$headers.a.b", [Step("$headers"), Step("a.b")]),
        ("Cost Total $", [Step("Cost Total $")]),
        ("Mass [kg]", [Step("Mass [kg]")]),
        ("Invoice No.", [Step("Invoice No"), Step("")]),
    ],
)
def test_reads(text, steps):
    assert list(parse_path(text)) == steps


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
def test_steps_survive_being_written(steps):
    assert list(parse_path(".".join(name + "[]" * each for name, each in steps))) == steps


def test_the_array_ends_at_the_last_brackets():
    assert array_of("a[].b[].c") == (Step("a", True), Step("b", True))
    assert array_of("a.b") == ()
