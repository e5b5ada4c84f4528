"""topstream beside its peers, on one broker: the top 100 URLs of each minute, checked against the exact count."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .chart import bar_chart
from .exact import Answer, Question
from .kafka import Kafka, kafka_at
from .measure import Measurement
from .outputs import Rows, Snapshots
from .peers.running import java_peer, python_peer, run_peer, sketch_peer
from .report import Results, common_options
from .worker import Settings, run_topstream
from .workload import Workload, filled_topic

WARM_UP_SHARE = 0.3
GROUPS = 1_000


class Contestant(NamedTuple):
    title: str
    how: Settings | Callable[[], list[str]]  # topstream's settings, or what installs a peer and gives its command
    most_events: int | None = None  # the slow ones get a shorter topic of the same kind
    form: type[Rows | Snapshots] = Rows  # of a peer's results
    grouped: bool = False


CONTESTANTS = {
    "topstream": Contestant("topstream", {}),
    "topstream-messages": Contestant("topstream, reader: messages", {"reader": "messages"}),
    "kafka-streams": Contestant("Kafka Streams, 512 MB heap", partial(sketch_peer, "Job"), form=Snapshots),
    "kafka-streams-lean": Contestant(
        "Kafka Streams, 384 MB heap",
        partial(java_peer, "kafka-streams", "-XX:+UseSerialGC -Xms384m -Xmx384m -Xmn296m"),
        form=Snapshots,
    ),
    "java-loop": Contestant("Java loop, no durable state", partial(sketch_peer, "Loop"), form=Snapshots),
    "clickhouse": Contestant("ClickHouse Kafka engine", partial(python_peer, "clickhouse"), 6_000_000),
    "flink": Contestant(
        "Flink SQL", partial(java_peer, "flink", "-XX:+UseSerialGC -Xms640m -Xmx640m -Xmn192m"), 6_000_000
    ),
    "quix": Contestant("Quix Streams + DataSketches", partial(python_peer, "quix"), 1_000_000),
    "faust": Contestant("Faust + DataSketches", partial(python_peer, "faust"), 150_000),
    "topstream-1000": Contestant("topstream, 1,000 groups", {}, grouped=True),
    "kafka-streams-1000": Contestant(
        "Kafka Streams, 1,000 groups", partial(sketch_peer, "Job", grouped=True), form=Snapshots, grouped=True
    ),
    "java-loop-1000": Contestant(
        "Java loop, 1,000 groups", partial(sketch_peer, "Loop", grouped=True), form=Snapshots, grouped=True
    ),
}


def prepared(kafka: Kafka, names: list[str], events: int) -> dict[str, Callable[[], Measurement]]:
    """Installs, fills and counts all that the runs need, so that none of it comes between them."""
    answers: dict[Workload, Answer] = {}
    runs: dict[str, Callable[[], Measurement]] = {}
    for name in names:
        _, how, most_events, form, grouped = CONTESTANTS[name]
        workload = Workload(min(events, most_events or events), tenants=GROUPS if grouped else Workload.tenants)
        if workload not in answers:
            filled_topic(kafka, workload)
            answers[workload] = Answer(workload, Question(by_tenant=grouped))
        if callable(how):
            runs[name] = partial(run_peer, kafka, how(), form, workload, answers[workload], WARM_UP_SHARE)
        else:
            rankings = [({"group_by": "tenant"} if grouped else {}, answers[workload])]
            runs[name] = partial(run_topstream, kafka, workload, rankings, WARM_UP_SHARE, settings=how)
    return runs


def main() -> None:
    parser = common_options(__doc__, CONTESTANTS, events=20_000_000, runs=3)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    options = parser.parse_args()

    results = Results(options.out)
    with kafka_at(options.broker) as kafka:
        runs = prepared(kafka, options.only, options.events)
        for _ in range(options.runs):
            for name, run in runs.items():
                results.add(name, run)

    speeds = {name: results.speed(name) for name in results.runs}
    if options.chart and speeds:
        bars = {CONTESTANTS[name].title: speed for name, speed in speeds.items() if not CONTESTANTS[name].grouped}
        options.chart.write_text(bar_chart("Events per CPU-second", bars, highlight="topstream"))

    def cells(name: str) -> list[str]:
        ours = speeds.get("topstream-1000" if CONTESTANTS[name].grouped else "topstream")
        return [CONTESTANTS[name].title, f"{ours / speeds[name]:.2f}×" if ours else ""]

    results.print_table(["Contestant", "topstream's ratio"], cells)


if __name__ == "__main__":
    main()
