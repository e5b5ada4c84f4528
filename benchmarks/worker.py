"""Runs one topstream worker, with all its roles, on a workload, and checks its closed snapshots."""

import json
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from tests.support.brokers import free_port

from .exact import Answer, K, Listed, Top
from .kafka import Kafka
from .measure import Job, Measurement, measure, scratch
from .workload import Workload, filled_topic

Settings = dict[str, Any]


class _Snapshot(msgspec.Struct, gc=False):
    ranking: str
    group: dict[str, str]
    start: datetime
    status: str
    total: float
    items: msgspec.Raw  # decoded after the run, to leave the cores to the worker


def run_topstream(
    kafka: Kafka,
    workload: Workload,
    rankings: list[tuple[Settings, Answer]],
    warm_up_share: float,
    source: Settings | None = None,
    settings: Settings | None = None,
) -> Measurement:
    """The given settings go over those of the plain job. The recall is the lowest of any ranking."""
    topic = filled_topic(kafka, workload)
    closed: dict[tuple[str, int, int], _Snapshot] = {}
    expected = sum(len(answer.cells) for _, answer in rankings)
    decoder = msgspec.json.Decoder(_Snapshot)

    def take_snapshot(value: bytes) -> bool:
        snapshot = decoder.decode(value)
        start_ms = int(snapshot.start.timestamp()) * 1_000
        if snapshot.status == "closed" and snapshot.total and start_ms < workload.end_ms:
            closed[snapshot.ranking, start_ms, int(snapshot.group.get("tenant", "t0")[1:])] = snapshot
        return len(closed) == expected

    with scratch(kafka) as (run_id, folder):
        plain = {
            "id": run_id,
            "kafka": {"bootstrap.servers": kafka.address},
            "http": {"listen": f"127.0.0.1:{free_port()}"},
            "sources": {"events": {"topics": [topic], "time": "ts"} | (source or {})},
            "rankings": {
                f"top-{number}": {"source": "events", "item": "url", "k": K, "window": "1m"} | ranking
                for number, (ranking, _) in enumerate(rankings)
            },
        }
        (folder / "settings.yaml").write_text(json.dumps(plain | (settings or {})))
        command = [str(Path(sys.executable).with_name("topstream")), "run", "settings.yaml"]
        job = Job(command, folder, topic, f"{run_id}.count.events", f"{run_id}.snapshots", take_snapshot)
        measurement = measure(kafka, job, warm_up_share)

    recalls = [
        answer.check(
            [
                Top(start_ms, tenant, snapshot.total, msgspec.json.decode(snapshot.items, type=list[Listed]))
                for (name, start_ms, tenant), snapshot in closed.items()
                if name == f"top-{number}"
            ]
        )
        for number, (_, answer) in enumerate(rankings)
    ]
    return replace(measurement, recall=min((recall for recall in recalls if recall is not None), default=None))
