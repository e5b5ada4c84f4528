"""Heartbeats tell the liveness probe that an agent is at work during one long call, in which it commits nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .clock import Clock, now_ms

_LONG_MS = 10_000


class Heartbeat:
    """One agent's heartbeat. Its own thread beats, and any thread may read `progress_ms`."""

    def __init__(self, clock: Clock = now_ms) -> None:
        self._clock = clock
        self._alive_until_ms = 0

    @property
    def progress_ms(self) -> int:
        return min(self._clock(), self._alive_until_ms)

    def begin_work(self) -> Callable[[], None]:
        """Returns the function to call after each piece of some long work.

        Short work doesn't count, or a start that fails and is tried again and again would look alive.
        """
        long_from_ms = self._clock() + _LONG_MS

        def beat() -> None:
            if (time_ms := self._clock()) >= long_from_ms:
                self._alive_until_ms = time_ms

        return beat

    @contextmanager
    def allowing(self, duration_ms: int) -> Iterator[None]:
        """Counts work that can't beat as progress while it lasts, but for no longer than `duration_ms`."""
        self._alive_until_ms = self._clock() + duration_ms
        try:
            yield
        finally:
            self._alive_until_ms = self.progress_ms
