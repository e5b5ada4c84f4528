"""Installs a peer on first use, in the user's cache folder, and runs it.

Each peer takes BROKER TOPIC ID PARTITIONS, consumes as the group ID, and writes a `_Row` for each of a closed minute's
top 100 to the topic ID.results.
"""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from ..exact import Answer, Listed, Top
from ..kafka import KEEP_FOREVER, Kafka
from ..measure import Job, Measurement, measure, scratch
from ..workload import Workload, filled_topic

HERE = Path(__file__).resolve().parent


class _Row(Listed, kw_only=True):
    start_ms: int
    total: float | None = None


def python_peer(name: str) -> list[str]:
    requirements = HERE / f"{name}.lock"
    folder = _cache_folder(name, [requirements])
    if not (folder / "installed").exists():
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "--requirement", requirements)
        (folder / "installed").touch()
    return [str(folder / "bin/python"), str(HERE / f"{name}_job.py")]


def java_peer(name: str, options: str) -> list[str]:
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
    return ["java", *shlex.split(options), *always, "-cp", f"{target}/classes:{target}/dependency/*", "Job"]


def run_peer(kafka: Kafka, command: list[str], workload: Workload, answer: Answer, warm_up_share: float) -> Measurement:
    topic = filled_topic(kafka, workload)
    rows: list[_Row] = []

    def take_row(value: bytes) -> bool:
        row = msgspec.json.decode(value, type=_Row)
        if row.start_ms < workload.end_ms:
            rows.append(row)
        return len(rows) == answer.lengths.sum()

    with scratch(kafka) as (run_id, folder):
        command = [*command, kafka.address, topic, run_id, str(workload.partitions)]
        job = Job(command, folder, topic, run_id, kafka.create_topic(f"{run_id}.results", 1, KEEP_FOREVER), take_row)
        measurement = measure(kafka, job, warm_up_share)

    tops: dict[int, Top] = {}
    for row in rows:
        tops.setdefault(row.start_ms, Top(row.start_ms, 0, row.total, [])).items.append(row)
    return replace(measurement, recall=answer.check(list(tops.values())))


def _cache_folder(name: str, sources: list[Path]) -> Path:
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "topstream" / f"peer-{name}-{digest}"


def _run(*command: str | Path) -> None:
    print("installing:", *command, file=sys.stderr)
    subprocess.run(command, stdout=sys.stderr, check=True)
