"""Workers and brokers that die, freeze and come back."""

import sqlite3
import time
import uuid
from contextlib import closing, suppress

import pytest

from tests.end_to_end.load import RANKING, Load
from tests.support.brokers import Broker, wait_until
from tests.support.workers import Deployment, now_ms
from topstream.agents.failures import AbortedError, UnavailableError
from topstream.agents.kafka.consume.message_reader import MessageReader
from topstream.agents.kafka.group_session import KafkaSession
from topstream.agents.runtime.ports import Committed
from topstream.agents.wire.records import Record

HOUR_MS = 3_600_000


def owned(worker):
    return sum(worker.metric("topstream_owned_partitions", agent=agent) for agent in ("count.events", "merge"))


def sharing(workers):
    wait_until(lambda: all(owned(each) == 2 for each in workers), 90)
    return workers


def test_a_worker_is_killed_in_the_middle_of_a_window_and_stays_down(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": RANKING}) as run:
        victim, _ = sharing([run.start(), run.start()])
        with Load(run) as load:
            wait_until(lambda: victim.metric("topstream_events_total", outcome="counted"))
            victim.kill()
            time.sleep(2)
        run.settle(load.exact)


def test_a_worker_that_wakes_after_its_session_has_ended_adds_nothing_twice(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": RANKING}, flush="2s") as run:
        sleeper, other = sharing([run.start(), run.start()])
        with Load(run) as load:
            wait_until(lambda: sleeper.metric("topstream_events_total", outcome="counted"))
            time.sleep(1)  # it now holds events that it has not flushed
            sleeper.pause()
            wait_until(lambda: owned(other) == 4)
            time.sleep(3)
            sleeper.resume()
            wait_until(lambda: owned(other) == 2)
        run.settle(load.exact)
        assert sum(each.metric("topstream_events_total") for each in run.workers) == load.sent
        sleeper.wait_until_ready().stop()


def test_the_broker_fences_a_session_that_has_lost_its_partitions_even_if_its_offsets_stand_still(broker):
    kafka, group = {"bootstrap.servers": broker.address}, uuid.uuid4().hex
    topic = broker.create_topic(group, 2)

    def session():
        return closing(KafkaSession(kafka, group, [topic], MessageReader(kafka, group_id=group)))

    def committed(session):
        with suppress(UnavailableError):  # it waits only briefly, as its callers try again
            return session.committed()

    with session() as first:
        wait_until(first.poll)
        offsets = dict.fromkeys(wait_until(lambda: committed(first)), Committed(0))
        first.commit([Record(topic, 0, None, b"while it owns both")], lambda: offsets)
        with session() as second:
            wait_until(lambda: first.poll() is not None and second.poll())
            stale = first._membership.group_metadata
        wait_until(first.poll)
        first._membership.group_metadata = stale
        with pytest.raises(AbortedError, match="generation"):
            first.commit([Record(topic, 0, None, b"from the past")], lambda: offsets)


def test_spare_workers_are_healthy_and_roles_can_be_split(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": RANKING}, partitions=1, topics={"partitions": 1}) as run:
        workers = [run.start("--role", role) for role in ("count", "count,merge", "merge")]
        with Load(run) as load:
            wait_until(lambda: all(each.samples("topstream_owned_partitions") for each in workers))
            time.sleep(3)
        run.settle(load.exact)
        assert sum(map(owned, workers)) == 2
        assert {each.get(probe) for each in workers for probe in ("/healthz", "/readyz")} == {(200, "ok\n")}


def damage_pages(path):
    data = bytearray(path.read_bytes())
    data[20_000::4096] = b"\xff" * len(data[20_000::4096])
    data[16_384:16_400] = b"\xff" * 16
    path.write_bytes(data)


def damage_sketches(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE rows SET value = substr(value, 1, length(value) - 1) WHERE kind = 1")


def test_a_lost_or_damaged_data_dir_costs_only_a_rebuild(broker, tmp_path):
    harms = [
        lambda path: None,
        lambda path: path.unlink(),
        lambda path: path.write_text("no database" * 99),
        damage_pages,
        damage_sketches,
    ]
    with Deployment(broker, tmp_path, {"top": {"item": "item", "window": "all"}}) as run:
        for total, harm in enumerate([lambda path: None, *harms], start=1):
            for path in (tmp_path / "data").rglob("*.sqlite"):
                harm(path)
            worker = run.start("--role", "count,merge")
            run.produce([{"item": "a"}])
            run.settle({("top", (), None): {"a": total}}, status="open")
            worker.stop()
        assert ["ebuilding" in each.log for each in run.workers] == [False, False, False, True, True, True]


def test_a_broker_that_is_down_means_waiting_with_one_line_each_time(java, tmp_path):
    start_ms = now_ms() // HOUR_MS * HOUR_MS - HOUR_MS
    with (
        Broker(tmp_path / "broker") as broker,
        Deployment(broker, tmp_path, {"top": {"item": "item", "window": "1h"}}) as run,
    ):
        broker.wait_for_coordinators()
        for outage in (1, 2):
            broker.stop()
            worker = run.workers[0] if run.workers else run.start()
            wait_until(lambda: worker.log.count("WARNING Waiting: Kafka at") == outage)  # noqa: B023
            assert worker.get("/readyz")[0] == 503
            if outage == 2:
                wait_until(lambda: worker.get("/healthz")[0] == 503)  # noqa: B023
                assert "no progress" in worker.get("/healthz")[1]
            assert worker.log.count("WARNING") == outage
            broker.start()
            run.produce([{"item": "a"}], timestamp=start_ms)
            run.settle({("top", (), start_ms): {"a": outage}}, status="open")
            worker.wait_until_ready()
        broker.kill()
        worker.stop()
