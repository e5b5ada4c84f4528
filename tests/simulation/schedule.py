"""One seeded life of a deployment: events, late ones and garbage, among crashes, aborts, rebalances and zombies.

Pane stores are damaged too, and rebuilt by the real `StoreFolder`. Serve follows `<id>.panes` while it is compacted.
"""

import functools
import math
import random
from collections import Counter, defaultdict
from contextlib import nullcontext

from tests.simulation.disk import Disk
from tests.simulation.kafka import Crash
from tests.simulation.world import NAMES, World, make_settings
from topstream.agents.failures import AbortedError
from topstream.agents.panes.changelog import changes_in
from topstream.agents.panes.rows import Delta, Kind, events_of, written_ms_of
from topstream.agents.panes.store import ALL_NUMBERS
from topstream.agents.serve.agent import ServeAgent
from topstream.agents.serve.replica import Replica
from topstream.agents.wire.blocks import Partition, read_range
from topstream.agents.wire.chunks import Assembler
from topstream.agents.wire.packing import unpack
from topstream.config.settings import Topics
from topstream.sketches.items.codec import decode

AT_LEAST = 12
STEPS = 30
_OTHERS = ["compact", "compact", "grow", "restart serve"]


@functools.cache
def _settings(size_s, step_s, capacity):
    window = {"size": f"{size_s}s", "step": f"{step_s}s"}
    ranking = {"weight": "weight", "group_by": "group", "window": window, "grace": "1s", "k": 3, "capacity": capacity}
    return make_settings({"top": ranking | {"alert": {"at_least": AT_LEAST}}}, {"idle": "2s"})


def assert_alerts_alternate(alerts):
    """Each item's alerts go firing, resolved, firing, and so on, and end resolved."""
    statuses = defaultdict(list)
    for alert in alerts:
        statuses[alert["ranking"], str(alert["group"]), str(alert["item"])].append(alert["status"])
    for key, seen in statuses.items():
        assert seen == ["firing", "resolved"] * (len(seen) // 2), (key, seen)


class Schedule(World):
    def __init__(self, seed, metrics=None):
        self.random = dice = random.Random(seed)
        self.size_s, self.step_s = dice.choice([(10, 10), (10, 10), (10, 5), (15, 10), (30, 5)])
        self.capacity = dice.choice([3, 100])
        settings = _settings(self.size_s, self.step_s, self.capacity)
        super().__init__(settings, dice.randint(1, 3), dice.randint(1, 2), metrics, choose_size=self._block_size)
        self.exact, self.events, self.garbage, self.first_ms = defaultdict(Counter), 0, 0, None
        self.faults, self.busy, self.calm = Counter(), [], False
        self.events_by_pane, self.serve, self.serve_disk = Counter(), None, Disk()
        self._restart_serve()

    def live(self):
        for role in ["count", "merge", *self.random.sample(["count", "merge"], self.random.randint(0, 2))]:
            self.start(role, self._skew_ms())
        for _ in range(STEPS):
            self.now_ms += self.random.choice([100, 600, 1500])
            if self.random.random() < 0.3:
                self._produce_some()
            if self.random.random() < 0.2:
                self._fault()
            if self.random.random() < 0.05:
                self._damage()
            if self.random.random() < 0.15:
                self._serve()
            self._act()
        self._calm_down()
        return self

    def check(self):
        snapshots = self.snapshots()
        assert not snapshots.unsettled(self.exact)
        snapshots.assert_true_to(self.exact)
        for (_, _, start_ms), snapshot in snapshots.latest.items():
            assert snapshot["status"] == "closed"
            assert "incomplete" not in snapshot or start_ms + 5000 <= self.first_ms  # a pane or more before it
        for ranking, group, start_ms in self.exact:  # a subscriber learns that the group went quiet
            assert (ranking, group, start_ms + self.step_s * 1000) in snapshots.latest
        rejected = [tuple(entry.headers) for entry in self.kafka.committed(NAMES.rejects)]
        assert len(rejected) == len(set(rejected)) == self.garbage
        self._check_alerts(self.alerts())
        self._check_log()
        assert any(self._serve() == self.events_by_pane for _ in range(6))

    def _check_log(self):
        """The topic alone holds every event once, and no damage has reached it, where it would stay for good."""
        rows = {}
        partitions = [Partition(NAMES.panes, number) for number in range(self.kafka.counts[NAMES.partials])]
        for partition, log in self.kafka.log_ranges(partitions).items():
            assembler = Assembler()
            for block in read_range(self.kafka.reader(), partition, log):
                rows |= {(partition, change.key): change for change in changes_in(block, assembler)}
        rows = [change for change in rows.values() if change.value]
        panes = {(each.key.number, each.key.group): each for each in rows if each.key.kind == Kind.PANE}
        events = sum(events_of(pane.value) for pane in panes.values())
        for change in (each for each in rows if each.key.kind == Kind.DELTA):
            delta = unpack(change.value, Delta)
            for *key, count in zip(delta.panes, delta.groups, delta.events, strict=True):
                events += count if panes[tuple(key)].revision < change.revision else 0
        assert events == self.events
        assert {written_ms_of(pane.value) for pane in panes.values()} <= self.clock_readings

    def _serve(self):
        """A follower that lags and restarts, while compaction takes records away ahead of it, counts nothing twice."""
        for stamped in self.serve.read():
            self.serve.fold(stamped)
        if not self.replica.ready:
            return None
        panes = [each for store in self.replica.stores.values() for each in store.rows("top", ALL_NUMBERS, b"")]
        served = Counter({(key.pane, decode(key.group)[0]): pane.events for key, pane in panes})
        assert self.served <= served <= self.events_by_pane
        self.served = served
        return served

    def _restart_serve(self):
        if self.serve:
            self.serve.close()
        disk = self.serve_disk = self.random.choice([self.serve_disk, Disk()])
        disk.restart()
        settings = self.settings.model_copy(update={"topics": Topics(partitions=self.kafka.counts[NAMES.partials])})
        self.replica, self.served = Replica(settings, self.metrics, nullcontext()), Counter()
        self.serve = ServeAgent(settings, self.kafka, disk, self.replica, lambda: self.now_ms, self.metrics)

    def _check_alerts(self, alerts):
        assert_alerts_alternate(alerts)
        fired = {(alert["group"]["group"], alert["item"]) for alert in alerts if alert["status"] == "firing"}
        may, must = set(), set()
        for (_, (group,), _), counts in self.exact.items():
            error = 2 * counts.total() / self.capacity if len(counts) > self.capacity else 0
            may |= {(group, item) for item, count in counts.items() if count >= AT_LEAST}
            must |= {(group, item) for item, count in counts.items() if count >= AT_LEAST + error}
        assert must <= fired <= may

    def interrupt(self, stage):
        if self.calm or self.random.random() > (0.02 if stage == "record" else 0.08):
            return
        what = self.random.choice(["crash", "abort", "others act", "others act"])
        self.faults[f"{what} at {stage}"] += 1
        if what == "crash":
            raise Crash
        if what == "abort":
            raise AbortedError("by chance")
        if self.random.random() < 0.5:
            self._fault()
        if self.random.random() < 0.1:
            self._damage()
        self._act()

    def _block_size(self):
        return 1000 if self.calm else self.random.choice([3, 20, 1000])

    def _skew_ms(self):
        return self.random.choice([0, 0, -1500, 1500])

    def _produce_some(self):
        dice = self.random
        partition, lateness_ms = dice.randrange(self.kafka.counts["events"]), dice.choice([0, 0, 0, 4000, 25_000])
        for _ in range(dice.choice([2, 8, 30])):
            time_ms = self.now_ms - dice.randint(0, lateness_ms)
            if dice.random() < 0.03:
                self.garbage += 1
                self.produce(b"{garbage", time_ms, partition)
                continue
            event = {"item": int(dice.paretovariate(0.7)), "group": dice.choice("aab"), "weight": dice.randint(0, 4)}
            self.produce(event, time_ms, partition)
            self.first_ms = self.first_ms or time_ms
            self.events += 1
            self.events_by_pane[time_ms // (1000 * math.gcd(self.size_s, self.step_s)), event["group"]] += 1
            step_ms = self.step_s * 1000
            for start_ms in range(time_ms // step_ms * step_ms, time_ms - self.size_s * 1000, -step_ms):
                self.exact["top", (event["group"],), start_ms][event["item"]] += event["weight"]

    def _act(self):
        if not (free := [agent for agent in self.agents if agent not in self.busy]):
            return
        agent = self.random.choice(free)
        self.busy.append(agent)
        try:
            if len(agent.channel) < 4:
                agent.read()
            agent.fold(self.random.choice([1, None, None]))
        except Crash:
            self._replace(agent)
        finally:
            self.busy.remove(agent)

    def _replace(self, agent):
        """Its transaction stays open until it times out. Its successor may get its disk."""
        self.agents.remove(agent)
        agent.session.group.expel(agent.session)
        if disk := self.random.choice([agent.disk, None]):
            disk.restart(after_a_crash=True)
            if self.random.random() < 0.5 and disk.damage_a_file(self.random):
                self.faults["a damaged file"] += 1
        self.start("merge" if agent.disk else "count", self._skew_ms(), disk)

    def _damage(self):
        """In a store that is in use, even in the middle of a flush."""
        disk = self.random.choice([agent.disk for agent in self.agents if agent.disk])
        if what := disk.damage_an_open_store(self.random):
            self.faults[what] += 1

    def _fault(self):
        dice, kafka = self.random, self.kafka
        agent = dice.choice(self.agents)
        what = dice.choice(["kill", "zombie", "zombie", "wake", "rebalance", "time out", "time out", *_OTHERS])
        self.faults[what] += 1
        if what == "kill" and agent not in self.busy:
            self._replace(agent)
        elif what == "zombie":
            agent.session.out_of_touch = True
            agent.session.group.expel(agent.session)
            if not agent.session.group.members:
                self.start("merge" if agent.disk else "count", self._skew_ms())
        elif what == "wake":
            agent.session.out_of_touch = False
        elif what == "rebalance":
            agent.session.group.rebalance(dice.choice)
        elif what == "time out" and kafka.open:
            kafka.end(dice.choice(kafka.open), "aborted")
        elif what == "compact":
            partition = Partition(NAMES.panes, dice.randrange(kafka.counts[NAMES.partials]))
            kafka.compact(partition, up_to=dice.choice([None, dice.randint(0, len(kafka.logs[partition]))]))
        elif what == "restart serve":
            self._restart_serve()
        elif what == "grow" and kafka.counts["events"] < 4:
            kafka.counts["events"] += 1
            kafka.groups[NAMES.count_group("events")].rebalance()

    def _calm_down(self):
        """Zombies get a last chance to do harm. Then one agent of each role is left, and time passes."""
        self.calm = True
        for transaction in list(self.kafka.open):
            self.kafka.end(transaction, "aborted")
        self.run(1)
        last = {bool(agent.disk): agent for agent in self.agents}.values()
        for agent in self.agents[:]:
            agent.session.out_of_touch = False
            if agent not in last:
                self.stop(agent)
        self.run(6, tick_ms=2000)
        self.now_ms += 60_000
        rested = 0
        while rested < 5:
            tasks = [agent.runner._task for agent in self.run(1).agents]  # None while a damaged store is rebuilt
            rested = 0 if any(not task or task.urgent for task in tasks) else rested + 1
