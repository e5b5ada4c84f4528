"""Every example file, and every block fenced as `yaml` in the manual, holds valid settings."""

import re

import pytest

from tests.config.minimal import MINIMAL
from tests.support.manual import PAGES, ROOT, blocks
from topstream.config.conditions import Condition
from topstream.config.loading import load_settings, parse_settings
from topstream.config.ranking import GroupTerm, Window
from topstream.config.settings import Alert, Cache, Http, Metrics, Ranking, Settings, Source, Time, Topics
from topstream.config.yaml_file import read_yaml

BLOCKS = [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(blocks(page, "yaml"), 1)
]


def set_variables(text, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "example")


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_is_a_whole_file_or_fits_a_minimal_one(block, tmp_path, monkeypatch):
    set_variables(block, monkeypatch)
    (tmp_path / "block.yaml").write_text(block, "utf-8")
    written = read_yaml(tmp_path / "block.yaml")
    laid_over = {name: MINIMAL[name] | written.get(name, {}) for name in ("kafka", "sources")}
    whole = MINIMAL.keys() <= written.keys()
    settings = load_settings(tmp_path / "block.yaml") if whole else parse_settings(MINIMAL | written | laid_over)
    assert settings.rankings.keys() == written.get("rankings", {}).keys()


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/examples/*.yaml")), ids=lambda path: path.name)
def test_an_example_loads(path, monkeypatch):
    set_variables(path.read_text("utf-8"), monkeypatch)
    settings = load_settings(path)
    assert all(settings.rankings_of(source) for source in settings.sources)


def test_the_reference_names_every_setting():
    paths = re.findall(r"`([\w.]+)`", (ROOT / "docs/settings.md").read_text("utf-8"))
    named = {name for path in paths for name in path.split(".")}
    models = (Settings, Topics, Cache, Http, Source, Time, Ranking, GroupTerm, Window, Condition, Metrics, Alert)
    settings = {field.alias or name for model in models for name, field in model.model_fields.items()}
    assert settings - {"one_of"} | {"eq", "in"} <= named
