"""Signs of life from within one long call, during which an agent commits nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .clock import Clock, now_ms

_LONG_MS = 10_000


class Heartbeat:
    """One thread works, and any may read `progress_ms`."""

    def __init__(self, clock: Clock = now_ms) -> None:
        self._clock = clock
        self._alive_until_ms = 0

    @property
    def progress_ms(self) -> int:
        return min(self._clock(), self._alive_until_ms)

    def begin_work(self) -> Callable[[], None]:
        """Begins some work. Call the result after each step of it.

        Short work doesn't count, or a start that fails and is tried again and again would look alive.
        """
        long_from_ms = self._clock() + _LONG_MS

        def step() -> None:
            if (time_ms := self._clock()) >= long_from_ms:
                self._alive_until_ms = time_ms

        return step

    @contextmanager
    def allowing(self, duration_ms: int) -> Iterator[None]:
        """For work that shows no steps: it counts as progress while it lasts, but for no longer than this."""
        self._alive_until_ms = self._clock() + duration_ms
        try:
            yield
        finally:
            self._alive_until_ms = self.progress_ms
