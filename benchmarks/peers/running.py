"""Installs a peer on first use, in the user's cache folder, and runs it.

Each peer takes BROKER TOPIC ID PARTITIONS, consumes as the group ID, and writes the top 100 of each minute to the topic
ID.results, in one of the forms of `outputs`.
"""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from ..exact import Answer
from ..kafka import KEEP_FOREVER, Kafka
from ..measure import Job, Measurement, measure, scratch
from ..outputs import Rows, Snapshots
from ..workload import Workload, filled_topic

HERE = Path(__file__).resolve().parent
SMALL_HEAP = "-XX:+UseSerialGC -Xms512m -Xmx512m -Xmn400m"
# For a thousand groups. It is touched at the start, so that no page fault is measured.
LARGE_HEAP = "-XX:+UseSerialGC -Xms3g -Xmx3g -Xmn1500m -XX:+AlwaysPreTouch"


def python_peer(name: str) -> list[str]:
    requirements = HERE / f"{name}.lock"
    folder = _cache_folder(name, [requirements])
    if not (folder / "installed").exists():
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "--requirement", requirements)
        (folder / "installed").touch()
    return [str(folder / "bin/python"), str(HERE / f"{name}_job.py")]


def java_peer(name: str, options: str, main: str = "Job", **properties: bool) -> list[str]:
    """BENCHMARK_JAVA_OPTIONS stands in for the options, to try another heap or collector."""
    folder = _cache_folder(name, [HERE / "pom.xml", HERE / name / "pom.xml", *sorted((HERE / name).rglob("*.java"))])
    if not (folder / "installed").exists():
        shutil.copytree(HERE / name, folder / name, dirs_exist_ok=True)
        shutil.copy(HERE / "pom.xml", folder)
        _run("mvn", "-B", "-q", "-f", folder / name / "pom.xml", "compile", "dependency:copy-dependencies")
        (folder / "installed").touch()
    target = folder / name / "target"
    options = os.environ.get("BENCHMARK_JAVA_OPTIONS", options)
    always = ["-XX:-UseDynamicNumberOfCompilerThreads", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    always += [f"-D{name}={value}" for name, value in properties.items()]
    return ["java", *shlex.split(options), *always, "-cp", f"{target}/classes:{target}/dependency/*", main]


def sketch_peer(main: str, *, grouped: bool = False, live: bool = False) -> list[str]:
    """Kafka Streams as `Job`, or as `Loop` the plain consumer that shares its parser and sketches."""
    return java_peer("kafka-streams", LARGE_HEAP if grouped else SMALL_HEAP, main, grouped=grouped, live=live)


def run_peer(
    kafka: Kafka,
    command: list[str],
    form: type[Rows | Snapshots],
    workload: Workload,
    answer: Answer,
    warm_up_share: float,
) -> Measurement:
    topic, output = filled_topic(kafka, workload), form(workload, answer)
    with scratch(kafka) as (run_id, folder):
        command = [*command, kafka.address, topic, run_id, str(workload.partitions)]
        job = Job(command, folder, topic, run_id, kafka.create_topic(f"{run_id}.results", 1, KEEP_FOREVER), output.take)
        measurement = measure(kafka, job, warm_up_share)
    return replace(measurement, recall=output.check())


def _cache_folder(name: str, sources: list[Path]) -> Path:
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "topstream" / f"peer-{name}-{digest}"


def _run(*command: str | Path) -> None:
    print("installing:", *command, file=sys.stderr)
    subprocess.run(command, stdout=sys.stderr, check=True)
