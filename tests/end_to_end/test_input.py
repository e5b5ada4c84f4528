"""What turns up in event topics."""

import json
import time
from collections import Counter

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.support.brokers import wait_until
from tests.support.workers import Deployment, Subscriber, now_ms

ALL = {"item": "item", "window": "all"}


def outcomes(worker, total):
    wait_until(lambda: worker.metric("topstream_events_total") >= total)
    return {each.labels["outcome"]: each.value for each in worker.samples("topstream_events_total") if each.value}


def test_bad_records_are_rejects_and_their_neighbours_count(broker, tmp_path):
    good = {"item": "a", "weight": 2}
    bad = [
        b"\xff" * 990_000,
        b"not json",
        b'{"item": "b", "weight": 1}{"item": "b", "weight": 1}',
        b'{"item": "b",',
        b'"weight": 1}',
        b"[" * 100_000,
    ]
    bad_weights = [{"item": "b", "weight": weight} for weight in (-1, "NaN", 1e308)]
    with Deployment(broker, tmp_path, {"weighed": ALL | {"weight": "weight"}, "plain": ALL}, partitions=1) as run:
        run.produce([good, *bad[:2], good, *bad[2:], *bad_weights, None, good])
        worker = run.start()
        run.settle({("weighed", (), None): {"a": 6}, ("plain", (), None): {"a": 3, "b": 3}}, status="open")
        assert outcomes(worker, 13) == {"counted": 6, "rejected": 6, "tombstone": 1}
        rejects = {int(dict(each.headers())["offset"]): each for each in run.messages("rejects", 9)}
        assert sorted(rejects) == [1, 2, 4, 5, 6, 7, 8, 9, 10]
        assert rejects[2].value() == b"not json"
        assert bad[0].startswith(rejects[1].value())
        headers = dict(rejects[8].headers())
        assert (headers["topic"], headers["partition"], headers["ranking"]) == (run.topic.encode(), b"0", b"weighed")
        assert b"negative" in headers["reason"]
        worker.stop()


def test_aborted_events_tombstones_and_compaction_holes(broker, tmp_path):
    config = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0.01}
    with Deployment(broker, tmp_path, {"top": ALL}, partitions=1, topic_config=config) as run:
        producer = Producer(run.kafka | {"transactional.id": run.id})
        producer.init_transactions(30)

        def transact(pairs, end):
            producer.begin_transaction()
            for key, item in pairs:
                producer.produce(run.topic, item and json.dumps({"item": item}), key)
            producer.flush(30)
            end(30)

        def first_offset():
            transact([("filler", None)], producer.commit_transaction)
            reader = Subscriber(run.kafka, run.topic, 1)
            try:
                return reader.read_to_end()[0].offset()
            finally:
                reader.close()

        transact([("k", "replaced")] * 50 + [("k", "kept")], producer.commit_transaction)
        wait_until(lambda: first_offset() == 50)
        transact([("x", "committed"), ("y", None)], producer.commit_transaction)
        transact([("z", "aborted")] * 5, producer.abort_transaction)
        worker = run.start()
        run.settle({("top", (), None): {"kept": 1, "committed": 1}}, status="open")
        wait_until(lambda: [each.value for each in worker.samples("topstream_lag_records", topic=run.topic)] == [0])


def test_states_and_snapshots_pass_the_brokers_limit_in_parts(broker, tmp_path):
    items = [f"{number:05}" * 400 for number in range(10_000)]
    with Deployment(broker, tmp_path, {"top": ALL | {"k": 10_000, "capacity": 10_000}}) as run:
        run.produce({"item": item} for item in items)
        worker = run.start()
        run.settle({("top", (), None): Counter(items)}, status="open")
        (snapshot,) = run.snapshots.latest.values()
        assert (len(snapshot["items"]), snapshot["parts"] > 20) == (10_000, True)
        worker.stop()

        run.settings["data_dir"] += "-new"
        run.settings["rankings"]["top"]["k"] = 1
        run.start()
        run.produce([{"item": items[7]}])
        run.settle({("top", (), None): Counter([*items, items[7]])}, status="open")
        assert [entry["item"] for entry in run.snapshots.latest["top", (), None]["items"]] == [items[7]]
        wait_until(lambda: run.poll().tombstones >= snapshot["parts"] - 1)


def test_retention_deletes_input_that_we_had_not_read(broker, tmp_path):
    with Deployment(broker, tmp_path, {"top": ALL}, partitions=1) as run:
        run.produce([{"item": "read"}] * 10)
        worker = run.start()
        outcomes(worker, 10)
        worker.stop()
        run.produce([{"item": "deleted"}] * 25 + [{"item": "left"}] * 5)
        admin = broker.admin()
        for future in admin.delete_records([TopicPartition(run.topic, 0, 35)]).values():
            future.result()
        worker = run.start()
        run.settle({("top", (), None): {"read": 10, "left": 5}}, status="open")
        wait_until(lambda: "ERROR 25 offsets of events were deleted" in worker.log)
        assert worker.metric("topstream_missed_offsets_total") == 25
        wait_until(lambda: run.poll().latest["top", (), None].get("incomplete"))


def test_time_on_a_real_broker(broker, tmp_path):
    """Three idle partitions, a partition that is added, silence, a restart and a late event."""
    start_ms = now_ms() // 2000 * 2000 - 600_000
    with Deployment(broker, tmp_path, {"top": {"item": "item", "window": "2s"}}, partitions=4) as run:
        worker = run.start()
        run.produce([{"item": "a"}] * 10, partition=2, timestamp=start_ms)
        run.settle({("top", (), start_ms): {"a": 10}, ("top", (), start_ms + 2000): {}})
        wait_until(lambda: not worker.samples("topstream_top_count"))

        admin = broker.admin()
        admin.create_partitions([NewPartitions(run.topic, 5)])[run.topic].result()
        wait_until(lambda: len(run.producer.list_topics(run.topic).topics[run.topic].partitions) == 5)
        run.produce([{"item": "b"}] * 3, partition=4, timestamp=start_ms + 10_000)
        exact = {("top", (), start_ms): {"a": 10}, ("top", (), start_ms + 10_000): {"b": 3}}
        run.settle(exact)
        worker.stop()

        run.produce([{"item": "late"}], timestamp=start_ms + 1999)
        run.start()
        run.settle(exact | {("top", (), start_ms): {"a": 10, "late": 1}})


def test_windows_close_after_one_of_the_topics_is_deleted(broker, tmp_path):
    start_ms = now_ms() // 2000 * 2000 - 600_000
    with Deployment(broker, tmp_path, {"top": {"item": "item", "window": "2s"}}, partitions=1) as run:
        doomed, admin = broker.create_topic(f"doomed-{run.id}"), broker.admin()
        run.settings["sources"]["events"]["topics"].append(doomed)
        worker = run.start()
        wait_until(lambda: worker.metric("topstream_owned_partitions", agent="count.events") == 2)
        admin.delete_topics([doomed])[doomed].result()
        wait_until(lambda: worker.metric("topstream_owned_partitions", agent="count.events") == 1)
        time.sleep(4)  # for its last claim of idleness to run out
        run.produce([{"item": "a"}], timestamp=start_ms)
        run.settle({("top", (), start_ms): {"a": 1}})


def test_several_sources_topics_and_fields_of_the_record(broker, tmp_path):
    rankings = {
        "keys": ALL | {"item": "$key", "group_by": "$headers.region"},
        "typo": ALL | {"item": "itme"},
        "own": ALL | {"source": "again"},
    }
    with Deployment(broker, tmp_path, rankings) as run:
        other, later = broker.create_topic(f"other-{run.id}"), f"later-{run.id}"
        run.settings["sources"] |= {"again": {"topics": [run.topic]}, "events": {"topics": [run.topic, other, later]}}
        run.produce([{"item": "a"}] * 200, key="k1", headers={"region": "eu"})
        worker = run.start()
        wait_until(lambda: f"The topic {later} does not exist" in worker.log)
        for topic in (other, broker.create_topic(later)):
            run.producer.produce(topic, "{}", "k2")
        run.producer.flush(30)
        exact = {
            ("keys", ("eu",), None): {"k1": 200},
            ("keys", (None,), None): {"k2": 2},
            ("own", (), None): {"a": 200},
        }
        run.settle(exact, status="open")
        wait_until(lambda: "The field itme has not appeared" in worker.log)
        assert "The field item " not in worker.log
