"""Merge for one partition: take messages, change panes, publish what is due, and write the ledger."""

import itertools
import logging
from collections import Counter, deque
from collections.abc import Generator, Iterator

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
from .hot_panes import HotPanes
from .leaders import PartitionLeaders
from .output import Output

logger = logging.getLogger(__name__)


class MergePartition:
    def __init__(self, names: Names, number: int, store: PaneStore, outbox: Outbox, now_ms: int) -> None:
        self._names, self._number, self._store, self._outbox = names, number, store, outbox
        self.ledger = store.ledger()
        self.leaders = PartitionLeaders(store, self.ledger, now_ms)
        self.tally: Counter[tuple[str, str]] = Counter()  # by ranking: late, expired, overflow, open and closed
        self.next_offset = self.end_offset = self.ledger.resume_offset
        self.waiting_bytes = 0
        self.behind = any(state.closed_below[0] < state.first_open for state in self.ledger.rankings.values())
        self._assembler = Assembler()
        self._waiting: deque[Delivery] = deque()

    @property
    def has_news(self) -> bool:
        return self.behind or bool(self._waiting) or any(each.stale_from for each in self.ledger.rankings.values())

    @property
    def resume_offset(self) -> int:
        """The first offset that holds something not yet merged."""
        return min([self._assembler.resume_offset(self.next_offset), *(each.first_offset for each in self._waiting)])

    def fold(self, block: Block) -> None:
        if block.missed:
            raise FatalError(
                f"{block.missed} offsets of {block.partition.topic} expired before they were merged, so the panes "
                "would lack their events: start again under a new id, and keep merge running"
            )
        for delivery in deliveries(block, self._assembler):
            if delivery.last_offset > self.ledger.applied_offset:
                self._waiting.append(delivery)
                self.waiting_bytes += delivery.size
        self.next_offset, self.end_offset = block.next_offset, block.end_offset

    def flush(self, now_ms: int, budget: int) -> Generator[Record, None, int]:
        """Spends about `budget` on merging, and as much on closing. Returns what merging cost.

        `behind` then says if work is left.
        """
        ledger = self.ledger
        hot, cost = self._take_messages(budget)
        ledger.revision = max(ledger.revision + 1, ledger.applied_offset)
        output = Output(self._names, self._number, self._store, ledger.revision, now_ms)
        if not hot and self._waiting and isinstance(reset := self._waiting[0].message, Reset):
            yield from self._reset(output, reset)
        else:
            for name, state in ledger.rankings.items():
                changes = hot.get(name) or HotPanes(self._store, state, self._outbox.partitions)
                yield from self._publish(output, state, changes, budget // len(ledger.rankings))
        self.behind = bool(self._waiting) or any(
            each.closed_below[0] < each.first_open for each in ledger.rankings.values()
        )
        ledger.resume_offset = self.resume_offset
        yield from output.write([Change(LEDGER_KEY, pack(ledger), len(self._store.get(LEDGER_KEY) or b""))])
        return cost

    def _take_messages(self, budget: int) -> tuple[dict[str, HotPanes], int]:
        """Stops at a reset, which gets flushes of its own."""
        hot: dict[str, HotPanes] = {}
        cost = 0
        while self._waiting and cost < budget and not isinstance(self._waiting[0].message, Reset):
            message = self._take().message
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
        delivery = self._waiting.popleft()
        self.waiting_bytes -= delivery.size
        self.ledger.note(delivery.message)
        self.ledger.applied_offset = delivery.last_offset
        return delivery

    def _reset(self, output: Output, reset: Reset) -> Generator[Record, None, None]:
        state = self.ledger.rankings.get(reset.ranking)
        if not state or (yield from erase(output, state)):
            self._take()

    def _publish(self, output: Output, state: RankingState, hot: HotPanes, budget: int) -> Iterator[Record]:
        definition, first_open = state.definition, state.first_open
        due, alerts = Due(self._store, state, hot), Alerts(output, state)
        if hot.changed:
            alerts.remember(due.amended())
        yield from output.write(hot.changes())
        if overflow := hot.overflow(self.ledger.resets.get(definition.name, 0)):
            yield from self._outbox.to(partition_of(definition.name, OVERFLOW_GROUP, self._outbox.partitions), overflow)
        source = self.ledger.sources.get(definition.source)
        backlog = bool(self._waiting or (source and source.behind))
        for batch in batches(itertools.chain(due.amended(), due.closing(budget), due.open(budget, backlog=backlog))):
            snapshots = snapshots_of(batch, definition, first_open, output.revision, output.now_ms)
            for view, snapshot in zip(batch, snapshots, strict=True):
                yield from output.snapshot(state, view, snapshot)
                self.tally[definition.name, snapshot.status] += 1
            yield from alerts.judge(batch, first_open)
            self.leaders.note(state, batch, snapshots)
        yield from expire(output, state, self.ledger.clock_ms)
        self.tally[definition.name, "late"] += hot.late_events
        self.tally[definition.name, "expired"] += hot.expired_events
        self.tally[definition.name, "overflow"] += hot.overflow_events
