"""Three workers on three brokers, and one fault after another. `make chaos` runs a hundred.

The first faults strike in a backlog, while merge defers its work. The others strike under live traffic with alerts.
The two take turns because merge defers nothing while events come for a ranking with an alert.
"""

import json
import os
import random
import shutil
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.end_to_end.load import HOUR_MS, RANKING, WIDE_RANKING, WINDOW_MS, Load, write_backlog
from tests.simulation.schedule import assert_alerts_alternate
from tests.support.brokers import Cluster, wait_until
from tests.support.oracle import assert_true_to
from tests.support.workers import Deployment, Subscriber, epoch_ms

FAULTS = int(os.environ.get("TOPSTREAM_FAULTS", 7))
BACKLOG_FAULTS = max(3, FAULTS // 10)
BACKLOG_EVENTS = 7_000_000 * BACKLOG_FAULTS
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

    def kill_broker(self):
        broker = self.dice.choice(self.run.broker.brokers)
        broker.kill()
        broker.start()

    def stop_broker(self):
        broker = self.dice.choice(self.run.broker.brokers)
        broker.stop()
        broker.start()

    def strike(self):
        """Each kind of fault once, and after that at random."""
        kinds = [self.kill, self.freeze, self.kill_broker, self.wipe, self.stop_broker, self.join, self.leave]
        number = self.done.total()
        fault = kinds[number] if number < len(kinds) else self.dice.choice(kinds + kinds[:2])
        if fault in (self.join, self.leave) and len(self.running) != 3:
            fault = self.join if len(self.running) < 3 else self.leave
        fault()
        self.done[fault.__name__] += 1
        assert all(worker.process.poll() is None for worker in self.running)

    def rage_in_the_backlog(self, count):
        """Returns how many of the faults struck while merge was deferring."""
        wait_until(self.merge_defers, 120)
        self.strike()
        struck = 1
        for _ in range(count - 1):
            struck += any(self.merge_defers() for _ in range(5))
            self.strike()
        return struck

    def rage(self, count):
        for _ in range(count):
            self.strike()
            published = len(self.run.poll().history)
            time.sleep(self.dice.uniform(0, 2))
            if self.dice.random() < 0.5:  # else the next fault strikes while they recover
                wait_until(lambda: len(self.run.poll().history) > published + 20, 120)  # noqa: B023
        for alarm in self.alarms:
            alarm.join()
        assert all(worker.process.poll() is None for worker in self.running)

    def merge_defers(self):
        """Whether partials pile up in some scratch file for five flushes on end. Merging them empties the file."""
        first = last = self._scratch_sizes()
        for _ in range(20):
            time.sleep(0.05)
            last = {file: size for file, size in self._scratch_sizes().items() if size >= last.get(file, size + 1)}
        return any(size > first[file] > 0 for file, size in last.items())

    def _scratch_sizes(self):
        """These files have no name, so they are found among the workers' open files."""
        sizes = {}
        for link in (link for each in self.running for link in Path(f"/proc/{each.process.pid}/fd").iterdir()):
            with suppress(OSError):
                if str(link.readlink()).startswith(str(self.run.folder)) and not (status := link.stat()).st_nlink:
                    sizes[link, status.st_ino] = status.st_size
        return sizes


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


def assert_api_is_exact(worker, exact, ranking, window_ms, whole_from_ms):
    """Each window over all its groups. Only those before `whole_from_ms` may be called incomplete."""
    windows = defaultdict(Counter)
    for (_, _, start_ms), counts in exact.items():
        windows[start_ms].update(counts)

    def top(start_ms, end_ms):
        status, body = worker.get(f"/api/v1/rankings/{ranking}/top?{urlencode({'from': start_ms, 'to': end_ms})}")
        assert status in (200, 503), body
        return json.loads(body)

    whole = min(windows), max(windows) + window_ms
    wait_until(lambda: top(*whole).get("total", 0) >= sum(counts.total() for counts in windows.values()))
    for start_ms, counts in windows.items():
        answer = top(start_ms, start_ms + window_ms)
        assert_true_to(answer, counts)
        assert start_ms < whole_from_ms or not answer["incomplete"], answer
    assert not top(whole_from_ms, whole[1])["incomplete"]


@pytest.mark.timeout(300 + 30 * FAULTS)
def test_nothing_is_lost_and_nothing_counted_twice(java, tmp_path):
    rankings = {"top": RANKING | {"alert": {"at_least": AT_LEAST}}, "wide": WIDE_RANKING | {"source": "backlog"}}
    with (
        Cluster(tmp_path / "brokers", {"min.insync.replicas": 2}) as cluster,
        Deployment(cluster, tmp_path, rankings, partitions=6, topics={"partitions": 4}) as run,
    ):
        run.settings["sources"]["backlog"] = {"topics": [cluster.create_topic("backlog", 6)], "idle": "1s"}
        backlog = write_backlog(cluster, "backlog", BACKLOG_EVENTS)
        chaos = Chaos(run, seed=int(os.environ.get("TOPSTREAM_CHAOS_SEED", 1)))
        for worker in chaos.running:
            wait_until(lambda: "Running" in worker.log, 120)  # noqa: B023
        struck_deferring = chaos.rage_in_the_backlog(BACKLOG_FAULTS)
        compact_eagerly(cluster, f"{run.id}.panes")
        with Load(run, per_second=3000, late_share=0.01) as load:
            wait_until(lambda: any(snapshot["ranking"] == "top" for snapshot in run.poll().history), 120)
            early_offsets = wait_until(lambda: pane_offsets(run))
            chaos.rage(FAULTS - BACKLOG_FAULTS)
        run.settle(load.exact, timeout_s=120)
        run.settle(backlog, status=None, timeout_s=120)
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
        whole_from_ms = {
            "top": (load.begun_ms // WINDOW_MS + 1) * WINDOW_MS,
            "wide": max(start_ms for _, _, start_ms in backlog),
        }
        for snapshot in run.poll().history:
            assert epoch_ms(snapshot["start"]) < whole_from_ms[snapshot["ranking"]] or "incomplete" not in snapshot
        for worker in chaos.running:
            assert_api_is_exact(worker.wait_until_ready(), load.exact, "top", WINDOW_MS, whole_from_ms["top"])
            assert_api_is_exact(worker, backlog, "wide", HOUR_MS, whole_from_ms["wide"])
        for worker in chaos.running:
            worker.stop()
        print(f"{dict(chaos.done)}, {struck_deferring} of them while merge deferred a backlog of {BACKLOG_EVENTS:,}")
        print(f"{load.sent:,} live events, {len(load.exact):,} windows, {len(alerts):,} alerts")
