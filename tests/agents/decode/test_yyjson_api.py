"""The check of yyjson's layout at import. Each case changes what we expect, as another library would what we find."""

import subprocess
import sys
from pathlib import Path

import pytest

from topstream.agents.decode.json import yyjson_api


@pytest.mark.parametrize(
    ("ours", "other"), [("_VALUES_READ = 48", "_VALUES_READ = 40"), ("load64(value) >> 8", "load64(value) >> 16")]
)
def test_another_layout_is_refused_at_import(tmp_path, ours, other):
    source = Path(yyjson_api.__file__).read_text().replace("from ....", "from topstream.")
    assert source.count(ours) == 1
    (tmp_path / "other_layout.py").write_text(source.replace(ours, other))
    done = subprocess.run([sys.executable, "-c", "import other_layout"], cwd=tmp_path, capture_output=True, text=True)
    assert "ImportError: the yyjson library in" in done.stderr
    assert "lays out its values differently" in done.stderr
