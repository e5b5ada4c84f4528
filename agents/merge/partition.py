"""Merge for one partition: take messages, change panes, publish what is due, and write the ledger."""

import itertools
import logging
from collections import Counter
from collections.abc import Generator

from ..blocks import Block
from ..chunks import Assembler
from ..failures import FatalError
from ..messages import OVERFLOW_GROUP, Delivery, Outbox, Partial, Reset, deliveries, partition_of
from ..packing import pack
from ..panes.ledger import RankingState
from ..panes.rows import LEDGER_KEY, Change
from ..panes.store import PaneStore
from ..panes.views import batches, snapshots_of
from ..records import Names, Record
from .alerts import Alerts
from .deletion import erase, expire
from .due import Due
from .hot_panes import SKETCH_COST, HotPanes
from .leaders import PartitionLeaders
from .output import Output
from .patience import Patience
from .waiting import Waiting

logger = logging.getLogger(__name__)


class MergePartition:
    def __init__(
        self, names: Names, number: int, store: PaneStore, waiting: Waiting, outbox: Outbox, now_ms: int
    ) -> None:
        self._names, self._number, self._store, self._outbox = names, number, store, outbox
        self.ledger = store.ledger()
        self.leaders = PartitionLeaders(store, self.ledger, now_ms)
        self.tally: Counter[tuple[str, str]] = Counter()  # by ranking: late, expired, overflow, open and closed
        self.next_offset = self.end_offset = self.ledger.resume_offset
        self.waiting = waiting
        self.behind = self._has_windows_to_close()
        self._assembler = Assembler()
        self._patience = Patience(self.ledger)

    def has_news(self, now_ms: int) -> bool:
        unpublished = bool(self.waiting) or any(each.stale_from for each in self.ledger.rankings.values())
        return self.behind or (unpublished and not self._patience.lasts(now_ms))

    @property
    def resume_offset(self) -> int:
        """The first offset that holds something not yet merged."""
        return self.waiting.resume_offset(self._assembler.resume_offset(self.next_offset))

    def fold(self, block: Block, now_ms: int) -> None:
        if block.missed:
            raise FatalError(
                f"{block.missed} offsets of {block.partition.topic} expired before they were merged, so the panes "
                "would lack their events: start again under a new id, and keep merge running"
            )
        for delivery in deliveries(block, self._assembler):
            if delivery.last_offset > self.ledger.applied_offset:
                self.waiting.add(delivery)
                self._patience.note(delivery.message, now_ms)
        self.next_offset, self.end_offset = block.next_offset, block.end_offset

    def flush(self, now_ms: int, budget: int) -> Generator[Record, None, int]:
        """Spends about `budget` on merging, and as much on closing. Returns what all of it cost.

        `behind` then says if work is left.
        """
        ledger = self.ledger
        hot, cost = self._take_messages(budget)
        ledger.revision = max(ledger.revision + 1, ledger.applied_offset)
        output = Output(self._names, self._number, self._store, ledger.revision, now_ms)
        if not hot and (reset := self.waiting.next_reset):
            yield from self._reset(output, reset)
        else:
            for name, state in ledger.rankings.items():
                changes = hot.get(name) or HotPanes(self._store, state, self._outbox.partitions)
                cost += yield from self._publish(output, state, changes, budget // len(ledger.rankings))
        if not self.waiting:
            self._patience.start_over()
        self.behind = bool(self.waiting) or self._has_windows_to_close()
        ledger.resume_offset = self.resume_offset
        yield from output.write([Change(LEDGER_KEY, pack(ledger), len(self._store.get(LEDGER_KEY) or b""))])
        return cost

    def _has_windows_to_close(self) -> bool:
        return any(state.closed_below[0] < state.first_open for state in self.ledger.rankings.values())

    def _take_messages(self, budget: int) -> tuple[dict[str, HotPanes], int]:
        """Stops at a reset, which gets flushes of its own."""
        hot: dict[str, HotPanes] = {}
        cost = 0
        while self.waiting and cost < budget and not self.waiting.next_reset:
            *_, packed, message = self._take()
            cost += len(packed) + SKETCH_COST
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

    def _take(self) -> Delivery:
        delivery = self.waiting.take()
        self.ledger.note(delivery.message)
        self.ledger.applied_offset = delivery.last_offset
        return delivery

    def _reset(self, output: Output, reset: Reset) -> Generator[Record, None, None]:
        state = self.ledger.rankings.get(reset.ranking)
        if not state or (yield from erase(output, state)):
            self._take()

    def _publish(self, output: Output, state: RankingState, hot: HotPanes, budget: int) -> Generator[Record, None, int]:
        definition, first_open, cost = state.definition, state.first_open, 0
        due, alerts = Due(self._store, state, hot), Alerts(output, state)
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
