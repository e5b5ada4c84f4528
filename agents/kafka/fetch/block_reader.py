"""The block reader: raw record batches become blocks with no Python object per record.

Its event loop runs on the caller's thread, inside `read`. A thread of its own would have to win the GIL back from the
caller after every system call. In a backlog the next fetch is under way between reads, into the socket's buffer. At
the end of the logs it waits for the next read, which then brings all that has come until that moment.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence

from ...wire.blocks import Block, Partition
from ..read_rules import BLOCK_RECORDS
from .batches import BlockMaker
from .connection_options import ConnectionOptions
from .fetcher import Fetcher

_READ_BYTES = 4 << 20  # small blocks come several to a read
_READ_S = 0.5  # batches can be slow to unpack and yet give little, and the caller has a group to stay in
_OTHER_BROKERS_S = 0.04  # how long the first broker's records wait for those of the others


class BlockReader:
    """A `Reader`, for settings in which `unsupported_properties` finds nothing. It needs Read on the topics."""

    def __init__(self, kafka: Mapping[str, str], *, keys: bool = False, headers: Sequence[str] = ()) -> None:
        self._options = ConnectionOptions.of(kafka)
        self._maker = BlockMaker(keys=keys, headers=headers)
        self._loop = asyncio.new_event_loop()
        self._fetching: tuple[Fetcher, asyncio.Task[None]] | None = None

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        # The connections go too: on the old ones, a new fetch would wait behind the pending one.
        if self._fetching:
            _, task = self._fetching
            self._fetching = None
            task.cancel()
            self._loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
        if offsets:
            fetcher = Fetcher(self._options, offsets)
            task = self._loop.create_task(fetcher.run())
            task.add_done_callback(lambda _: fetcher.arrived.set())
            self._fetching = fetcher, task

    def read(self, timeout_s: float) -> list[Block]:
        if not self._fetching:
            time.sleep(timeout_s)
            return []
        fetcher, task = self._fetching
        if not fetcher.ready:
            self._loop.run_until_complete(self._wait(fetcher, task, timeout_s))
        if task.done() and (failure := task.exception()):
            raise failure.exceptions[0] if isinstance(failure, ExceptionGroup) else failure
        return self._take_blocks(fetcher)

    @property
    def is_caught_up(self) -> bool:
        return self._fetching is not None and self._fetching[0].is_caught_up

    @property
    def trouble(self) -> str | None:
        fetching = self._fetching
        return fetching[0].trouble if fetching else None

    def close(self) -> None:
        self.assign({})
        self._loop.close()

    async def _wait(self, fetcher: Fetcher, task: asyncio.Task[None], timeout_s: float) -> None:
        """Lets the fetcher run until it has batches, fails, or the time is up."""
        fetcher.wanted.set()
        await self._wait_for(fetcher.arrived, 0 if task.done() else timeout_s)
        if fetcher.awaits_other_brokers:
            await self._wait_for(fetcher.all_answered, _OTHER_BROKERS_S)

    async def _wait_for(self, event: asyncio.Event, timeout_s: float) -> None:
        event.clear()
        timer = self._loop.call_later(timeout_s, event.set)
        await event.wait()
        timer.cancel()

    def _take_blocks(self, fetcher: Fetcher) -> list[Block]:
        """Makes blocks from each partition in turn. Unpacking only now leaves the records in the CPU's cache."""
        blocks = []
        size = records = 0
        deadline = time.monotonic() + _READ_S
        while fetcher.ready and size < _READ_BYTES and records < BLOCK_RECORDS:
            queue = fetcher.ready[0]
            block = self._maker.take_block(queue)
            if not len(queue):
                fetcher.ready.popleft()
                fetcher.taken.set()
            elif not queue.unpacked:  # else it keeps its turn, so that only one large batch is unpacked at a time
                fetcher.ready.rotate(-1)
            blocks.append(block)
            columns = filter(None, (block.values, block.keys, *block.headers.values()))
            size += sum(len(nullable.column.data) for nullable in columns)
            records += len(block)
            if block.unreadable or time.monotonic() > deadline:
                break
        return blocks
