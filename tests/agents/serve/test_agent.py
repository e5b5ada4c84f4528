import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.agents.serve.rig import DAY, HOUR, MINUTE, PARTITIONS, T0, Rig
from tests.simulation.kafka import Entry, Transaction
from tests.support.oracle import assert_true_to
from topstream.agents.failures import FatalError
from topstream.agents.panes.changelog import records_of
from topstream.agents.panes.rows import LEDGER_KEY, Change, Kind
from topstream.agents.wire.blocks import Partition


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, {"group_by": "g"}) as rig:
        rig.add([(T0 + n * MINUTE, n % 5, 1, (n % 7,)) for n in range(50)])
        yield rig


def assert_whole(rig):
    assert_true_to(rig.ask("top", T0, T0 + HOUR), rig.exact(T0, T0 + HOUR))


def damage_a_sketch(rig):
    with closing(sqlite3.connect(rig.folder / "serve" / "0.0.sqlite")) as database, database:
        assert database.execute("UPDATE rows SET value = zeroblob(80) WHERE kind = ?", [int(Kind.PANE)]).rowcount


@pytest.mark.parametrize(
    "harm", [shutil.rmtree, lambda folder: (folder / "1.0.sqlite").write_bytes(b"not a database" * 1000)]
)
def test_a_lost_store_is_rebuilt_and_no_answer_comes_from_half_of_it(rig, harm):
    rig.restart_serve(lambda: harm(rig.folder / "serve"))
    rig.kafka.choose_size, refusals = lambda: 2, 0
    while not rig.replica.ready:
        replies = [rig.reply("rankings"), rig.reply("top")]
        assert {(reply.status, reply.headers["Retry-After"]) for reply in replies} == {(503, "1")}
        rig.serve_once()
        refusals += 1
    assert refusals > 5
    assert_whole(rig)
    assert rig.metric("state_bytes", agent="serve") > 0


def test_a_restart_reads_only_what_is_new(rig):
    rig.restart_serve(lambda: rig.add([(T0, "late", 1, (1,))], serve=False))
    [stamped] = rig.agent.read()
    assert sum(map(len, stamped.bundle.blocks)) == 1 + PARTITIONS  # the pane and the ledgers


def test_it_waits_for_what_an_open_transaction_hides(rig):
    def write_behind_an_open_transaction():
        panes = Partition(rig.names.panes, 0)
        rig.kafka.open.append(Transaction(partitions={panes: len(rig.kafka.logs[panes])}))
        rig.kafka.logs[panes].append(Entry(b"", b"", 0, rig.kafka.open[0]))
        rig.add([(T0, "late", 1, (n,)) for n in range(7)], serve=False)

    rig.restart_serve(write_behind_an_open_transaction)
    assert not any(rig.serve_once() or rig.replica.ready for _ in range(5))
    rig.kafka.end(rig.kafka.open[0], "aborted")
    rig.serve()
    assert_whole(rig)


def test_a_long_rebuild_goes_on_to_the_panes_that_compaction_moved(rig):
    rig.restart_serve(lambda: shutil.rmtree(rig.folder / "serve"))
    rig.kafka.choose_size = lambda: 1
    rig.serve_once()
    rig.kafka.choose_size = lambda: 1000
    rig.add([(T0 + 49 * MINUTE, "late", 1, (0,)), *((T0, "late", 1, (n,)) for n in range(7, 99))][::-1], serve=False)
    for number in range(PARTITIONS):
        rig.kafka.compact(Partition(rig.names.panes, number))
    rig.kafka.choose_size, rig.now_ms = lambda: 1, rig.now_ms + 30_000
    while not rig.replica.ready:
        rig.serve_once()
    assert_whole(rig)


def test_damage_that_a_query_meets_costs_a_rebuild(rig):
    rig.restart_serve(lambda: damage_a_sketch(rig))
    rig.serve()
    reply = rig.reply("top", T0, T0 + HOUR)
    assert (reply.status, "damaged" in reply.body["error"]) == (503, True)
    rig.serve()
    assert_whole(rig)


def test_a_store_that_is_ahead_of_its_topic_is_rebuilt(rig):
    rig.restart_serve(rig.kafka.logs.clear)
    rig.serve()
    assert rig.ask("top", T0, T0 + HOUR)["total"] == 0


def test_a_store_that_may_have_missed_tombstones_in_an_outage_is_rebuilt(rig):
    assert_whole(rig)
    for log in rig.kafka.logs.values():
        log[:] = [None] * len(log)  # all panes have expired, and their tombstones too
    rig.now_ms += 2 * DAY
    rig.serve()
    assert rig.ask("top", T0, T0 + HOUR)["total"] == 0


def test_damage_in_the_topic_ends_the_worker_with_its_cause(rig):
    rig.send(records_of([Change(LEDGER_KEY, b"no ledger at all")], Partition(rig.names.panes, 0), 99))
    with pytest.raises(FatalError, match=r"serve can't use what it reads from shop\.panes"):
        rig.serve()


def test_progress_needs_blocks(rig):
    rig.now_ms += 1000
    rig.kafka.stalled = set(rig.kafka.logs)
    rig.serve_once()
    assert rig.agent.progress_ms == rig.now_ms - 1000
    rig.kafka.stalled = set()
    rig.serve_once()
    assert rig.agent.progress_ms == rig.now_ms
