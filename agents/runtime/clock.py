"""The wall clock. Agents are given it as an argument, so that tests can give them another."""

import time
from collections.abc import Callable

Clock = Callable[[], int]  # epoch milliseconds


def now_ms() -> int:
    return time.time_ns() // 1_000_000
