"""What each format and setting costs through a topic, as a ratio to the plain job in the same run."""

from dataclasses import replace
from functools import partial

from .exact import Question
from .formats import as_combined, as_json, as_protobuf, framed
from .width import JSON_ID, PROTOBUF_ID, TOTALS, URLS, Case, compare, ranking
from .workload import Workload

CASES = {
    "plain": Case(),
    "protobuf": Case(
        workload=Workload(encoding=partial(framed, as_protobuf, PROTOBUF_ID)),
        source={"format": "protobuf"},
        uses_registry=True,
    ),
    "json-schema": Case(workload=Workload(encoding=partial(framed, as_json, JSON_ID)), uses_registry=True),
    "combined": Case(
        workload=Workload(encoding=as_combined), source={"format": "text", "pattern": "combined", "time": "time"}
    ),
    "half-garbage": Case(workload=Workload(garbage_share=0.5)),
    "ip-prefix": ranking(TOTALS, item={"field": "client", "ip_prefix": [24, 64]}),
    "lower": ranking(TOTALS, item={"field": "url", "lower": True}),
    "extract": ranking(TOTALS, item={"field": "url", "extract": "^/([^/]+)"}),
    "composite": ranking(TOTALS, item=["method", "url"]),
    "array": ranking(replace(TOTALS, weights=lambda events: events.tag_counts()), item="tags[]"),
    "product": ranking(Question(weights=lambda events: events.price * events.quantity), weight=["price", "quantity"]),
    "where": ranking(Question(weights=lambda events: events.status < 500), where={"status": {"lt": 500}}),
    "iso-time": Case(source={"time": "time"}),
    "alert": ranking(URLS, alert={"share": 0.05, "at_least": 1_000}),
}

if __name__ == "__main__":
    compare(__doc__, CASES, events=4_000_000)
