import pytest

from tests.shipping.charts import Helm


@pytest.fixture
def helm(program, tmp_path):
    return Helm(program("helm"), tmp_path)
