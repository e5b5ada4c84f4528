"""An agent on Faust: a feeder reads blocks into a bounded channel, and the Faust agent folds them."""

import asyncio
import logging
from collections.abc import AsyncIterable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

import faust

from ...agents.failures import UnavailableError
from ...agents.runtime.clock import now_ms
from ...agents.runtime.lag import Lag
from ...agents.runtime.runner import Stamped
from ..health import HICCUP_MS, Health

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE_S = 0.5


class Reading(Protocol):
    """An agent's blocking work. All calls come from one thread, in the order that they were asked for."""

    @property
    def progress_ms(self) -> int: ...

    @property
    def lag(self) -> Lag: ...

    @property
    def trouble(self) -> str | None:
        """Why its input can't be fetched at present."""
        ...

    def read(self) -> Sequence[Stamped]: ...

    def fold(self, stamped: Stamped) -> None: ...

    def finish(self) -> None: ...

    def close(self) -> None: ...


def _fold_all(work: Reading, blocks: Sequence[Stamped]) -> None:
    """A failure voids the rest, as it raises the epoch."""
    for stamped in blocks:
        work.fold(stamped)


class Drive:
    def __init__(
        self, app: faust.App, name: str, open_work: Callable[[], Reading], health: Health, linger_s: float
    ) -> None:
        self._name, self._open, self._health, self._linger_s = name, open_work, health, linger_s
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._work: Reading | None = None
        self._stopping = False
        self._channel: Any = app.channel(maxsize=1)
        self._folded = asyncio.Event()
        agent: Any = app.agent(self._channel, name=name)
        agent(self._fold_blocks)

    async def feed(self) -> None:
        await self._call(self._start)
        while self._work and not self._stopping:
            blocks = await self._call(self._work.read) or []
            if blocks:
                self._folded.clear()
                await self._channel.put(blocks)
                await self._folded.wait()  # one thread reads and folds: blocks read ahead would only take memory
            if blocks and all(stamped.block.at_end for stamped in blocks):
                await asyncio.sleep(self._linger_s)  # larger blocks cost less

    async def stop(self, *, flush: bool) -> None:
        self._stopping = True
        await asyncio.get_running_loop().run_in_executor(self._thread, self._stop, flush)

    async def _fold_blocks(self, stream: AsyncIterable[Sequence[Stamped]]) -> None:
        async for blocks in stream:
            if self._work and not self._stopping:
                await self._call(_fold_all, self._work, blocks)
            self._folded.set()

    def _start(self) -> None:
        self._work = work = self._open()
        self._health.watch(self._name, lambda: work.progress_ms)
        self._health.watch_input(self._name, work.lag, lambda: work.trouble)

    def _stop(self, flush: bool) -> None:
        if self._work:
            if flush:
                with suppress(UnavailableError):
                    self._work.finish()
            self._work.close()

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
        except UnavailableError as error:
            lasts = not self._work or now_ms() - self._work.progress_ms > HICCUP_MS
            if lasts and self._health.kafka_up:  # an outage of Kafka has its own line
                logger.warning("%s is waiting: %s", self._name, error)
            await asyncio.sleep(_PAUSE_AFTER_FAILURE_S)
