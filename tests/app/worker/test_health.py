"""Liveness during the long work of a start."""

import sqlite3

import pytest

from tests.agents.panes.test_folder import DAY_MS, KEY
from tests.simulation.kafka import Reader, Session
from tests.simulation.world import NAMES, World, make_settings
from topstream.agents.count.job import CountJob
from topstream.agents.panes.folder import StoreFolder
from topstream.agents.panes.rows import Change, pane_value
from topstream.app.health import Health
from topstream.app.worker import service as worker


@pytest.fixture
def world():
    """With a backlog: count has run, and merge has not."""
    world = World(make_settings({"top": {}}), partitions=1)
    world.start("count")
    world.run(60).stop()
    return world


def watching(world, agent):
    """The health of an agent that has just begun, and commits nothing."""
    health, began_ms = Health(lambda: world.now_ms, world.metrics, flush_ms=500), world.now_ms
    health.watch(agent, lambda: began_ms)
    return health


def stalls(health):
    health.kafka_answered()
    return bool(health.faults())


def read_slowly(world, monkeypatch, sizes, probe):
    """Each read takes 5 s. Returns the list that gets the result of a probe after each."""
    probes, read, sizes = [], Reader.read, iter(sizes)

    def slow(reader, timeout_s):
        world.now_ms += 5000
        probes.append(probe())
        return read(reader, timeout_s)

    monkeypatch.setattr(Reader, "read", slow)
    world.kafka.choose_size = lambda: next(sizes, 1000)
    return probes


@pytest.mark.parametrize(("offsets_a_read", "stalled"), [(1, False), (0, True)])
def test_count_lives_while_it_gets_on_through_a_backlog(world, monkeypatch, offsets_a_read, stalled):
    world.kafka.groups.clear()
    health = watching(world, "count")
    job = CountJob(world.settings, "events", world.kafka, world.metrics, health.heartbeat("count"))
    probes = read_slowly(world, monkeypatch, [offsets_a_read] * 20, lambda: stalls(health))
    session = Session(world.kafka, NAMES.count_group("events"), ["events"])
    session.poll()
    job.start(session, world.now_ms)
    assert (len(probes), any(probes)) == (21, stalled)


def test_a_worker_lives_while_it_looks_for_changed_rankings_in_a_backlog(world, monkeypatch):
    monkeypatch.setattr(worker, "now_ms", lambda: world.now_ms)
    monkeypatch.setattr(worker, "KafkaCluster", lambda *_: world.kafka)
    starting = worker.Worker(world.settings, ["count"], prepare=lambda *_: None)
    probes = read_slowly(world, monkeypatch, [1] * 20, starting._health.faults)
    starting._set_up()
    assert probes == [[]] * 21


def test_short_work_that_is_done_again_and_again_is_no_progress(world):
    health = watching(world, "count")
    for _ in range(40):
        step = health.heartbeat("count").begin_work()
        world.now_ms += 1000
        step()
    assert stalls(health)


def test_checking_a_store_gets_time_by_its_size_and_is_done_once(world, tmp_path, monkeypatch):
    folder = StoreFolder(tmp_path, "topic id", DAY_MS)
    store = folder.open_only([0], 0)[0]
    store.apply([Change(KEY, pane_value(5, 1, bytes(20_000_000)))])  # worth 10 s
    store.commit(1, 0, at_end=True)
    folder.close()
    health, probes, connect = watching(world, "merge"), [], sqlite3.connect

    def slow_check(statement):
        for pause_ms in (39_000, 3000) if "integrity_check" in statement else ():
            world.now_ms += pause_ms
            probes.append(stalls(health))

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(slow_check)
        return database

    monkeypatch.setattr(sqlite3, "connect", traced)
    folder = StoreFolder(tmp_path, "topic id", DAY_MS, health.heartbeat("merge"))
    for partitions in [0], [], [0]:
        folder.open_only(partitions, 0)
    folder.close()
    assert probes == [False, True]


def test_an_allowance_ends_with_its_work(world):
    health = watching(world, "merge")
    with health.heartbeat("merge").allowing(DAY_MS):
        world.now_ms += 60_000
    assert not stalls(health)
    world.now_ms += 31_000
    assert stalls(health)
