import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.broker_fixtures"]


@pytest.fixture(scope="session")
def program():
    """Finds a program that is no Python package. Without it the test skips, except in CI."""

    def find(name):
        if path := shutil.which(name):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"NOT TESTED: {name} is not on PATH")

    return find
