"""One way to measure every contestant: from outside, by its consumer group's commits and its result topic."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from uuid import uuid4

import psutil

from .kafka import Kafka

POLL_S = 0.02
TIMEOUT_S = 60
_LOG = "output.log"


class Job(NamedTuple):
    command: list[str]
    folder: Path
    events_topic: str
    group: str
    results_topic: str
    take_result: Callable[[bytes], bool]  # gets each record of the results; true once they are complete


@dataclass(frozen=True)
class Measurement:
    """From a commit, which ends the warm-up, to the complete result. Only the memory is of the whole run."""

    events: int
    warm_up_events: int  # 0: the run was over in one commit, so start-up is included
    cpu_s: float
    wall_s: float
    peak_bytes: int
    recall: float | None = None

    @property
    def per_cpu_s(self) -> float:
        return self.events / self.cpu_s

    @property
    def per_s(self) -> float:
        return self.events / self.wall_s


class _Sample(NamedTuple):
    events: int
    cpu_s: float
    clock_s: float


@contextmanager
def scratch(kafka: Kafka) -> Iterator[tuple[str, Path]]:
    """A new id and folder for a run. The folder, and the topics that start with the id, are gone afterwards."""
    run_id = f"benchmark-{uuid4().hex[:8]}"
    with TemporaryDirectory(prefix=run_id) as folder:
        try:
            yield run_id, Path(folder)
        finally:
            kafka.delete_topics(run_id)


@contextmanager
def launched(command: list[str], folder: Path) -> Iterator[psutil.Process]:
    """A process that runs in the folder. It gets kill -9 afterwards, with its children."""
    with (folder / _LOG).open("a") as output:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield psutil.Process(process.pid)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def last_output(folder: Path) -> str:
    """Of the processes that were launched in the folder."""
    return (folder / _LOG).read_text()[-4_000:]


def measure(kafka: Kafka, job: Job, warm_up_share: float) -> Measurement:
    events = kafka.records(job.events_topic)
    try:
        with launched(job.command, job.folder) as process:
            samples, end, peak_bytes = _watch(kafka, job, process)
    except (TimeoutError, psutil.NoSuchProcess) as error:
        raise RuntimeError(f"{job.command[0]}: {error}\n{last_output(job.folder)}") from None
    # A commit near the end would leave too little to measure.
    usable = [sample for sample in samples if sample.events <= 0.8 * events]
    start = next((sample for sample in usable if sample.events > warm_up_share * events), usable[-1])
    return Measurement(
        events - start.events, start.events, end.cpu_s - start.cpu_s, end.clock_s - start.clock_s, peak_bytes
    )


def _watch(kafka: Kafka, job: Job, root: psutil.Process) -> tuple[list[_Sample], _Sample, int]:
    """A sample at the launch and at each commit, one at the complete result, and the peak memory."""
    partitions = kafka.partitions(job.events_topic)
    samples, tree, peak_bytes = [_Sample(0, 0, time.monotonic())], [root], 0
    heard_s = time.monotonic()
    with closing(kafka.reader()) as results:
        while True:
            committed = kafka.committed(job.group, partitions)
            if committed > samples[-1].events:
                samples.append(_Sample(committed, cpu_seconds(root), heard_s := time.monotonic()))
                tree = [root, *root.children(recursive=True)]
            if not results.assignment():
                results.assign(kafka.partitions(job.results_topic))
            for record in results.consume(10_000, POLL_S):
                heard_s = time.monotonic()
                if (value := record.value()) and not record.error() and job.take_result(value):
                    return samples, _Sample(committed, cpu_seconds(root), heard_s), peak_bytes
            if root.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(root.pid, msg="it ended before its result was complete")
            if time.monotonic() > heard_s + TIMEOUT_S:
                raise TimeoutError(f"no commit and no result for {TIMEOUT_S} s, after {committed} events")
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in tree if each.is_running()))


def cpu_seconds(root: psutil.Process) -> float:
    """Of the whole process tree, less a JVM's compiler threads: they can be at work long after any short warm-up."""
    total_s = 0.0
    for process in root, *root.children(recursive=True):
        times = process.cpu_times()
        total_s += times.user + times.system + times.children_user + times.children_system
        for thread in process.threads():
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(thread.id).name().startswith(("C1 Compiler", "C2 Compiler")):
                    total_s -= thread.user_time + thread.system_time
    return total_s
