import math
import re

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from topstream.agents.extract.numbers import read_numbers
from topstream.sketches.items.codec import encode

NUMBERS = st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = NUMBERS | NUMBERS.map(str) | st.text("019.eE+-, ", max_size=7) | st.sampled_from([None, True, [1], {}])


def expected(value):
    if type(value) not in (int, float, str) or (isinstance(value, str) and re.search("[^-+.0-9eE ]", value)):
        return math.nan
    try:
        return float(value)
    except ValueError:
        return math.nan


@settings(max_examples=300)
@given(st.lists(VALUES))
@example(["1e999", "-1e999", "1e-999", "1e" + "9" * 30, "0." + "1" * 999, "9" * 400, "+.5", "5.", "nan", "inf", "1_0"])
def test_numbers_are_read_as_python_reads_them(values):
    numbers, blank = read_numbers(encode(values))
    np.testing.assert_array_equal(numbers, [expected(value) for value in values])
    assert blank.tolist() == [it is None or (isinstance(it, str) and it.strip() in ("", "-")) for it in values]
