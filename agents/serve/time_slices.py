"""A query holds the compute lock in time slices of a few milliseconds, so that the agents run in between."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from ..failures import UnavailableError
from .replica import Replica

LONGEST_QUERY_S = 30
_SLICE_S = 0.005
_REST_S = 0.0002  # Python's locks are not fair: a waiting thread needs a moment to take one


class TimeSlices:
    """The time slices of one query. All queries share `gate`, so only one at a time competes with the agents."""

    def __init__(self, replica: Replica, gate: threading.Lock) -> None:
        self.stores, self._replica, self._gate = replica.stores, replica, gate
        self._deadline_s, self._slice_end_s = time.monotonic() + LONGEST_QUERY_S, 0.0

    def __enter__(self) -> Self:
        self._gate.acquire()
        self._replica.compute_lock.acquire()
        self._slice_end_s = time.monotonic() + _SLICE_S
        return self

    def __exit__(self, *_: object) -> None:
        self._replica.compute_lock.release()
        self._gate.release()

    def check(self) -> None:
        """Ends the slice if its time is up. Call it before each use of the stores, with no cursor open."""
        if time.monotonic() > self._slice_end_s:
            with self.aside():
                time.sleep(_REST_S)
        if self.stores is not self._replica.stores or not self._replica.ready:
            raise UnavailableError("the pane stores are catching up with Kafka")
        if time.monotonic() > self._deadline_s:
            raise UnavailableError(
                f"the query took over {LONGEST_QUERY_S} s. Its finished spans are cached: ask again, or for less"
            )

    @contextmanager
    def aside(self) -> Iterator[None]:
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()
