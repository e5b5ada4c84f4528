"""A thread that takes one step again and again."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event


class Repeating:
    def __init__(self, step: Callable[[], None]) -> None:
        self._stopping, self._thread = Event(), ThreadPoolExecutor(1)
        self._work = self._thread.submit(self._repeat, step)

    def check(self) -> None:
        """Raises what a step has raised."""
        if self._work.done():
            self._work.result()

    def stop(self) -> None:
        """Returns once the step that is under way has ended."""
        self._stopping.set()
        self._thread.shutdown()

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            step()
