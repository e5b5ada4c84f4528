"""Takes cases through the stages of a run, all at the same time."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

from ..kafka import KEEP_FOREVER, Kafka
from ..measure import scratch
from ..peers.running import sketch_peer
from .background import Repeating
from .cases import Case, Traffic
from .entrant import CATCH_UP_TIMEOUT_S, Entrant
from .figures import Figures
from .sender import Sender

_TAIL_S = 3  # of traffic after the stretch, so that its last windows close and its last probes show as all others do
_MOST_PROBES = 400  # each takes a counter, and without groups all are in one sketch


class Plan(NamedTuple):
    seconds: int
    warm_up_s: int
    k: int
    fill: float
    restart: bool


def run_together(kafka: Kafka, cases: dict[str, Case], plan: Plan) -> dict[str, Figures]:
    with ExitStack() as cleanup:
        run = _Run(kafka, plan, cleanup)
        run.launch(cases)
        run.warm_up()
        run.measure()
        run.finish()
    return {entrant.name: entrant.figures for entrant in run.entrants}


class _Run:
    def __init__(self, kafka: Kafka, plan: Plan, cleanup: ExitStack) -> None:
        self._kafka, self._plan, self._cleanup, self._began_s = kafka, plan, cleanup, time.monotonic()
        self._senders: dict[Traffic, Sender] = {}
        self._sending: list[Repeating] = []
        self._going: list[Entrant] = []
        self.entrants: list[Entrant] = []

    def launch(self, cases: dict[str, Case]) -> None:
        commands = {
            name: sketch_peer(case.peer, grouped=case.grouped, live=True) for name, case in cases.items() if case.peer
        }
        self._say("filling the topics")
        for traffic in dict.fromkeys(case.traffic for case in cases.values()):
            self._senders[traffic] = self._filled(traffic)
        self._say("counting the backlog")
        for name, case in cases.items():
            case = replace(case, k=case.k or self._plan.k)
            entrant = Entrant(self._kafka, name, case, self._senders[case.traffic], commands.get(name))
            self.entrants.append(self._cleanup.enter_context(closing(entrant)))
        self._going = self.entrants.copy()
        self._each(Entrant.count_the_backlog)
        os.sync()  # or the disk would be busy with the backlog during the stretch

    def warm_up(self) -> None:
        self._say("warming up")
        self._each(Entrant.watch)
        for sender in self._senders.values():
            self._sending.append(Repeating(sender.step))
            self._cleanup.callback(self._sending[-1].stop)
        deadline_s = time.monotonic() + CATCH_UP_TIMEOUT_S
        while not all(sender.is_on_time for sender in self._senders.values()):
            if time.monotonic() > deadline_s:
                raise TimeoutError("the machine can't send this much traffic")
            self._sleep(0.1)
        self._each(Entrant.catch_up)
        self._sleep(self._plan.warm_up_s)

    def measure(self) -> None:
        self._say("measuring")
        self._each(Entrant.begin)
        began_s = time.monotonic()
        for second in range(1, self._plan.seconds + 1):
            self._sleep(began_s + second - time.monotonic())
            self._each(Entrant.note_memory)
            if second % 60 == 0 or second == self._plan.seconds:
                self._each(Entrant.note_minute)
        self._each(Entrant.end)
        self._sleep(_TAIL_S)
        if self._plan.restart:
            self._say("restarting, one after the other")
            self._each(Entrant.restart)

    def finish(self) -> None:
        self._say("waiting for the last totals")
        for sending, sender in zip(self._sending, self._senders.values(), strict=True):
            sending.stop()
            sending.check()
            sender.flush()
        self._each(Entrant.check_results, failure_ends_it=False)
        self._each(Entrant.stop)
        self._say("reading the topics back")
        self._each(Entrant.note_freshness, failure_ends_it=False)
        self._each(Entrant.read_back)
        self._each(Entrant.note_estimates)
        self._say("done")

    def _filled(self, traffic: Traffic) -> Sender:
        run_id, _ = self._cleanup.enter_context(scratch(self._kafka))
        topic = self._kafka.create_topic(f"{run_id}.events", traffic.partitions, KEEP_FOREVER)
        probe_every_ms = 1_000 * max(self._plan.seconds, _MOST_PROBES) // _MOST_PROBES
        sender = self._cleanup.enter_context(closing(Sender(self._kafka.address, topic, traffic, probe_every_ms)))
        sender.fill(self._plan.fill)
        return sender

    def _each(self, stage: Callable[[Entrant], None], *, failure_ends_it: bool = True) -> None:
        """Whatever goes wrong with one case, the others go on."""
        for entrant in self._going.copy():
            try:
                stage(entrant)
            except Exception as error:
                entrant.fail(error)
                if failure_ends_it:
                    self._going.remove(entrant)
                    entrant.close()

    def _sleep(self, seconds: float) -> None:
        time.sleep(max(0, seconds) if self._going else 0.001)
        for sending in self._sending:
            sending.check()

    def _say(self, stage: str) -> None:
        print(f"after {time.monotonic() - self._began_s:.0f} s: {stage}", file=sys.stderr)
