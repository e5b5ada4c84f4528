"""One case's process, through the stages of a run. The methods come in the order in which they are called."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from confluent_kafka import TopicPartition

from tests.support.brokers import free_port
from tests.support.workers import now_ms

from ..exact import WrongResultError
from ..kafka import KEEP_FOREVER, Kafka
from ..measure import cpu_seconds, last_output, launched, scratch
from ..worker import Settings, worker_command
from .background import Repeating
from .cases import ALL, DAY_MS, Case, Window
from .estimates import estimated_rates
from .figures import Delays, Figures
from .judging import Judge
from .sender import Sender
from .tally import END_OF_TIME_MS, PROBE_WEIGHT, Tally, keys_of
from .watching import ApiWatcher, Meter, Subscriber, kind_of

CATCH_UP_TIMEOUT_S = 600
RESULT_TIMEOUT_S = 120
_RESTING_SHARE = 0.12  # of a core
# The subscriber reads these as they come, since merge deletes partials. Other topics are read back after the run.
_SUBSCRIBED = ("snapshots", "results", "alerts", "partials")


class _Sample(NamedTuple):
    clock_ms: int
    cpu_s: float
    events: int
    event_bytes: int
    disk_bytes: int
    write_call_bytes: int
    subscribed_bytes: Counter[str]
    ends: list[TopicPartition]  # of the other topics


class Entrant:
    def __init__(self, kafka: Kafka, name: str, case: Case, sender: Sender, peer_command: list[str] | None) -> None:
        self.name, self.figures = name, Figures()
        self._kafka, self._case, self._sender = kafka, case, sender
        self._rankings = {f"top-{number}": window for number, window in enumerate(case.windows)}
        self._cleanup, self._port = ExitStack(), free_port()
        self._id, self._folder = self._cleanup.enter_context(scratch(kafka))
        self._running = self._cleanup.enter_context(ExitStack())
        if peer_command:
            kafka.create_topic(f"{self._id}.results", 1, KEEP_FOREVER)
            self._command = [*peer_command, kafka.address, sender.topic, self._id, str(case.traffic.partitions)]
        else:
            rankings = [self._ranking(window) for window in case.windows]
            settings = {"http": {"listen": f"127.0.0.1:{self._port}"}} | case.settings
            self._command = worker_command(
                kafka, self._id, self._folder, {"topics": [sender.topic]}, rankings, settings
            )
        self._threads: list[Repeating] = []
        self._watchers: dict[str, ApiWatcher] = {}
        self._killed_ms = END_OF_TIME_MS
        self._launch()

    def count_the_backlog(self) -> None:
        """Returns when the process has read it and come to rest."""
        self.catch_up()
        if self._case.traffic.fill:
            self._wait("rest after the backlog", lambda: self._share_in(2) < _RESTING_SHARE, CATCH_UP_TIMEOUT_S)
        if not self._case.peer:
            self._wait("create its topics", lambda: self._kafka.records(f"{self._id}.panes") > 0, RESULT_TIMEOUT_S)
            self._kafka.configure(f"{self._id}.panes", "min.compaction.lag.ms", DAY_MS)  # until it is read back

    def watch(self) -> None:
        self._meter = self._cleanup.enter_context(closing(Meter(self._kafka, self._ends(subscribed=True))))
        self._subscriber = Subscriber(self._meter)
        for name, window in self._rankings.items() if self._case.traffic.probed else ():
            self._watchers[name] = ApiWatcher(self._port, name, window, self._case.grouped, self._sender.probes)
            self._cleanup.callback(self._watchers[name].close)
        for each in self._subscriber, *self._watchers.values():
            self._threads.append(Repeating(each.step))
            self._cleanup.callback(self._threads[-1].stop)

    def catch_up(self) -> None:
        """Returns when the process has committed all that its topic holds now."""
        group = self._id if self._case.peer else f"{self._id}.count.events"
        partitions, records = self._kafka.partitions(self._sender.topic), self._kafka.records(self._sender.topic)
        self._wait("catch up", lambda: self._kafka.committed(group, partitions) >= records, CATCH_UP_TIMEOUT_S)

    def begin(self) -> None:
        self._sender.most_late_ms = 0
        self._first = self._sample()
        self._minute_began, self._minute_peak_bytes = (self._first.clock_ms, self._first.cpu_s), 0

    def note_memory(self) -> None:
        self._check()
        figures = self.figures
        figures.final_bytes = self._process.memory_info().rss
        figures.peak_bytes = max(figures.peak_bytes, figures.final_bytes)
        self._minute_peak_bytes = max(self._minute_peak_bytes, figures.final_bytes)

    def note_minute(self) -> None:
        (began_ms, before_s), (clock_ms, cpu_s) = self._minute_began, (now_ms(), cpu_seconds(self._process))
        share, peak_bytes = 1_000 * (cpu_s - before_s) / (clock_ms - began_ms), self._minute_peak_bytes
        self.figures.minutes.append((share, peak_bytes))
        self._minute_began, self._minute_peak_bytes = (clock_ms, cpu_s), 0
        print(f"{self.name}: {share:.1%} of a core, {peak_bytes / 1e6:,.0f} MB", file=sys.stderr)

    def end(self) -> None:
        first, last, figures = self._first, self._sample(), self.figures
        self._last, self._stretch = last, range(first.clock_ms, last.clock_ms)
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        figures.lifetime_peak_bytes = int(status.split("VmHWM:")[1].split()[0]) * 1_024
        figures.seconds, figures.cpu_s = len(self._stretch) / 1_000, last.cpu_s - first.cpu_s
        figures.events, figures.event_bytes = last.events - first.events, last.event_bytes - first.event_bytes
        figures.disk_bytes = last.disk_bytes - first.disk_bytes
        figures.write_call_bytes = last.write_call_bytes - first.write_call_bytes
        figures.sender_late_s = self._sender.most_late_ms / 1_000

    def restart(self) -> None:
        """What has not shown by the time of the kill counts as having waited until then."""
        if not self._watchers:
            return
        self._running.close()
        self._killed_ms, number = now_ms(), len(self._sender.probes)
        self._launch()
        shown = [watcher.shown_ms for watcher in self._watchers.values()]
        self._wait("count again", lambda: all(len(each) > number for each in shown), RESULT_TIMEOUT_S)
        self.figures.restart_s = (max(each[number] for each in shown) - self._killed_ms) / 1_000

    def check_results(self) -> None:
        """Waits, once the traffic has ended, until every total is exact and every probe has shown."""
        case, sender, subscriber = self._case, self._sender, self._subscriber
        probes = [np.array([keys_of(probe.tenant, probe.time_ms)]) for probe in sender.probes]
        tallies = Tally(sender.keys, case.grouped), Tally(probes, case.grouped)
        self._judges = {name: Judge(window, *tallies, self._stretch) for name, window in self._rankings.items()}
        groups, live = case.traffic.tenants if case.grouped else 1, range(sender.first_ms, now_ms())
        unmet = [(name, each) for name, judge in self._judges.items() for each in judge.expected(groups, live)]

        def totals_are_exact() -> bool:
            unmet[:] = [(name, each) for name, each in unmet if not each.is_met_by(subscriber.newest[name])]
            return not unmet

        try:
            self._wait("publish its totals", totals_are_exact, RESULT_TIMEOUT_S)
        except TimeoutError:
            name, each = unmet[0]
            found = subscriber.newest[name].get((each.start_ms, each.group))
            raise WrongResultError(
                f"{len(unmet)} snapshots are wrong or missing: {name} has {found} for {each}"
            ) from None
        shown = [*(each.shown_ms for each in self._watchers.values()), *self._fired_ms()]
        self._wait("show its probes", lambda: all(len(each) >= len(probes) for each in shown), RESULT_TIMEOUT_S)

    def stop(self) -> None:
        for thread in self._threads:
            thread.stop()
        self._running.close()
        self.figures.data_dir_bytes = sum(each.stat().st_size for each in self._folder.rglob("*") if each.is_file())

    def note_freshness(self) -> None:
        figures, until_ms = self.figures, min(self._killed_ms, now_ms())
        judged = [(judge, self._subscriber.arrivals[name]) for name, judge in self._judges.items()]
        figures.open = Delays.of(np.concatenate([judge.waits_ms(arrivals, until_ms) for judge, arrivals in judged]))
        figures.closed = Delays.of([ms for judge, each in judged for ms in judge.closing_delays_ms(each, until_ms)])

        def delays(rankings: list[dict[str, int]]) -> Delays | None:
            probes = [probe for probe in self._sender.probes if probe.sent_ms in self._stretch]
            shown = [(probe, each.get(probe.url, until_ms)) for each in rankings for probe in probes]
            return Delays.of([min(shown_ms, until_ms) - probe.sent_ms for probe, shown_ms in shown])

        urls = [probe.url for probe in self._sender.probes]
        figures.api = delays([dict(zip(urls, each.shown_ms, strict=False)) for each in self._watchers.values()])
        figures.alert = delays(self._fired_ms())
        for judge, arrivals in judged:
            judge.refuse_excess(arrivals)

    def read_back(self) -> None:
        if self._case.peer:
            return
        subscribed = self._last.subscribed_bytes - self._first.subscribed_bytes
        with closing(Meter(self._kafka, self._first.ends)) as meter:
            meter.count_up_to(self._last.ends)
        self.figures.topic_bytes = dict(subscribed + meter.bytes)
        self.figures.broker_bytes = (
            subscribed.total() * self._meter.compression + meter.bytes.total() * meter.compression
        )

    def note_estimates(self) -> None:
        if not self._case.peer:
            settings_file, partitions = self._folder / "settings.yaml", self._case.traffic.partitions
            self.figures.estimated = estimated_rates(settings_file, self._sender.topic, partitions)

    def fail(self, error: Exception) -> None:
        self.figures.failure = self.figures.failure or f"{type(error).__name__}: {error}"
        print(f"{self.name} FAILED: {error!r}\n{last_output(self._folder)}", file=sys.stderr)

    def close(self) -> None:
        self._cleanup.close()

    def _ranking(self, window: Window) -> Settings:
        ranking = {"window": window.setting, "k": self._case.k} | ({"group_by": "tenant"} if self._case.grouped else {})
        if self._case.traffic.probed:
            ranking |= {"weight": "quantity"} | ({} if window is ALL else {"alert": {"at_least": PROBE_WEIGHT}})
        return ranking

    def _fired_ms(self) -> list[dict[str, int]]:
        """For each ranking that has an alert."""
        names = [name for name, window in self._rankings.items() if "alert" in self._ranking(window)]
        return [self._subscriber.fired_ms[name] for name in names]

    def _launch(self) -> None:
        self._process = self._running.enter_context(launched(self._command, self._folder))
        print(f"{self.name}: process {self._process.pid} in {self._folder}", file=sys.stderr)

    def _ends(self, *, subscribed: bool) -> list[TopicPartition]:
        topics = [each for each in self._kafka.topics(self._id) if (kind_of(each) in _SUBSCRIBED) == subscribed]
        return [end for topic in topics for end in self._kafka.ends(topic)]

    def _sample(self) -> _Sample:
        ends, sender, written = self._ends(subscribed=False), self._sender, self._process.io_counters()
        counts = sender.events, sender.value_bytes, written.write_bytes, written.write_chars
        return _Sample(now_ms(), cpu_seconds(self._process), *counts, Counter(dict(self._meter.bytes)), ends)

    def _share_in(self, seconds: float) -> float:
        before_s = cpu_seconds(self._process)
        time.sleep(seconds)
        return (cpu_seconds(self._process) - before_s) / seconds

    def _check(self) -> None:
        for thread in self._threads:
            thread.check()
        if self._process.status() == psutil.STATUS_ZOMBIE:
            raise RuntimeError("its process has ended")

    def _wait(self, task: str, is_done: Callable[[], bool], timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not is_done():
            self._check()
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"it did not {task} in {timeout_s} s")
            time.sleep(0.25)
