"""Merge for one partition: take messages, log them, publish what is due, and write the ledger."""

import itertools
import logging
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ..metrics.catalogue import Metrics
from ..panes import prefixes
from ..panes.folder import StoreFolder
from ..panes.ledger import Ledger, RankingState
from ..panes.rows import LEDGER_KEY, Change
from ..panes.store import PaneStore
from ..panes.views import View, batches, snapshots_of, views
from ..runtime.limits import WriteLimits
from ..runtime.ports import Cluster
from ..wire.blocks import Block
from ..wire.chunks import Assembler
from ..wire.keys import OVERFLOW_GROUP, partition_of
from ..wire.messages import Outbox, Partial, Reset, deliveries
from ..wire.names import Names
from ..wire.packing import pack
from ..wire.records import Record
from .alerts import Alerts
from .arrivals import Arrivals
from .budget import READ_COST, Budget
from .checkpoints import Checkpoints
from .closing import amended_views, closing_views
from .deferral import Deferral
from .deletion import erase, expire
from .leaders import PartitionLeaders
from .open_windows import OpenWindows
from .output import Output
from .waiting import Waiting

logger = logging.getLogger(__name__)

_MOST_UNJUDGED = 100_000
_TAIL_BYTES = 80 * 2**20  # in memory, for all partitions and rankings together; serve holds as much again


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
        self.ledger, self.waiting, self.next_offset = ledger, waiting, ledger.resume_offset
        ledger.least_chunk_bytes = min(ledger.least_chunk_bytes, merging.outbox.chunk_bytes)
        store.load_tails()
        self._open: dict[str, OpenWindows] = {}
        prefixes.drop_all(store)  # another owner may have changed or deleted their panes
        for state in ledger.rankings.values():
            self._open_windows(state, now_ms)
        self.leaders = PartitionLeaders(store, ledger, now_ms)
        self.tally: Counter[tuple[str, str]] = Counter()  # by ranking: late, expired, overflow, open and closed
        self.urgent = self._has_windows_to_close()  # whether work is left that must not wait for the next interval
        self._tail_limit = _TAIL_BYTES // merging.outbox.partitions
        self._assembler = Assembler()
        self._losses: deque[int] = deque()  # the offsets from which partials have vanished, behind waiting ones
        self._deferral = Deferral(self.ledger)

    def has_news(self, now_ms: int) -> bool:
        unpublished = bool(self.waiting) or any(each.is_stale for each in self.ledger.rankings.values())
        return self.urgent or (unpublished and not self._deferral.lasts(now_ms))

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

    def flush(self, now_ms: int, intake_limit: float, upkeep_limit: float) -> Generator[Record, None, int]:
        """Returns what it has cost. `urgent` then says whether work is left.

        `intake_limit` bounds the messages that it takes, and again the panes that these make it write. `upkeep_limit`
        bounds each kind of work that any later flush can do as well: closing, alerts, open snapshots and checkpoints.
        """
        ledger, intake, cost, self.urgent = self.ledger, Budget(intake_limit), 0, False
        arrivals = {} if self._is_swamped() else self._take_messages(intake)
        ledger.revision = max(ledger.revision + 1, ledger.applied_offset)
        chunk_bytes = (self._outbox.chunk_bytes, ledger.least_chunk_bytes)
        output = Output(self._merging.names, self._number, self._store, ledger.revision, now_ms, *chunk_bytes)
        if not arrivals and (reset := self.waiting.next_reset):
            yield from self._reset(output, reset)
        else:
            share = 1 / max(1, len(ledger.rankings))
            for name, state in ledger.rankings.items():
                arrived = arrivals.get(name) or Arrivals(self._store, state, self._outbox.partitions)
                cost += yield from self._flush_ranking(output, state, arrived, intake_limit, upkeep_limit * share)
        if not self.waiting:
            self._deferral.start_over()
        self.urgent |= bool(self.waiting) or self._has_windows_to_close() or self._has_urgent_upkeep()
        ledger.resume_offset = self.resume_offset
        yield from output.write([Change(LEDGER_KEY, pack(ledger), len(self._store.get(LEDGER_KEY) or b""))])
        return intake.spent + cost

    def _has_windows_to_close(self) -> bool:
        return any(state.closed_below.window < state.first_open for state in self.ledger.rankings.values())

    def _has_urgent_upkeep(self) -> bool:
        has_alerts_to_judge = any(each.headroom for each in self._open.values())
        return has_alerts_to_judge or self._tail_bytes() > 1.1 * self._tail_limit

    def _is_swamped(self) -> bool:
        """Whether so much upkeep is left that more messages have to wait, lest memory grow."""
        unjudged = sum(len(each.headroom) for each in self._open.values())
        return unjudged > _MOST_UNJUDGED or self._tail_bytes() > 2 * self._tail_limit

    def _tail_bytes(self) -> int:
        return sum(self._store.tail(name).size_bytes for name in self.ledger.rankings)

    def _open_windows(self, state: RankingState, now_ms: int) -> OpenWindows:
        if (name := state.definition.name) not in self._open:
            self._open[name] = OpenWindows(self._store, state, self._outbox.partitions, self.ledger.clock_ms, now_ms)
        return self._open[name]

    def _take_messages(self, budget: Budget) -> dict[str, Arrivals]:
        """Takes waiting messages until the budget is spent. It stops at a reset, which gets flushes of its own."""
        arrivals: dict[str, Arrivals] = {}
        while self.waiting and budget.left and not self.waiting.next_reset:
            message = self.waiting.first().message
            self.ledger.note(message)
            budget.spent += READ_COST
            if isinstance(message, Partial) and (state := self._state_to_count(message)):
                name = state.definition.name
                arrivals[name] = arrivals.get(name) or Arrivals(self._store, state, self._outbox.partitions)
                self._take_part_of(message, arrivals[name], budget)
            else:
                self._drop_first_message()
        return arrivals

    def _state_to_count(self, partial: Partial) -> RankingState | None:
        """The ranking that a partial counts for, or None if it is from before a reset or of another definition."""
        name = partial.definition.name
        if partial.forwarded and partial.resets != self.ledger.resets.get(name, 0):
            return None
        if not (state := self.ledger.state_of(partial.definition)) and not partial.forwarded:
            logger.error("Left out events of %s from a worker that defines it differently: stop that worker", name)
        return state

    def _take_part_of(self, partial: Partial, arrivals: Arrivals, budget: Budget) -> None:
        """Takes as many sketches of the first waiting partial as the budget surely allows, and one at least."""
        last_offset, (taken_offset, taken) = self.waiting.first().last_offset, self.ledger.half_taken
        start = taken if taken_offset == last_offset else 0
        stop = start + arrivals.affordable(partial, start, budget.left)
        part = partial.part(slice(start, stop))
        budget.spent += arrivals.add(part) + sum(map(len, part.sketches))
        if stop < len(partial.panes):
            self.ledger.half_taken = (last_offset, stop)
        else:
            self._drop_first_message()

    def _drop_first_message(self) -> None:
        self.ledger.applied_offset = self.waiting.first().last_offset
        self.waiting.drop_first()
        self._note_losses_reached()

    def _note_losses_reached(self) -> None:
        """The ledger hears of vanished partials once all that came before them has been merged."""
        while self._losses and not (self.waiting and self.waiting.first().last_offset < self._losses[0]):
            self._losses.popleft()
            self.ledger.note_lost_partials()

    def _reset(self, output: Output, reset: Reset) -> Generator[Record, None, None]:
        state = self.ledger.rankings.get(reset.ranking)
        self._open.pop(reset.ranking, None)
        if not state or (yield from erase(output, state)):
            self.ledger.note(reset)
            self._drop_first_message()

    def _flush_ranking(
        self, output: Output, state: RankingState, arrivals: Arrivals, intake_limit: float, upkeep_limit: float
    ) -> Generator[Record, None, int]:
        store, ledger, name = self._store, self.ledger, state.definition.name
        open_windows, alerts = self._open_windows(state, output.now_ms), Alerts(output, state)
        if abs(ledger.clock_ms - state.refreshed_ms) >= self._merging.refresh_ms:
            state.refreshed_ms, state.needs_refresh = ledger.clock_ms, True
        alerts.remember(amended_views(store, state, arrivals))
        open_windows.note(arrivals, ledger.clock_ms, output.now_ms)

        writing, checkpoints = Budget(intake_limit), Checkpoints(store, state, ledger.clock_ms)
        prefixes.drop_outdated(store, state, arrivals.panes)
        for changes in itertools.chain(
            checkpoints.add(arrivals.panes, output.revision, writing), [arrivals.full_marks()]
        ):
            yield from output.write(changes)
        if overflow := arrivals.overflow(ledger.clock_ms, ledger.resets.get(name, 0)):
            yield from self._outbox.to(partition_of(name, OVERFLOW_GROUP, self._outbox.partitions), overflow)

        upkeep = Budget(upkeep_limit)
        yield from self._publish(output, open_windows, alerts, arrivals, upkeep)
        if state.closed_below.window >= state.first_open or self._is_swamped():  # closed snapshots come first
            for changes in checkpoints.catch_up(self._tail_limit, self._tail_bytes(), upkeep.renewed()):
                yield from output.write(changes)
        yield from expire(output, state, ledger.clock_ms)
        state.is_stale = open_windows.is_stale
        self.tally[name, "late"] += arrivals.late_events
        self.tally[name, "expired"] += arrivals.expired_events
        self.tally[name, "overflow"] += arrivals.overflow_events
        return writing.spent + upkeep.spent

    def _publish(
        self, output: Output, open_windows: OpenWindows, alerts: Alerts, arrivals: Arrivals, budget: Budget
    ) -> Iterator[Record]:
        """Closed snapshots with their alerts come first, then the alerts of open windows, and last their snapshots."""
        store, state, closed_before = self._store, open_windows.state, open_windows.state.closed_below.window
        first_open, headroom = state.first_open, open_windows.headroom
        for batch in batches(
            itertools.chain(amended_views(store, state, arrivals), closing_views(store, state, budget))
        ):
            yield from self._snapshots(output, state, batch, first_open)
            yield from alerts.judge(batch, first_open, headroom)
            for view in batch:
                open_windows.discard(view.key)
        if state.definition.windows.hopping and state.closed_below.window > closed_before:
            prefixes.drop_before(store, state.definition.name, state.closed_below.window)
        for batch in batches(budget.renewed().afforded(views(store, state, open_windows.still_open(headroom.due())))):
            yield from alerts.judge(batch, first_open, headroom)
        turns, published = open_windows.still_open(open_windows.turns.due(output.now_ms)), 0
        for batch in batches(budget.renewed().afforded(views(store, state, turns))):
            yield from self._snapshots(output, state, batch, first_open)
            for view in batch:
                open_windows.turns.discard(view.key)
            published += len(batch)
        self.urgent |= published < len(turns)

    def _snapshots(self, output: Output, state: RankingState, batch: list[View], first_open: int) -> Iterable[Record]:
        snapshots = snapshots_of(batch, state.definition, first_open, output.revision, output.now_ms)
        self.tally.update([(state.definition.name, snapshot.status) for snapshot in snapshots])
        self.leaders.note(state, batch, snapshots)
        return output.snapshots(state, batch, snapshots)
