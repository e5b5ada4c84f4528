"""Runs one topstream worker, with all its roles, on a workload, and checks its closed snapshots."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tests.support.brokers import free_port

from .exact import Answer, K
from .kafka import Kafka
from .measure import Job, Measurement, measure, scratch
from .outputs import Snapshots
from .workload import Workload, filled_topic

Settings = dict[str, Any]


def worker_command(
    kafka: Kafka, run_id: str, folder: Path, source: Settings, rankings: list[Settings], settings: Settings
) -> list[str]:
    """Writes the settings into the folder in which the command is to run. They go over those of the plain job."""
    plain = {
        "id": run_id,
        "kafka": {"bootstrap.servers": kafka.address},
        "http": {"listen": f"127.0.0.1:{free_port()}"},
        "sources": {"events": {"time": "ts"} | source},
        "rankings": {
            f"top-{number}": {"source": "events", "item": "url", "k": K, "window": "1m"} | ranking
            for number, ranking in enumerate(rankings)
        },
    }
    (folder / "settings.yaml").write_text(json.dumps(plain | settings))
    return [str(Path(sys.executable).with_name("topstream")), "run", "settings.yaml"]


def run_topstream(
    kafka: Kafka,
    workload: Workload,
    rankings: list[tuple[Settings, Answer]],
    warm_up_share: float,
    source: Settings | None = None,
    settings: Settings | None = None,
) -> Measurement:
    topic = filled_topic(kafka, workload)
    snapshots = Snapshots(workload, *(answer for _, answer in rankings))
    with scratch(kafka) as (run_id, folder):
        source = {"topics": [topic]} | (source or {})
        command = worker_command(kafka, run_id, folder, source, [ranking for ranking, _ in rankings], settings or {})
        job = Job(command, folder, topic, f"{run_id}.count.events", f"{run_id}.snapshots", snapshots.take)
        measurement = measure(kafka, job, warm_up_share)
    return replace(measurement, recall=snapshots.check())
