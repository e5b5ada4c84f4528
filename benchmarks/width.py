"""topstream on other workloads, each as a ratio to the plain job in the same run."""

from dataclasses import dataclass, field, replace
from functools import partial

from tests.support.registry import Registry

from .exact import Answer, Question
from .formats import as_avro, avro_schema, framed, protobuf_schema
from .kafka import Kafka, kafka_at
from .measure import Measurement
from .report import Results, common_options
from .worker import Settings, run_topstream
from .workload import Workload, filled_topic

HOUR_MS = 3_600_000
YEAR_MS = 365 * 24 * HOUR_MS
URLS, TOTALS = Question(), Question(of_urls=False)
AVRO_ID, PROTOBUF_ID, JSON_ID = 1, 2, 3  # in the order in which `compare` registers them


@dataclass(frozen=True)
class Case:
    rankings: list[tuple[Settings, Question]] = field(default_factory=lambda: [({}, URLS)])
    workload: Workload = field(default_factory=Workload)
    source: Settings = field(default_factory=dict)
    uses_registry: bool = False


def ranking(question: Question, **settings: object) -> Case:
    return Case([(settings, question)])


CASES = {
    "plain": Case(),
    "small-batches": Case(workload=Workload(batch_records=10)),
    "1kb-events": Case(workload=Workload(event_bytes=1_000)),
    "five-rankings": Case(
        [
            ({}, URLS),
            ({"item": "client"}, TOTALS),
            ({"item": "tenant"}, TOTALS),
            ({"weight": "bytes"}, Question(weights=lambda events: events.size_bytes)),
            ({"item": "client", "weight": "bytes"}, replace(TOTALS, weights=lambda events: events.size_bytes)),
        ]
    ),
    "10000-groups": Case([({"group_by": "tenant"}, Question(by_tenant=True))], Workload(tenants=10_000)),
    "hopping": ranking(Question(size_ms=300_000), window={"size": "5m", "step": "1m"}),
    "all-distinct": Case(workload=Workload(urls=None)),
    "year-of-hours": Case([({"window": "1h"}, Question(HOUR_MS, HOUR_MS))], Workload(span_ms=YEAR_MS)),
    "year-of-minutes": Case(workload=Workload(span_ms=YEAR_MS)),
    "avro": Case(
        workload=Workload(encoding=partial(framed, as_avro, AVRO_ID)), source={"format": "avro"}, uses_registry=True
    ),
}


def run_case(kafka: Kafka, case: Case, workload: Workload, registry_url: str) -> Measurement:
    """Python has no compiler to warm, so only the start-up, until the first commit, is left out."""
    rankings = [(settings, Answer(workload, question)) for settings, question in case.rankings]
    settings = {"registry": {"url": registry_url}} if case.uses_registry else {}
    return run_topstream(kafka, workload, rankings, 0, case.source, settings)


def compare(description: str | None, cases: dict[str, Case], events: int) -> None:
    options = common_options(description, cases, events, runs=1).parse_args()
    workloads = {name: replace(cases[name].workload, events=options.events) for name in ("plain", *options.only)}

    results = Results(options.out)
    with kafka_at(options.broker) as kafka, Registry() as registry:
        registry.register(avro_schema(Workload().closer()), "AVRO")
        registry.register(protobuf_schema(Workload().closer()), "PROTOBUF")
        registry.register({"type": "object"}, "JSON")
        for workload in workloads.values():
            filled_topic(kafka, workload)
        # Every ratio rests on the plain job, so it runs before, between and after the others.
        others = [name for name in workloads if name != "plain"]
        order = ["plain", *others[: len(others) // 2], "plain", *others[len(others) // 2 :], "plain"]
        for name in order * options.runs:
            results.add(name, partial(run_case, kafka, cases[name], workloads[name], registry.url))

    def cells(name: str) -> list[str]:
        if "plain" not in results.runs:
            return [name, ""]
        return [name, f"{results.speed(name) * len(cases[name].rankings) / results.speed('plain'):.2f}"]

    results.print_table(["Case", "Ratio to plain, per ranking"], cells)


if __name__ == "__main__":
    compare(__doc__, CASES, events=20_000_000)
