"""The rules, the dashboard and the docs page, held to the catalogue of metrics.

`python -m tests.config.test_monitoring` writes the catalogue into the docs page.
"""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.manual import ROOT
from topstream.agents.metrics.catalogue import Metrics

RULES, DASHBOARD = ROOT / "config/monitoring/rules.yaml", ROOT / "config/monitoring/dashboard.json"
RULE_TESTS, DOCS = Path(__file__).with_name("rules_test.yaml"), ROOT / "docs/metrics.md"


def docs_with_catalogue():
    before, _, after = re.split(r"(?<=<!-- catalogue -->\n)|(?=<!-- end of catalogue -->)", DOCS.read_text())
    return f"{before}{Metrics().table()}\n{after}"


def test_the_docs_hold_the_catalogue():
    assert DOCS.read_text() == docs_with_catalogue(), "run: python -m tests.config.test_monitoring"


@pytest.mark.parametrize("arguments", [("check", "rules", RULES), ("test", "rules", RULE_TESTS)], ids=["check", "test"])
def test_promtool_passes_the_rules(program, arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("path", [RULE_TESTS, DOCS], ids=["tested", "documented"])
def test_every_rule_is(path):
    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    assert set(re.findall(r"Topstream\w+", path.read_text())) == {rule["alert"] for rule in group["rules"]}


@pytest.mark.parametrize("path", [RULES, DASHBOARD, DOCS], ids=lambda path: path.name)
def test_only_metrics_that_exist_are_named(path):
    known = {
        listing.name + suffix
        for listing in Metrics().listings
        for suffix in (("", "_bucket", "_count") if listing.kind == "histogram" else ("",))
    }
    named = set(re.findall(r"topstream_\w+", path.read_text()))
    assert named and named <= known


if __name__ == "__main__":
    DOCS.write_text(docs_with_catalogue())
