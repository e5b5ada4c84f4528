import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.config.loading import SettingsError, load_settings
from topstream.config.yaml_file import read_yaml

TEXT = """\
id: shop
kafka: {bootstrap.servers: "localhost:9092"}
sources:
  requests: {topics: [http.requests]}
rankings:
  top: &top
    source: requests
    item: größe
    where:
      404: VALUE
  other: {<<: *top, k: 3}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "settings.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(tmp_path / "settings.yaml", **options)

    return load


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_as_editors_save_it(load, encoding, line_end):
    found = load(TEXT.replace("\n", line_end).encode(encoding))
    assert found == load(TEXT)
    assert (found.rankings["other"].item[0].field, found.rankings["other"].k) == ("größe", 3)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((it, it) for it in ("NO", "on", "y", "12:30", "010", "0x1F", "1_000", "1.10", "12e3", "+49", "2024-01-02")),
        *((".nan", ".nan"), ("=", "="), ("Null", "Null"), ("'5'", "5")),
        *(("5", 5), ("-0.5", -0.5), ("true", True), ("False", False), ("null", None)),
    ],
)
def test_a_value_stays_as_it_was_written(load, written, value):
    [found] = load(TEXT.replace("VALUE", written)).rankings["top"].where["404"].one_of
    assert (found, type(found)) == (value, type(value))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (TEXT + "id: again\n", "line 12: id is set twice"),
        (TEXT.replace("VALUE", "[${X}]"), "line 10: .* quote values"),
        (TEXT.replace("VALUE", "*hunter2"), "line 10: found undefined alias: the value may need quotes$"),
        (TEXT.replace("VALUE", "!hunter2"), "line 10: a value that starts with ! needs quotes$"),
        (TEXT.replace("VALUE", "!!python/name:os.getcwd"), "needs quotes"),
        (TEXT.encode("latin-1"), "save it as UTF-8"),
        (TEXT + "---\n" + TEXT, "line 12: .* another document"),
        (TEXT.partition("rankings")[0], "rankings: needs at least one"),
        ("", "should hold settings"),
        ("[a]: b", "a key should be a plain name"),
        (BOMB, "more than 50,000 values"),
        ("a: &a [*a]", "more than 50,000 values"),
        ("[" * 200, "nested more than 32 deep"),
        ("#" * 2**21, "at most 1 MiB"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_refuses(load, content, problem):
    with pytest.raises(SettingsError, match=problem):
        load(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(SettingsError, match=r"absent\.yaml: No such file"):
        load_settings(tmp_path / "absent.yaml")


def test_the_listen_option_is_checked_like_the_setting(load):
    assert load(TEXT + "http: {listen: '0.0.0.0:1'}", listen="127.0.0.1:2").http.port == 2
    with pytest.raises(SettingsError, match="beyond loopback"):
        load(TEXT, listen="0.0.0.0:2")


WORDS = st.text(st.characters(max_codepoint=0xD7FF), max_size=8).filter(lambda word: word != "<<")


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
        lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
        max_leaves=10,
    )
)
def test_json_reads_as_itself(tmp_path, value):
    (tmp_path / "value.yaml").write_text(json.dumps(value))
    assert read_yaml(tmp_path / "value.yaml") == value
