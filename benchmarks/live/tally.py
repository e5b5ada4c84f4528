"""The exact count of what was sent. An event is kept as one number: its tenant above its time."""

from typing import Any

import numpy as np

from ..events import Ints

_TIME_BITS = 42
END_OF_TIME_MS = 2**_TIME_BITS - 1
# A probe outweighs all other events together, so a total tells how many there are of each.
PROBE_WEIGHT = 10**9


def keys_of(tenants: Any, times_ms: Any) -> Any:
    return tenants << _TIME_BITS | times_ms


class Tally:
    """Events in the order of their groups, and within a group in the order of time. Without groups all are in 0."""

    def __init__(self, keys: list[Ints], grouped: bool) -> None:
        self._keys = np.concatenate([np.empty(0, np.int64), *keys])
        if not grouped:
            self._keys &= END_OF_TIME_MS
        self._keys.sort()

    def place(self, groups: Ints, times_ms: Any) -> Ints:
        """Of each group's first event at or after this time."""
        return np.searchsorted(self._keys, keys_of(groups, times_ms))

    def count(self, groups: Ints, starts_ms: Any, ends_ms: Any) -> Ints:
        return self.place(groups, ends_ms) - self.place(groups, starts_ms)

    def times_ms(self, places: Ints) -> Ints:
        return self._keys[places] & END_OF_TIME_MS
