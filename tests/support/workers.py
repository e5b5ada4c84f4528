"""Real workers as processes on a real broker, with a producer and a subscriber as users would write them."""

import json
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from datetime import datetime
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from tests.support.brokers import free_port, wait_until
from tests.support.oracle import assert_true_to, identity

TOPSTREAM = str(Path(sys.executable).with_name("topstream"))


def now_ms():
    return int(time.time() * 1000)


def epoch_ms(iso):
    return None if iso is None else round(datetime.fromisoformat(iso).timestamp() * 1000)


def place_of(snapshot):
    """Ranking, group values and start, as tests name a window."""
    return snapshot["ranking"], identity(list(snapshot["group"].values())), epoch_ms(snapshot["start"])


class Worker:
    def __init__(self, config, log, *arguments, command=(TOPSTREAM,), env=None):
        self.port, self.log_path = free_port(), log
        self.url = f"http://127.0.0.1:{self.port}"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*command, "run", config, "--listen", f"127.0.0.1:{self.port}", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def get(self, path, headers=None):
        """The status and the body; status 0 while nothing listens."""
        try:
            with urllib.request.urlopen(
                urllib.request.Request(self.url + path, headers=headers or {}), timeout=30
            ) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            assert self.process.poll() is None, f"the worker has ended:\n{self.log}"
            return 0, ""

    def wait_until_ready(self):
        wait_until(lambda: self.get("/readyz")[0] == 200, 120)
        return self

    def samples(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [
            each
            for family in families
            for each in family.samples
            if each.name == name and labels.items() <= each.labels.items()
        ]

    def metric(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class Subscriber:
    """Reads a topic from its start. `messages` has all that it has seen."""

    def __init__(self, kafka, topic, partitions):
        self._consumer = Consumer(
            kafka
            | {
                "group.id": "tests",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "enable.partition.eof": True,
                "log_level": 0,
                "topic.metadata.refresh.interval.ms": 1000,
                "fetch.wait.max.ms": 100,
            }
        )
        self._consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(partitions)])
        self.messages, self._at_end = [], {}

    def poll(self, timeout_s=0.05):
        new = []
        for message in self._consumer.consume(10_000, timeout_s):
            if not message.error():
                new.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                self._at_end[message.partition()] = message.offset()
        self.messages += new
        return new

    def read_to_end(self):
        """All messages, up to at least what had been written at the call."""
        ends = [self._consumer.get_watermark_offsets(each, 30)[1] for each in self._consumer.assignment()]
        while len(self._at_end) < len(ends) or any(
            self._at_end[each.partition] < end for each, end in zip(self._consumer.assignment(), ends, strict=True)
        ):
            self.poll()
        return self.messages

    def close(self):
        self._consumer.close()


class Snapshots:
    """What a subscriber knows: `latest` has each window's newest snapshot, with its parts joined."""

    def __init__(self):
        self.latest, self.history, self.tombstones, self._parts = {}, [], 0, {}

    def add(self, key, value):
        ranking, group, start, part = json.loads(key)
        place = place_of({"ranking": ranking, "group": group, "start": start})
        if value is None:
            self.tombstones += 1
            if part == 1:
                self.latest.pop(place, None)
            return
        snapshot = json.loads(value)
        assert (place, part) == (place_of(snapshot), snapshot["part"])
        earlier = self._parts.pop(place) if part > 1 else []
        assert [(each["revision"], each["part"]) for each in earlier] == [
            (snapshot["revision"], n) for n in range(1, part)
        ]
        if part < snapshot["parts"]:
            self._parts[place] = [*earlier, snapshot]
            return
        snapshot["items"] = [entry for each in [*earlier, snapshot] for entry in each["items"]]
        if previous := self.latest.get(place):
            assert snapshot["revision"] > previous["revision"]
            assert (previous["status"], snapshot["status"]) != ("closed", "open")
            assert snapshot["total"] >= previous["total"]
        self.latest[place] = snapshot
        self.history.append(snapshot)

    def unsettled(self, exact, status="closed"):
        """The windows that don't show their exact total yet. A total that is too high fails at once."""
        waiting = []
        for place, counts in exact.items():
            snapshot, total = self.latest.get(place), sum(counts.values())
            assert not snapshot or snapshot["total"] <= total * (1 + 1e-9), (place, snapshot["total"], total)
            if not snapshot or snapshot["total"] < total * (1 - 1e-9) or status not in (None, snapshot["status"]):
                waiting.append((place, total, snapshot and (snapshot["total"], snapshot["status"])))
        return waiting

    def assert_true_to(self, exact):
        """`exact` maps (ranking, group values, start in ms) to counts. The other windows of its rankings are empty."""
        rankings = {ranking for ranking, _, _ in exact}
        for place in exact.keys() | {place for place in self.latest if place[0] in rankings}:
            assert_true_to(self.latest[place], exact.get(place, {}))


class Deployment:
    """One `id` with the source `events`, which reads the new topic `topic`. Leaving the `with` kills its workers."""

    def __init__(self, broker, folder, rankings, source=None, partitions=2, topic_config=None, **settings):
        self.id, self.broker, self.folder = f"t{uuid.uuid4().hex[:8]}", broker, Path(folder)
        self.kafka = {"bootstrap.servers": broker.address}
        self.topic = broker.create_topic(f"events-{self.id}", partitions, topic_config)
        self.settings = {
            "id": self.id,
            "kafka": self.kafka,
            "topics": {"partitions": 2},
            "data_dir": str(self.folder / "data"),
            "flush": "200ms",
            "sources": {"events": {"topics": [self.topic], "idle": "1s"} | (source or {})},
            "rankings": {name: {"source": "events", "grace": "200ms"} | each for name, each in rankings.items()},
        } | settings
        self.renew_producer()
        self.snapshots, self.workers, self._subscribers = Snapshots(), [], {}

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for worker in self.workers:
            if failure:
                worker.process.send_signal(signal.SIGUSR1)
                time.sleep(0.1)
            worker.kill()
            if failure:
                print(f"--- {worker.log_path.name}\n{worker.log[-12_000:]}")
        self.subscribe_again()

    def renew_producer(self):
        """An idempotent producer can't go on in a topic that was created again."""
        tuning = {"compression.type": "lz4", "queue.buffering.max.messages": 0, "log_level": 0}
        self.producer = Producer(self.kafka | tuning | {"enable.idempotence": True})
        return self

    def subscribe_again(self):
        """Each topic will be read from its start again."""
        while self._subscribers:
            self._subscribers.popitem()[1].close()

    def config(self):
        """A new file with `settings` as they are now."""
        path = self.folder / f"{uuid.uuid4().hex[:8]}.yaml"
        path.write_text(json.dumps(self.settings))
        return str(path)

    def start(self, *arguments, **options):
        log = self.folder / f"{self.id}-worker-{len(self.workers)}.log"
        self.workers.append(Worker(self.config(), log, *arguments, **options))
        return self.workers[-1]

    def command(self, name, *arguments, **options):
        return subprocess.run(
            [TOPSTREAM, name, self.config(), *arguments], capture_output=True, text=True, timeout=120, **options
        )

    def produce(self, events, partition=None, **options):
        """Events are dictionaries, or values as they are. They go round the partitions unless one is named."""
        partitions = len(self.producer.list_topics(self.topic).topics[self.topic].partitions)
        for index, event in enumerate(events):
            value = json.dumps(event) if isinstance(event, dict) else event
            self.producer.produce(
                self.topic, value, partition=index % partitions if partition is None else partition, **options
            )
            if index % 50_000 == 49_999:
                self.producer.flush(60)
        assert self.producer.flush(60) == 0

    def subscriber(self, name):
        """Of `snapshots`, `alerts` or `rejects`."""
        if name not in self._subscribers:
            partitions = 1 if name == "rejects" else self.settings["topics"]["partitions"]
            self._subscribers[name] = Subscriber(self.kafka, f"{self.id}.{name}", partitions)
        return self._subscribers[name]

    def messages(self, name, count):
        subscriber = self.subscriber(name)
        wait_until(lambda: subscriber.poll() is not None and len(subscriber.messages) >= count)
        return subscriber.messages

    def poll(self):
        """Brings `snapshots` up to date, and returns it."""
        subscriber = self.subscriber("snapshots")
        for message in subscriber.poll():
            self.snapshots.add(message.key(), message.value())
        subscriber.messages.clear()
        return self.snapshots

    def settle(self, exact, status="closed", timeout_s=90):
        """Waits until each window in `exact` has this status and its exact total, then checks all bounds."""
        deadline = time.monotonic() + timeout_s
        while waiting := self.poll().unsettled(exact, status):
            assert time.monotonic() < deadline, f"{len(waiting)} windows have not settled, such as {waiting[:5]}"
        self.snapshots.assert_true_to(exact)
