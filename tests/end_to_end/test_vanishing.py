"""Topics, offsets and records that vanish under a deployment."""

import json
import time

from confluent_kafka import TopicPartition

from tests.support.brokers import wait_until
from tests.support.workers import Deployment, Snapshots, now_ms

ALL = {"item": "item", "window": "all"}
EVER = ("top", (), None)
OURS = ("partials", "panes", "snapshots", "alerts", "rejects")


def finish(futures):
    return [future.result() for future in futures.values()]


def delete_topics(broker, topics):
    admin = broker.admin()
    finish(admin.delete_topics(topics))
    wait_until(lambda: not admin.list_topics(timeout=5).topics.keys() & topics)


def ask(worker, endpoint, start_ms, end_ms):
    status, body = worker.get(f"/api/v1/rankings/top/{endpoint}?from={start_ms}&to={end_ms}")
    return json.loads(body) if status == 200 else {}


def test_a_source_topic_is_created_again_under_a_running_worker(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": ALL}) as run:
        run.produce([{"item": "old"}] * 1000)
        worker = run.start()
        run.settle({EVER: {"old": 1000}}, status="open")
        worker.pause()  # so that it meets the new topic with more records than its offsets
        delete_topics(broker, [run.topic])
        broker.create_topic(run.topic, 2)
        run.renew_producer().produce([{"item": "new"}] * 5000)
        worker.resume()
        run.settle({EVER: {"old": 1000, "new": 5000}}, status="open")
        wait_until(lambda: run.poll().latest[EVER].get("incomplete"))
        assert "was deleted and created again" in worker.log

        delete_topics(broker, [run.topic])
        broker.create_topic(run.topic, 2)
        run.renew_producer().produce([{"item": "few"}] * 10)
        run.settle({EVER: {"old": 1000, "new": 5000, "few": 10}}, status="open")
        worker.wait_until_ready().stop()


def test_a_worker_whose_own_topics_are_deleted_ends_and_the_next_one_counts_again(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": ALL}) as run:
        run.produce([{"item": "a"}] * 100)
        worker = run.start()
        run.settle({EVER: {"a": 100}}, status="open")
        delete_topics(broker, [f"{run.id}.{name}" for name in OURS])
        assert worker.process.wait(90) == 1
        assert "has been deleted while this worker ran" in worker.log.splitlines()[-1]

        run.start().wait_until_ready()
        run.subscribe_again()
        run.snapshots = Snapshots()
        run.settle({EVER: {"a": 100}}, status="open")
        assert "incomplete" not in run.snapshots.latest[EVER]


def test_a_start_after_our_topics_were_deleted_counts_again_despite_the_old_offsets(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": ALL}) as run:
        run.produce([{"item": "a"}] * 100)
        worker = run.start()
        run.settle({EVER: {"a": 100}}, status="open")
        worker.stop()
        delete_topics(broker, [f"{run.id}.{name}" for name in OURS])

        run.produce([{"item": "b"}])
        run.start().wait_until_ready()
        run.subscribe_again()
        run.snapshots = Snapshots()
        run.settle({EVER: {"a": 100, "b": 1}}, status="open")
        assert "incomplete" not in run.snapshots.latest[EVER]


def test_a_topic_is_put_back_after_the_group_has_lost_its_offsets(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": ALL}, partitions=1) as run:
        other, source = broker.create_topic(f"other-{run.id}"), run.settings["sources"]["events"]
        source["topics"] = [run.topic, other]
        run.produce([{"item": "a"}] * 4)
        run.producer.produce(other, b'{"item": "b"}')
        run.producer.flush()
        worker = run.start()
        run.settle({EVER: {"a": 4, "b": 1}}, status="open")
        worker.stop()
        source["topics"] = [other]
        worker = run.start()
        wait_until(lambda: worker.metric("topstream_flush_seconds_count", agent="count.events"))
        worker.stop()

        run.produce([{"item": "deleted"}] * 3 + [{"item": "a"}] * 2)
        admin, group = broker.admin(), f"{run.id}.count.events"
        finish(admin.delete_records([TopicPartition(run.topic, 0, 7)]))
        wait_until(lambda: finish(admin.delete_consumer_groups([group])))
        source["topics"] = [run.topic, other]
        run.start()
        run.settle({EVER: {"a": 6, "b": 1}}, status="open")
        wait_until(lambda: run.poll().latest[EVER].get("incomplete"))


def test_where_retention_came_first_a_steady_client_is_no_certain_riser(broker, tmp_path):
    start_ms = now_ms() // 60_000 * 60_000 - 3_600_000
    minutes = [start_ms + minute * 60_000 for minute in range(5)]
    with Deployment(broker, tmp_path, {"top": {"item": "item"}}, {"time": "ts"}, partitions=1) as run:
        events = [{"item": "steady", "ts": start_ms + second * 1000} for second in range(241)]
        run.produce(events[:190] + [{"item": "flood", "ts": minutes[3]}] * 20 + events[190:])
        admin = broker.admin()
        finish(admin.delete_records([TopicPartition(run.topic, 0, 90)]))
        worker = run.start()
        wait_until(lambda: ask(worker, "top", minutes[3], minutes[4]).get("status") == "closed" or time.sleep(0.2))
        answers = [ask(worker, "top", minutes[at], minutes[at + 1]) for at in range(4)]
        assert [(each["total"], each["incomplete"]) for each in answers] == [
            (0, True),
            (30, True),
            (60, False),
            (80, False),
        ]
        rising = [ask(worker, "movers", minutes[at], minutes[at + 1])["rising"] for at in (2, 3)]
        assert [[(each["item"], each["certain"]) for each in side] for side in rising] == [
            [("steady", False)],
            [("flood", True)],
        ]
        wait_until(lambda: ("top", (), minutes[3]) in run.poll().latest)
        assert [place[2] for place, each in run.snapshots.latest.items() if "incomplete" in each] == [minutes[1]]


def test_the_snapshot_of_a_quiet_group_outlasts_the_retention_of_its_topic(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": ALL | {"group_by": "item"}}, topics={"partitions": 1}) as run:
        short = {"cleanup.policy": "compact,delete", "retention.ms": 6000, "segment.ms": 1000}
        topic = broker.create_topic(f"{run.id}.snapshots", 1, short)
        run.produce([{"item": "quiet"}])
        run.start()
        first = run.messages("snapshots", 1)[0]

        def has_left():
            run.produce([{"item": "busy"}])
            time.sleep(0.5)
            run.subscribe_again()
            messages = run.subscriber("snapshots").read_to_end()
            return all(each.offset() > first.offset() + 1 for each in messages) and messages

        assert first.topic() == topic
        assert first.key() in [each.key() for each in wait_until(has_left)]
