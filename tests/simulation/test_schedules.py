"""Run more seeds with TOPSTREAM_SEEDS, and one alone with `Schedule(seed).live().check()`."""

import gc
import logging
import os
from collections import Counter

import pytest

from tests.simulation import kafka
from tests.simulation.kafka import Session
from tests.simulation.schedule import Schedule
from topstream.agents.merge import checkpoints, deferral, partition, task, turns, waiting
from topstream.agents.metrics.catalogue import Metrics
from topstream.agents.panes import store
from topstream.agents.panes.rows import RowHead
from topstream.agents.panes.tail import Tail
from topstream.agents.runtime import runner
from topstream.agents.runtime.runner import Runner

SEEDS = int(os.environ.get("TOPSTREAM_SEEDS", 2000))
KINDS_OF_FAULT = 24
ROOMY, TIGHT = range(SEEDS * 3 // 4), range(SEEDS * 3 // 4, SEEDS)


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR)


@pytest.fixture(autouse=True)
def _small_bundles(monkeypatch):
    """So that a read often gives several, with flushes and rebalances between them."""
    monkeypatch.setattr(runner, "_BUNDLE_BYTES", 150)


@pytest.fixture(autouse=True, scope="module")
def _skip_old_objects_in_garbage_collection():
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def tight_limits(monkeypatch):
    """So that values come in chunks, snapshots in parts, a flush leaves work for the next, and partials pile up."""
    monkeypatch.setattr(turns, "_FEW_GROUPS", 1)
    monkeypatch.setattr(checkpoints, "_LEAST_PENDING_BYTES", 300)
    monkeypatch.setattr(checkpoints, "_LEAST_DELTA_BYTES", 0)
    monkeypatch.setattr(partition, "_TAIL_BYTES", 3000)
    monkeypatch.setattr(waiting, "_IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr(deferral, "_FEW_SKETCHES", 1)
    monkeypatch.setattr(deferral, "_SHARE_OF_LAG", 2)
    monkeypatch.setattr(kafka, "MAX_VALUE_BYTES", 150)
    monkeypatch.setattr(task, "_PARTITION_BUDGET", 30_000)


def live_all(seeds, kind=Schedule):
    metrics, faults = Metrics(), Counter()
    for seed in seeds:
        try:
            schedule = kind(seed, metrics).live()
            schedule.check()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        faults += schedule.faults
    return faults


def test_counts_are_exact_under_any_schedule():
    faults = live_all(ROOMY)
    assert len(faults) == KINDS_OF_FAULT


def test_counts_are_exact_under_any_schedule_with_tight_limits(tight_limits):
    assert len(live_all(TIGHT)) == KINDS_OF_FAULT


def test_a_seed_always_gives_the_same_snapshots():
    assert Schedule(7).live().snapshots().history == Schedule(7).live().snapshots().history


def test_the_simulation_notices_when_stale_blocks_are_folded():
    class Forgetful(Runner):
        def fold(self, stamped):
            partitions = {block.partition for block in stamped.bundle.blocks}
            if self._task and all(each.topic == "events" and each in self._task.offsets for each in partitions):
                stamped = stamped._replace(epoch=self._epoch)
            super().fold(stamped)

    with pytest.raises(AssertionError):
        live_all(ROOMY, type("Broken", (Schedule,), {"runner_class": Forgetful}))


def test_the_simulation_notices_when_pane_headers_are_not_verified(monkeypatch):
    monkeypatch.setattr(store, "PANE_HEADER_BYTES", 0)
    with pytest.raises(AssertionError):
        live_all(ROOMY)


def test_the_simulation_notices_when_a_delta_is_added_to_a_row_that_holds_it(monkeypatch, tight_limits):
    monkeypatch.setattr(store, "RowHead", lambda revision, size: RowHead(-1, size))
    with pytest.raises(AssertionError):
        live_all(TIGHT)


def test_the_simulation_notices_when_a_delta_is_deleted_too_soon(monkeypatch):
    monkeypatch.setattr(Tail, "spent_deltas", lambda tail: list(tail.delta_sizes.items())[:-1])
    with pytest.raises(AssertionError):
        live_all(ROOMY)


def test_the_simulation_notices_when_unchanged_offsets_are_left_out(tight_limits):
    class Thrifty(Session):
        sent = None

        def commit(self, records, offsets):
            def changed():
                before, self.sent = self.sent, offsets()
                return {} if before == self.sent else self.sent

            return super().commit(records, changed)

        def committed(self):
            self.sent = None
            return super().committed()

    with pytest.raises(AssertionError):
        live_all(TIGHT, type("Broken", (Schedule,), {"session_class": Thrifty}))
