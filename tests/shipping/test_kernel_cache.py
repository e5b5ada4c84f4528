"""Where compiled kernels are kept and found. A file in a folder's place stops even root from writing there."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.shipping

MODULE = """\
from topstream.sketches.compiler import INT, kernel
from .constants import FACTOR

@kernel(INT)
def scale(number):
    return FACTOR * number

print(scale(7))
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/constants.py").write_text("FACTOR = 2")
    (tmp_path / "package/scaling.py").write_text(MODULE)
    return tmp_path / "package"


def start(package, home=os.devnull, **env):
    """The kernel's result, whether it was compiled, and whether it could be kept."""
    command = [sys.executable, "-B", "-c", "import package.scaling"]
    done = subprocess.run(command, cwd=package.parent, env={"HOME": str(home)} | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout), "Compiling" in done.stderr, "can't be kept" not in done.stderr


def test_a_kernel_is_compiled_again_only_when_its_code_or_the_cache_folder_changes(package, tmp_path):
    assert start(package) == (14, True, True)
    assert start(package) == (14, False, True)
    assert start(package, NUMBA_CACHE_DIR=str(tmp_path / "chosen")) == (14, True, True)
    (package / "constants.py").write_text("FACTOR = 3")
    assert start(package) == (21, True, True)


def test_with_no_place_beside_the_source(package, tmp_path):
    (package / "__pycache__").touch()
    assert start(package) == (14, True, False)
    assert start(package, home=tmp_path) == (14, True, True)
    assert start(package, home=tmp_path) == (14, False, True)
