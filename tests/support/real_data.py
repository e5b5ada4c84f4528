"""Public data sets, kept outside the repository in `../shared/data` or wherever TOPSTREAM_DATA points."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("TOPSTREAM_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")


def real_data(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not in {FOLDER}")
    return FOLDER / name
