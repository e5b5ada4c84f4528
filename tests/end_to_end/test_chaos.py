"""Three workers under load, and one fault after another. `make chaos` runs a hundred."""

import json
import os
import random
import shutil
import threading
import time
from collections import Counter
from contextlib import closing

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.brokers import Broker, wait_until
from tests.end_to_end.load import RANKING, WINDOW_MS, Load
from tests.simulation.schedule import assert_alerts_alternate
from tests.workers import Deployment, Subscriber, epoch_ms

FAULTS = int(os.environ.get("TOPSTREAM_FAULTS", 7))
AT_LEAST = 500


class Chaos:
    def __init__(self, deployment, seed):
        self.run, self.dice, self.done = deployment, random.Random(seed), Counter()
        self.running, self.alarms = [self._start() for _ in range(3)], []

    def _start(self):
        self.run.settings["data_dir"] = str(self.run.folder / f"data-{self.dice.randrange(3)}")
        return self.run.start()

    def _take(self):
        return self.running.pop(self.dice.randrange(len(self.running)))

    def kill(self):
        self._take().kill()
        self.running.append(self._start())

    def freeze(self):
        """Mostly for longer than the session and the transaction last."""
        worker = self.dice.choice(self.running)
        worker.pause()
        self.alarms.append(threading.Timer(self.dice.choice([2, 12, 18]), worker.resume))
        self.alarms[-1].start()

    def leave(self):
        worker = self._take()
        worker.resume()
        wait_until(lambda: "Running" in worker.log)  # while Python itself starts, SIGTERM is a kill
        worker.stop()

    def join(self):
        self.running.append(self._start())

    def wipe(self):
        """Under the feet of all workers; one of them then starts again."""
        for folder in self.run.folder.glob("data-*"):
            shutil.rmtree(folder, ignore_errors=True)
        self.leave()
        self.join()

    def restart_broker(self):
        self.dice.choice([self.run.broker.stop, self.run.broker.kill])()
        self.run.broker.start()

    def rage(self, count):
        kinds = [self.kill, self.freeze, self.restart_broker, self.wipe, self.join, self.leave]
        for number in range(count):
            fault = kinds[number] if number < len(kinds) else self.dice.choice(kinds + kinds[:2])
            if fault in (self.join, self.leave) and len(self.running) != 3:
                fault = self.join if len(self.running) < 3 else self.leave
            fault()
            self.done[fault.__name__] += 1
            published = len(self.run.poll().history)
            time.sleep(self.dice.uniform(0, 2))
            if self.dice.random() < 0.5:  # else the next fault strikes while they recover
                wait_until(lambda: len(self.run.poll().history) > published + 20, 120)  # noqa: B023
            assert all(worker.process.poll() is None for worker in self.running)
        for alarm in self.alarms:
            alarm.join()


def compact_eagerly(broker, topic):
    eager = {"segment.ms": "3000", "min.cleanable.dirty.ratio": "0.01"}
    entries = [ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET) for pair in eager.items()]
    admin = broker.admin()
    for future in admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=entries)]
    ).values():
        future.result()


def pane_offsets(run):
    """Of the committed records in one partition. Only compaction takes any away."""
    with closing(Subscriber(run.kafka, f"{run.id}.panes", 1)) as panes:
        return {message.offset() for message in panes.read_to_end()}


@pytest.mark.timeout(200 + 30 * FAULTS)
def test_nothing_is_lost_and_nothing_counted_twice(java, tmp_path):
    rankings = {"top": RANKING | {"alert": {"at_least": AT_LEAST}}}
    with (
        Broker(tmp_path / "broker") as broker,
        Deployment(broker, tmp_path, rankings, partitions=6, topics={"partitions": 4}) as run,
    ):
        chaos = Chaos(run, seed=int(os.environ.get("TOPSTREAM_CHAOS_SEED", 1)))
        for worker in chaos.running:
            worker.wait_until_ready()
        compact_eagerly(broker, f"{run.id}.panes")
        with Load(run, per_second=3000, late_share=0.01) as load:
            wait_until(lambda: run.poll().history)
            early_offsets = wait_until(lambda: pane_offsets(run))
            chaos.rage(FAULTS)
        run.settle(load.exact, timeout_s=120)
        last_ms = max(start_ms for _, _, start_ms in load.exact)
        quiet = {(name, group, start_ms + WINDOW_MS): {} for name, group, start_ms in load.exact if start_ms == last_ms}
        run.settle(load.exact | quiet)

        alerts = [json.loads(message.value()) for message in run.subscriber("alerts").read_to_end()]
        assert len(alerts) > 10
        assert_alerts_alternate(alerts)
        for alert in alerts:
            truth = load.exact["top", tuple(alert["group"].values()), epoch_ms(alert["start"])][alert["item"]]
            assert alert["status"] == "resolved" or truth >= AT_LEAST

        assert early_offsets - pane_offsets(run), "the log was not compacted"
        for worker in chaos.running:
            worker.wait_until_ready().stop()
        print(f"{dict(chaos.done)}: {load.sent:,} events, {len(load.exact):,} windows, {len(alerts):,} alerts")
