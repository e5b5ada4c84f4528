"""Where compiled kernels are kept and found. A file in a folder's place stops even root from writing there."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.shipping

MODULE = """\
from topstream.sketches.native.compiler import INT, kernel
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


def test_a_constant_that_is_imported_as_a_module_is_compiled_in_again(package):
    (package / "__init__.py").touch()
    source = MODULE.replace("from .constants import FACTOR", "from . import constants")
    (package / "scaling.py").write_text(source.replace("FACTOR", "constants.FACTOR"))
    assert start(package) == (14, True, True)
    (package / "constants.py").write_text("FACTOR = 3")
    assert start(package) == (21, True, True)


@pytest.mark.parametrize(
    "statement",
    [
        "from . import constants",
        "from . import (\n    other,\n    constants as renamed,\n)",
        "from .constants import *",
        "from package import constants",
        "from package.constants import FACTOR",
        "import os, package.constants",
        "import package.constants as renamed",
        "import os; from .constants import FACTOR",
        "try:\n    import absent\nexcept ImportError:\n    from .constants import FACTOR",
        "def factor():\n    from .constants import FACTOR",
        "from .circle import FACTOR",
        "from .inner import FACTOR",
        "import package.inner.empty",
    ],
)
def test_every_form_of_import_is_followed(package, statement):
    (package / "inner").mkdir()
    files = {
        "scaling.py": statement,
        "circle.py": "from . import scaling\nfrom .constants import FACTOR",
        "inner/__init__.py": "from ..constants import FACTOR",
        "inner/empty.py": "",
        "other.py": "",
    }
    for name, source in files.items():
        (package / name).write_text(source)

    def digest():
        script = "from topstream.sketches.native.source_digest import *; print(source_digest('package.scaling').hex())"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=package.parent)

    before = digest()
    (package / "unrelated.py").write_text("FACTOR = 3")
    assert digest() == before
    (package / "constants.py").write_text("FACTOR = 3")
    assert digest() != before
