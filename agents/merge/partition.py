"""Merge for one partition: take messages, change panes, publish what is due, and write the ledger."""

import itertools
import logging
from collections import Counter, deque
from collections.abc import Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ..metrics.catalogue import Metrics
from ..panes.folder import StoreFolder
from ..panes.ledger import Ledger, RankingState
from ..panes.rows import LEDGER_KEY, Change
from ..panes.store import PaneStore
from ..panes.views import batches, snapshots_of
from ..runtime.limits import WriteLimits
from ..runtime.ports import Cluster
from ..wire.blocks import Block
from ..wire.chunks import Assembler
from ..wire.keys import OVERFLOW_GROUP, partition_of
from ..wire.messages import Message, Outbox, Partial, Reset, deliveries
from ..wire.names import Names
from ..wire.packing import pack
from ..wire.records import Record
from .alerts import Alerts
from .deferral import Deferral
from .deletion import erase, expire
from .due import Due
from .hot_panes import SKETCH_COST, HotPanes
from .leaders import PartitionLeaders
from .output import Output
from .waiting import Waiting

logger = logging.getLogger(__name__)


_COUNTER_BYTES = 32  # about what a counter takes in a stored sketch


@dataclass(frozen=True)
class Merging:
    """What the partitions of one task share."""

    names: Names
    cluster: Cluster
    folder: StoreFolder
    metrics: Metrics
    outbox: Outbox
    limits: WriteLimits
    refresh_ms: float  # open snapshots are published at least this often, or their topic's retention would take them

    def rebuilding_on_damage(self) -> AbstractContextManager[None]:
        return self.folder.rebuilding_on_damage("merge", self.names.panes)


class MergePartition:
    def __init__(
        self, merging: Merging, number: int, store: PaneStore, ledger: Ledger, waiting: Waiting, now_ms: int
    ) -> None:
        self._merging, self._number, self._store, self._outbox = merging, number, store, merging.outbox
        self.ledger = ledger
        ledger.least_chunk_bytes = min(ledger.least_chunk_bytes, merging.outbox.chunk_bytes)
        self.leaders = PartitionLeaders(store, ledger, now_ms)
        self.tally: Counter[tuple[str, str]] = Counter()  # by ranking: late, expired, overflow, open and closed
        self.next_offset = self.ledger.resume_offset
        self.waiting = waiting
        self.behind = self._has_windows_to_close()
        self._assembler = Assembler()
        self._losses: deque[int] = deque()  # the offsets from which partials have vanished, behind waiting ones
        self._deferral = Deferral(self.ledger)

    def has_news(self, now_ms: int) -> bool:
        unpublished = bool(self.waiting) or any(each.stale_from for each in self.ledger.rankings.values())
        return self.behind or (unpublished and not self._deferral.lasts(now_ms))

    @property
    def resume_offset(self) -> int:
        """The first offset that holds something not yet merged."""
        return self.waiting.resume_offset(self._assembler.resume_offset(self.next_offset))

    def fold(self, block: Block, now_ms: int) -> None:
        if block.missed:
            logger.error(
                "%d offsets of %s were gone before they were merged, so their windows are incomplete",
                *(block.missed, block.partition.topic),
            )
            self._losses.append(self.next_offset)
            self._note_losses_reached()
        for delivery in deliveries(block, self._assembler):
            if delivery.last_offset > self.ledger.applied_offset:
                self.waiting.add(delivery)
                self._deferral.note(delivery.message, now_ms)
        self.next_offset = block.next_offset

    def flush(self, now_ms: int, budget: int) -> Generator[Record, None, int]:
        """Spends about `budget` on merging, and as much on closing. Returns what all of it cost.

        `behind` then says if work is left.
        """
        ledger = self.ledger
        hot, cost = self._take_messages(budget)
        ledger.revision = max(ledger.revision + 1, ledger.applied_offset)
        chunk_bytes = (self._outbox.chunk_bytes, ledger.least_chunk_bytes)
        output = Output(self._merging.names, self._number, self._store, ledger.revision, now_ms, *chunk_bytes)
        if not hot and (reset := self.waiting.next_reset):
            yield from self._reset(output, reset)
        else:
            for name, state in ledger.rankings.items():
                changes = hot.get(name) or HotPanes(self._store, state, self._outbox.partitions)
                cost += yield from self._publish(output, state, changes, budget // len(ledger.rankings))
        if not self.waiting:
            self._deferral.start_over()
        self.behind = bool(self.waiting) or self._has_windows_to_close()
        ledger.resume_offset = self.resume_offset
        yield from output.write([Change(LEDGER_KEY, pack(ledger), len(self._store.get(LEDGER_KEY) or b""))])
        return cost

    def _has_windows_to_close(self) -> bool:
        return any(state.closed_below.window < state.first_open for state in self.ledger.rankings.values())

    def _take_messages(self, budget: int) -> tuple[dict[str, HotPanes], int]:
        """Stops at a reset, which gets flushes of its own."""
        hot: dict[str, HotPanes] = {}
        cost = 0
        while self.waiting and cost < budget and not self.waiting.next_reset:
            message, size = self._take(budget - cost)
            cost += size + SKETCH_COST
            if not isinstance(message, Partial):
                continue
            name = message.definition.name
            if message.forwarded and message.resets != self.ledger.resets.get(name, 0):
                continue
            if state := self.ledger.state_of(message.definition):
                hot[name] = hot.get(name) or HotPanes(self._store, state, self._outbox.partitions)
                cost += hot[name].add(message)
            elif not message.forwarded:
                logger.error("Left out events of %s from a worker that defines it differently: stop that worker", name)
        return hot, cost

    def _take(self, budget: int) -> tuple[Message, int]:
        """The next message and its size. On a tight broker, only as much of a partial as the budget allows."""
        ledger, delivery = self.ledger, self.waiting.first()
        message, size = delivery.message, len(delivery.packed)
        ledger.note(message)
        if isinstance(message, Partial):
            start, stop = ledger.begun[1] if ledger.begun[0] == delivery.last_offset else 0, len(message.panes)
            if self._merging.limits.is_tight:
                stop = min(stop, start + 1 + budget // (SKETCH_COST + _COUNTER_BYTES * message.definition.capacity))
            is_last = stop == len(message.panes)
            message, size = message.part(slice(start, stop)), size * (stop - start) // max(1, len(message.panes))
            if not is_last:
                ledger.begun = (delivery.last_offset, stop)
                return message, size
        self.waiting.drop_first()
        ledger.applied_offset = delivery.last_offset
        self._note_losses_reached()
        return message, size

    def _note_losses_reached(self) -> None:
        """The ledger hears of vanished partials once all that came before them has been merged."""
        while self._losses and not (self.waiting and self.waiting.first().last_offset < self._losses[0]):
            self._losses.popleft()
            self.ledger.note_lost_partials()

    def _reset(self, output: Output, reset: Reset) -> Generator[Record, None, None]:
        state = self.ledger.rankings.get(reset.ranking)
        if not state or (yield from erase(output, state)):
            self._take(0)

    def _publish(self, output: Output, state: RankingState, hot: HotPanes, budget: int) -> Generator[Record, None, int]:
        definition, first_open, cost = state.definition, state.first_open, 0
        due, alerts = Due(self._store, state, hot), Alerts(output, state)
        if abs(self.ledger.clock_ms - state.refreshed_ms) >= self._merging.refresh_ms:
            state.refreshed_ms = self.ledger.clock_ms
            state.refresh_open_snapshots()
        if hot.changed:
            alerts.remember(due.amended())
        for changes in hot.changes():
            yield from output.write(changes)
        if overflow := hot.overflow(self.ledger.resets.get(definition.name, 0)):
            yield from self._outbox.to(partition_of(definition.name, OVERFLOW_GROUP, self._outbox.partitions), overflow)
        source = self.ledger.sources.get(definition.source)
        backlog = bool(self.waiting or (source and source.behind))
        for batch in batches(itertools.chain(due.amended(), due.closing(budget), due.open(budget, backlog=backlog))):
            snapshots = snapshots_of(batch, definition, first_open, output.revision, output.now_ms)
            yield from output.snapshots(state, batch, snapshots)
            self.tally.update([(definition.name, snapshot.status) for snapshot in snapshots])
            yield from alerts.judge(batch, first_open)
            self.leaders.note(state, batch, snapshots)
            cost += sum(view.size for view in batch) + due.view_cost * len(batch)
        yield from expire(output, state, self.ledger.clock_ms)
        self.tally[definition.name, "late"] += hot.late_events
        self.tally[definition.name, "expired"] += hot.expired_events
        self.tally[definition.name, "overflow"] += hot.overflow_events
        return cost
