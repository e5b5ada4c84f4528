import pytest

from tests.fuzz.targets import TARGETS, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_a_second_of_fuzzing_finds_nothing(target):
    assert fuzz(target, seconds=1) > 1
