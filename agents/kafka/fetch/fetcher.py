"""Keeps one assignment fetched: finds each partition's leader, and follows every leader on its own connection."""

import asyncio
import random
import time
import zlib
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from ...failures import UnavailableError
from ...wire.blocks import Partition, UnreadableBatch
from .. import read_failures
from .batch_format import Damage, header_at
from .batches import Batches
from .connection import OUT_OF_RANGE, Connection, Fetched, Leader, connect
from .connection_options import Address, ConnectionOptions
from .damage import after_damage

_PARTITION_BYTES = 1 << 20
_BROKER_BYTES = 4 << 20
_ALL_BROKERS_BYTES = 12 << 20  # twice this may be held: one fetch waits to be read while the next arrives
_HEADER_SAMPLE_BYTES = 17  # what is compared of a damaged batch whose length is unknown
_WAIT_MS = 500
_PAUSE_PER_RECORD_S, _LONGEST_PAUSE_S = 0.001, 0.025
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.02, 1.0


@dataclass(slots=True)
class _Cursor:
    offset: int  # of the next fetch
    leader: Leader | None = None
    epoch: int = -1  # of the last leader whose log is known to reach `offset`
    missed: int = 0
    unreadable: tuple[UnreadableBatch, ...] = ()
    reported_at_s: float | None = None  # None while a report is owed
    served_at_s: float = 0
    failure: str | None = None  # why the last attempt failed, until a fetch succeeds
    silent_s: int = 0  # since a fetch succeeded, counted only while the reader waits for one
    damage_checksum: int = 0  # of the damaged batch that the last fetches brought
    damaged_fetches: int = 0

    @property
    def trouble(self) -> str | None:
        if self.failure or self.silent_s < read_failures.LONG_SILENCE_S:
            return self.failure
        leader = self.leader
        return "the broker at {}:{} does not answer".format(*leader.address) if leader else "no broker answers"


class Fetcher:
    def __init__(self, options: ConnectionOptions, offsets: Mapping[Partition, int]) -> None:
        self.ready: deque[Batches] = deque()
        self.arrived = asyncio.Event()  # for the taker to wait on and clear
        self.taken = asyncio.Event()  # for the taker to set
        self._options = options
        self._cursors = {partition: _Cursor(offset) for partition, offset in offsets.items()}
        self._brokers: list[Address] = []
        self._followed: set[Address] = set()
        self._leader_lost = asyncio.Event()
        self._backoff_s = _FIRST_BACKOFF_S

    @property
    def trouble(self) -> str | None:
        failures = ((partition, cursor.trouble) for partition, cursor in self._cursors.items())
        return next((read_failures.trouble(partition, cause) for partition, cause in failures if cause), None)

    async def run(self) -> None:
        """Ends only when cancelled, or with a group of exceptions that retrying can't cure."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._count_silence())
            while True:
                self._leader_lost.clear()
                await self._find_leaders()
                leaders = [cursor.leader for cursor in self._cursors.values()]
                for address in {leader.address for leader in leaders if leader} - self._followed:
                    self._followed.add(address)
                    tasks.create_task(self._follow(address))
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
        """Only a partition without a leader gets one, so no partition is ever fetched by two followers."""
        known = [random.sample(addresses, len(addresses)) for addresses in (self._brokers, self._options.bootstrap)]
        for address in dict.fromkeys(known[0] + known[1]):
            try:
                async with connect(address, self._options) as connection:
                    self._brokers, leaders = await connection.leaders(self._cursors)
            except UnavailableError as error:
                read_failures.logger.debug("No metadata: %s", error)
                for cursor in self._leaderless().values():
                    cursor.failure = str(error)
                continue
            for partition, cursor in self._leaderless().items():
                if isinstance(found := leaders[partition], Leader):
                    cursor.leader = found
                else:
                    cursor.failure = read_failures.error_text(found)
            return

    def _leaderless(self) -> dict[Partition, _Cursor]:
        return {partition: cursor for partition, cursor in self._cursors.items() if not cursor.leader}

    def _led_by(self, address: Address) -> dict[Partition, Leader]:
        """Those that have waited longest come first, so that every backlog gets its turn."""
        by_wait = sorted(self._cursors.items(), key=lambda entry: entry[1].served_at_s)
        return {key: cursor.leader for key, cursor in by_wait if cursor.leader and cursor.leader.address == address}

    def _lose_leader(self, partition: Partition, cause: str) -> None:
        """The partition is fetched again after a pause, from whichever broker leads it then."""
        read_failures.logger.debug("%s", read_failures.trouble(partition, cause))
        self._cursors[partition].leader, self._cursors[partition].failure = None, cause
        self._leader_lost.set()

    async def _follow(self, address: Address) -> None:
        try:
            async with connect(address, self._options) as connection:
                while leaders := self._led_by(address):
                    if await self._check_for_truncation(connection, leaders):
                        await self._fetch(connection, leaders)
        except UnavailableError as error:
            for partition in self._led_by(address):
                self._lose_leader(partition, str(error))
        self._followed.remove(address)

    async def _check_for_truncation(self, connection: Connection, leaders: Mapping[Partition, Leader]) -> bool:
        """A new leader may lack the last records of the old one. False if the leaders are out of date."""
        for partition, leader in leaders.items():
            cursor = self._cursors[partition]
            if 0 <= cursor.epoch < leader.epoch:
                error, end = await connection.epoch_end(partition, leader.epoch, cursor.epoch)
                if error:
                    self._lose_leader(partition, read_failures.error_text(error))
                    return False
                if 0 <= end < cursor.offset:
                    read_failures.log_truncation(partition, cursor.offset, end)
                    cursor.offset = end
                cursor.epoch = leader.epoch
        return True

    async def _fetch(self, connection: Connection, leaders: Mapping[Partition, Leader]) -> None:
        positions = {key: (leader.epoch, self._cursors[key].offset) for key, leader in leaders.items()}
        wait_ms = 0 if any(self._cursors[key].reported_at_s is None for key in leaders) else _WAIT_MS
        most_bytes = min(_BROKER_BYTES, _ALL_BROKERS_BYTES // len(self._followed))
        answers = await connection.fetch(positions, wait_ms, most_bytes, _PARTITION_BYTES)
        while any(batches.partition in answers for batches in self.ready):
            self.taken.clear()
            await self.taken.wait()

        advance, has_backlog = 0, False
        for partition, fetched in answers.items():
            cursor = self._cursors[partition]
            if fetched.error:
                await self._recover(connection, partition, fetched.error)
                continue
            cursor.epoch = leaders[partition].epoch
            advance += self._deliver(partition, fetched)
            has_backlog |= cursor.offset < fetched.stable_offset
        if all(cursor.leader for cursor in self._cursors.values()):
            self._backoff_s = _FIRST_BACKOFF_S
        if not (has_backlog and advance):
            # A fetch costs as much as thousands of records: the busier a live stream, the more we let it pile up.
            await asyncio.sleep(min(max(advance, has_backlog) * _PAUSE_PER_RECORD_S, _LONGEST_PAUSE_S))

    def _deliver(self, partition: Partition, fetched: Fetched) -> int:
        """Returns by how many offsets the partition has advanced."""
        cursor, now_s = self._cursors[partition], time.monotonic()
        if (
            not fetched.data
            and cursor.reported_at_s is not None
            and now_s - cursor.reported_at_s < read_failures.REPORT_S
        ):
            cursor.failure, cursor.silent_s = None, 0
            return 0
        batches = Batches(
            partition,
            fetched.data or b"",
            cursor.offset,
            fetched.end_offset,
            fetched.aborted or (),
            cursor.missed,
            fetched.stable_offset,
            cursor.unreadable,
        )
        if batches.damage:
            return self._handle_damage(fetched, batches, batches.damage)
        cursor.damaged_fetches = 0
        if fetched.data and not header_at(batches.data, 0):
            cursor.failure = f"the broker sends only a part of the batch at offset {cursor.offset}"
            return 0
        return self._hand_over(batches)

    def _hand_over(self, batches: Batches) -> int:
        cursor, now_s = self._cursors[batches.partition], time.monotonic()
        advance = batches.next_offset - cursor.offset
        cursor.offset, cursor.missed, cursor.unreadable, cursor.reported_at_s = batches.next_offset, 0, (), now_s
        cursor.failure, cursor.silent_s = None, 0
        if advance:
            cursor.served_at_s = now_s
        self.ready.append(batches)
        self.arrived.set()
        return advance

    def _handle_damage(self, fetched: Fetched, batches: Batches, damage: Damage) -> int:
        """Fetches again, which cures a fault in transit. Damage that keeps coming back unchanged is passed over."""
        partition, cursor = batches.partition, self._cursors[batches.partition]
        header = header_at(batches.data, damage.start)
        checksum = zlib.crc32(batches.data[damage.start :][: header.size if header else _HEADER_SAMPLE_BYTES].data)
        cursor.damaged_fetches = cursor.damaged_fetches + 1 if checksum == cursor.damage_checksum else 1
        cursor.damage_checksum = checksum
        if cursor.damaged_fetches < read_failures.SAME_DAMAGE_FETCHES:
            self._lose_leader(partition, f"a batch after offset {batches.next_offset - 1} arrives damaged")
            return 0
        first = batches.next_offset
        stop, sound_start = after_damage(batches.data, damage.start, first, fetched.end_offset)
        if stop <= cursor.offset and not damage.start:  # the broker began with a batch that is behind us already
            return self._deliver(partition, fetched._replace(data=batches.data[sound_start:].data))
        stop = max(stop, first + 1)
        advance = self._hand_over(batches) if first > cursor.offset else 0
        cursor.unreadable += (UnreadableBatch(first, stop - first, damage.reason),)
        cursor.offset, cursor.missed, cursor.reported_at_s = stop, cursor.missed + stop - first, None
        return advance + stop - first

    async def _recover(self, connection: Connection, partition: Partition, error: int) -> None:
        cursor = self._cursors[partition]
        if error == OUT_OF_RANGE:
            error, log_start = await connection.log_start(partition)
            if not error:
                cursor.missed += read_failures.offsets_missed(partition, cursor.offset, log_start)
                cursor.offset, cursor.reported_at_s = log_start, None
                return
        self._lose_leader(partition, read_failures.error_text(error))
