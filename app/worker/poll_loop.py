"""The poll loop of one agent: it reads blocks, hands them to a Faust agent to fold, and waits until that is done.

Nothing queues in the channel between the two. Reading and folding both block, so both run on the agent's one thread,
and blocks that were read ahead would only take memory.
"""

import asyncio
import logging
import threading
from collections.abc import AsyncIterable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

import faust

from ...agents.failures import UnavailableError
from ...agents.runtime.clock import now_ms
from ...agents.runtime.lag import Lag
from ...agents.runtime.runner import Stamped
from ..health import LASTING_MS, Health

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE_S = 0.5


class Agent(Protocol):
    """What a poll loop runs: a `Runner` for count or merge, or the `ServeAgent`. One thread calls its methods."""

    progress_ms: int
    lag: Lag

    @property
    def trouble(self) -> str | None: ...
    @property
    def pause_ms(self) -> int: ...
    def read(self) -> Sequence[Stamped]: ...
    def fold(self, stamped: Stamped) -> None: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...


class PollLoop:
    """Runs one agent on a thread of its own, from the worker's event loop."""

    def __init__(self, app: faust.App, name: str, health: Health) -> None:
        self._name, self._health = name, health
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._agent: Agent | None = None
        self._stopping = threading.Event()
        self._channel: Any = app.channel(maxsize=1)
        self._folded = asyncio.Event()
        register: Any = app.agent(self._channel, name=name)
        register(self._fold_from)

    async def run(self, open_agent: Callable[[], Agent]) -> None:
        await self._call(self._open, open_agent)
        while self._agent and not self._stopping.is_set():
            if blocks := await self._call(self._read, self._agent):
                self._folded.clear()
                await self._channel.put(blocks)
                await self._folded.wait()

    async def stop(self, *, flush: bool) -> None:
        self._stopping.set()
        await asyncio.get_running_loop().run_in_executor(self._thread, self._close, flush)

    async def _fold_from(self, stream: AsyncIterable[Sequence[Stamped]]) -> None:
        async for blocks in stream:
            if self._agent and not self._stopping.is_set():
                await self._call(_fold_all, self._agent, blocks)
            self._folded.set()

    def _open(self, open_agent: Callable[[], Agent]) -> None:
        self._agent = agent = open_agent()
        self._health.watch(self._name, lambda: agent.progress_ms)
        self._health.watch_input(self._name, agent.lag, lambda: agent.trouble)

    def _read(self, agent: Agent) -> Sequence[Stamped]:
        """Returns once there are blocks, or with none when the worker stops."""
        while not self._stopping.wait(agent.pause_ms / 1000):
            if blocks := agent.read():
                return blocks
        return []

    def _close(self, flush: bool) -> None:
        if self._agent:
            if flush:
                with suppress(UnavailableError):
                    self._agent.finish()
            self._agent.close()

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs a function on the agent's thread. If a service is unavailable, it pauses and returns None."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
        except UnavailableError as error:
            lasts = not self._agent or now_ms() - self._agent.progress_ms > LASTING_MS
            if lasts and self._health.kafka_up:  # an outage of Kafka has its own line
                logger.warning("%s is waiting: %s", self._name, error)
            await asyncio.sleep(_PAUSE_AFTER_FAILURE_S)


def _fold_all(agent: Agent, blocks: Sequence[Stamped]) -> None:
    for stamped in blocks:
        agent.fold(stamped)  # after a failure the agent starts over, and reads the remaining blocks again
