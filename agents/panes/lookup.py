"""Reads a ledger from Kafka and applies the messages that merge has yet to take. It needs no running merge agent."""

from collections.abc import Callable
from contextlib import closing

from ..failures import UnavailableError
from ..runtime.ports import Cluster
from ..wire.blocks import Partition, Reader, read_range
from ..wire.chunks import Assembler
from ..wire.messages import deliveries
from ..wire.names import Names
from ..wire.packing import unpack
from .changelog import changes_in
from .ledger import Ledger
from .rows import LEDGER_KEY

_FRUITLESS_READS = 30  # about a second each, so longer than a dead worker's transaction stays open


def look_up_ledger(
    cluster: Cluster, names: Names, on_progress: Callable[[], None] = lambda: None, *, settled: bool = False
) -> Ledger:
    """Partition 0's ledger, with the messages that merge has yet to take. Every partition hears of every ranking.

    An open transaction hides the committed messages after it. A `settled` ledger has those too, so it waits.
    """
    panes, partials = Partition(names.panes, 0), Partition(names.partials, 0)
    with closing(cluster.reader()) as reader:
        ledger = _last_ledger(reader, panes, cluster.log_ranges([panes], stable=True)[panes])
        stop = cluster.log_ranges([partials], stable=not settled)[partials].stop
        ledger.attach(cluster.topic_ids([names.partials])[names.partials], stop)
        assembler, position, fruitless = Assembler(), ledger.resume_offset, 0
        for block in read_range(reader, partials, range(position, stop)):
            if block.next_offset > position:
                position, fruitless = block.next_offset, 0
                on_progress()
            elif (fruitless := fruitless + 1) > _FRUITLESS_READS:
                raise UnavailableError(f"an open transaction holds back {names.partials}")
            if block.missed:
                ledger.note_lost_partials()
            for delivery in deliveries(block, assembler):
                if delivery.last_offset > ledger.applied_offset:
                    ledger.note(delivery.message)
    return ledger


def _last_ledger(reader: Reader, partition: Partition, log: range) -> Ledger:
    """Each flush ends with the ledger, so only aborted records can lie between it and the log's end."""
    reach = 4
    while True:
        assembler, last = Assembler(), None
        for block in read_range(reader, partition, log[-reach:]):
            for change in changes_in(block, assembler):
                last = change.value if change.key == LEDGER_KEY else last
        if last or reach >= len(log):
            return unpack(last, Ledger) if last else Ledger()
        reach *= 16
