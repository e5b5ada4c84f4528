"""The fetcher finds the leader of each assigned partition, and fetches from every leader on its own connection."""

import asyncio
import math
import random
import time
import zlib
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from ...failures import UnavailableError
from ...wire.blocks import Partition
from .. import read_rules
from ..errors import error_text, logger
from .batch_format import DamagedBatch, header_at
from .batches import BatchQueue
from .connection import OUT_OF_RANGE, Connection, FetchPosition, Leader, PartitionData, connect
from .connection_options import Address, ConnectionOptions
from .damage import after_damage

_PARTITION_BYTES = 1 << 20
_BROKER_BYTES = 4 << 20
_ALL_BROKERS_BYTES = 12 << 20  # twice this may be held: one fetch waits to be read while the next arrives
_HEADER_SAMPLE_BYTES = 17  # what is compared of a damaged batch whose length is unknown
_WAIT_MS = 950  # a partition at its end is due an empty block by then
_OWED = -math.inf  # as `last_block_s`: a block is owed at once, so the broker must not wait for records
_PAUSE_IF_STUCK_S = 0.001
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.02, 1.0


@dataclass(slots=True)
class _Cursor(read_rules.Cursor):
    """A cursor, with the partition's leader and the damage that its last fetches met."""

    leader: Leader | None = None
    served_at_s: float = 0  # when a fetch last moved it on
    damage_checksum: int = 0  # of the damaged batch that the last fetches brought
    damaged_fetches: int = 0

    @property
    def trouble(self) -> str | None:
        if self.failure or self.silent_s < read_rules.LONG_SILENCE_S:
            return self.failure
        leader = self.leader
        return "the broker at {}:{} does not answer".format(*leader.address) if leader else "no broker answers"


class Fetcher:
    """Fills `ready` with at most one fetch for each partition, while the block reader lets its event loop run."""

    def __init__(self, options: ConnectionOptions, offsets: Mapping[Partition, int]) -> None:
        self.ready: deque[BatchQueue] = deque()
        self.arrived = asyncio.Event()  # we set it when `ready` has grown
        self.taken = asyncio.Event()  # the reader sets it when `ready` has shrunk
        self.wanted = asyncio.Event()  # the reader sets it when it waits for more
        self.all_answered = asyncio.Event()  # we set it when every broker is at its end
        self._options = options
        self._cursors = {partition: _Cursor(offset) for partition, offset in offsets.items()}
        self._brokers: list[Address] = []
        self._connected: set[Address] = set()
        self._at_end: set[Address] = set()  # whose next fetch waits until it is wanted
        self._in_backlog: set[Address] = set()
        self._leader_lost = asyncio.Event()
        self._backoff_s = _FIRST_BACKOFF_S

    @property
    def trouble(self) -> str | None:
        return read_rules.first_trouble({partition: cursor.trouble for partition, cursor in self._cursors.items()})

    @property
    def is_caught_up(self) -> bool:
        return bool(self._at_end) and not (self.ready or self._in_backlog)

    @property
    def awaits_other_brokers(self) -> bool:
        """Whether some brokers have given all that they have, and the others have yet to answer."""
        return bool(self._at_end) and not self._in_backlog and self._at_end != self._connected

    async def run(self) -> None:
        """Ends only when cancelled, or with a group of exceptions that retrying can't cure."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._count_silence())
            while True:
                self._leader_lost.clear()
                await self._find_leaders()
                leaders = [cursor.leader for cursor in self._cursors.values()]
                for address in {leader.address for leader in leaders if leader} - self._connected:
                    self._connected.add(address)
                    tasks.create_task(self._keep_fetching(address))
                if all(leaders):
                    await self._leader_lost.wait()
                await asyncio.sleep(self._backoff_s)
                self._backoff_s = min(2 * self._backoff_s, _LONGEST_BACKOFF_S)

    async def _count_silence(self) -> None:
        while True:
            await asyncio.sleep(1)
            for cursor in self._cursors.values():
                cursor.silent_s += 1

    async def _find_leaders(self) -> None:
        """Asks any broker for metadata. Only partitions with no leader get one, so none is ever fetched twice."""
        known = [random.sample(addresses, len(addresses)) for addresses in (self._brokers, self._options.bootstrap)]
        for address in dict.fromkeys(known[0] + known[1]):
            try:
                async with connect(address, self._options) as connection:
                    self._brokers, leaders = await connection.leaders(self._cursors)
            except UnavailableError as error:
                logger.debug("No metadata: %s", error)
                for cursor in self._leaderless().values():
                    cursor.failure = str(error)
                continue
            for partition, cursor in self._leaderless().items():
                if isinstance(found := leaders[partition], Leader):
                    cursor.leader = found
                else:
                    cursor.failure = error_text(found)
            return

    def _leaderless(self) -> dict[Partition, _Cursor]:
        return {partition: cursor for partition, cursor in self._cursors.items() if not cursor.leader}

    def _led_by(self, address: Address) -> dict[Partition, Leader]:
        """A broker's partitions. Those that have waited longest come first, so that every backlog gets its turn."""
        by_wait = sorted(self._cursors.items(), key=lambda entry: entry[1].served_at_s)
        return {key: cursor.leader for key, cursor in by_wait if cursor.leader and cursor.leader.address == address}

    def _lose_leader(self, partition: Partition, cause: str) -> None:
        """The partition is fetched again after a pause, from whichever broker leads it then."""
        logger.debug("%s", read_rules.first_trouble({partition: cause}))
        self._cursors[partition].leader, self._cursors[partition].failure = None, cause
        self._leader_lost.set()

    async def _keep_fetching(self, address: Address) -> None:
        try:
            async with connect(address, self._options) as connection:
                while leaders := self._led_by(address):
                    if await self._check_for_truncation(connection, leaders):
                        await self._fetch(connection, address, leaders)
        except UnavailableError as error:
            for partition in self._led_by(address):
                self._lose_leader(partition, str(error))
        self._connected.remove(address)
        self._in_backlog.discard(address)

    async def _check_for_truncation(self, connection: Connection, leaders: Mapping[Partition, Leader]) -> bool:
        """Moves back where a new leader lacks the old one's last records. False if `leaders` is out of date."""
        for partition, leader in leaders.items():
            cursor = self._cursors[partition]
            if 0 <= cursor.leader_epoch < leader.epoch:
                error, end = await connection.epoch_end(partition, leader.epoch, cursor.leader_epoch)
                if error:
                    self._lose_leader(partition, error_text(error))
                    return False
                if 0 <= end < cursor.offset:
                    read_rules.log_truncation(partition, cursor.offset, end)
                    cursor.offset = end
                cursor.leader_epoch = leader.epoch
        return True

    async def _fetch(self, connection: Connection, address: Address, leaders: Mapping[Partition, Leader]) -> None:
        """Fetches one broker's partitions once, and queues the result when the reader has taken their last one."""
        positions = {key: FetchPosition(leader.epoch, self._cursors[key].offset) for key, leader in leaders.items()}
        wait_ms = 0 if any(self._cursors[key].last_block_s == _OWED for key in leaders) else _WAIT_MS
        most_bytes = min(_BROKER_BYTES, _ALL_BROKERS_BYTES // len(self._connected))
        response = await connection.fetch(positions, wait_ms, most_bytes, _PARTITION_BYTES)
        while any(queue.partition in response for queue in self.ready):
            self.taken.clear()
            await self.taken.wait()

        advance, has_backlog = 0, False
        for partition, fetched in response.items():
            cursor = self._cursors[partition]
            if fetched.error:
                await self._recover(connection, partition, fetched.error)
                continue
            cursor.leader_epoch = leaders[partition].epoch
            advance += self._deliver(partition, fetched)
            has_backlog |= cursor.offset < fetched.stable_offset
        if all(cursor.leader for cursor in self._cursors.values()):
            self._backoff_s = _FIRST_BACKOFF_S
        if has_backlog and advance:
            self._in_backlog.add(address)
            return
        self._in_backlog.discard(address)
        if self.ready:
            await self._wait_until_wanted(address)
        elif has_backlog:
            await asyncio.sleep(_PAUSE_IF_STUCK_S)

    async def _wait_until_wanted(self, address: Address) -> None:
        """A fetch that went out now would bring only the next few records, and they would grow old in the socket."""
        self._at_end.add(address)
        if self._at_end == self._connected:
            self.all_answered.set()
        self.wanted.clear()
        await self.wanted.wait()
        self._at_end.remove(address)

    def _deliver(self, partition: Partition, fetched: PartitionData) -> int:
        """Queues what a fetch brought. Returns by how many offsets the partition has advanced."""
        cursor = self._cursors[partition]
        if not fetched.data and not cursor.is_block_due:
            cursor.failure, cursor.silent_s = None, 0
            return 0
        queue = BatchQueue(partition, cursor.offset, fetched, cursor.missed)
        if queue.damage:
            return self._handle_damage(queue, queue.damage)
        cursor.damaged_fetches = 0
        if fetched.data and not len(queue) and not header_at(queue.data, 0):
            cursor.failure = f"the broker sends only a part of the batch at offset {cursor.offset}"
            return 0
        return self._hand_over(queue)

    def _hand_over(self, queue: BatchQueue) -> int:
        cursor = self._cursors[queue.partition]
        if advance := queue.next_offset - cursor.offset:
            cursor.served_at_s = time.monotonic()
        cursor.advance(queue.next_offset)
        self.ready.append(queue)
        self.arrived.set()
        return advance

    def _handle_damage(self, queue: BatchQueue, damage: DamagedBatch) -> int:
        """Fetches again, which cures a fault in transit. Damage that keeps coming back unchanged is passed over."""
        partition, cursor, first = queue.partition, self._cursors[queue.partition], queue.next_offset
        header = header_at(queue.data, damage.start)
        checksum = zlib.crc32(queue.data[damage.start :][: header.size if header else _HEADER_SAMPLE_BYTES].data)
        cursor.damaged_fetches = cursor.damaged_fetches + 1 if checksum == cursor.damage_checksum else 1
        cursor.damage_checksum = checksum
        if cursor.damaged_fetches < read_rules.SAME_DAMAGE_FETCHES:
            self._lose_leader(partition, f"a batch after offset {first - 1} arrives damaged")
            return 0
        stop, intact_start = after_damage(queue.data, damage.start, first, queue.fetched.end_offset)
        if stop <= cursor.offset and not damage.start:  # the broker began with a batch that is behind us already
            return self._deliver(partition, queue.fetched._replace(data=queue.data[intact_start:].data))
        stop = max(stop, first + 1)
        advance = self._hand_over(queue) if first > cursor.offset else 0
        cursor.missed.add_unreadable(first, stop, damage.reason)
        cursor.offset, cursor.last_block_s = stop, _OWED
        return advance + stop - first

    async def _recover(self, connection: Connection, partition: Partition, error: int) -> None:
        cursor = self._cursors[partition]
        if error == OUT_OF_RANGE:
            error, log_start = await connection.log_start(partition)
            if not error:
                cursor.missed.count += read_rules.deleted_offsets(partition, cursor.offset, log_start)
                cursor.offset, cursor.last_block_s = log_start, _OWED
                return
        self._lose_leader(partition, error_text(error))
