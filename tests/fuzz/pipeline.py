"""Raw records through count, merge, alerts, /metrics, serve, and the tables of `tail`, `query` and `top`.

Whatever count accepts, all that follows must handle. The oracle is Python's own JSON parser and an exact count.
"""

import asyncio
import io
import json
import math
import re
import threading
from collections import Counter, defaultdict
from contextlib import closing, redirect_stdout
from functools import cache
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.test_utils import make_mocked_request
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from tests.agents.decode.oracles import MAPPING, expected_json
from tests.fuzz.mutation import mutated
from tests.simulation.disk import Disk
from tests.simulation.world import NAMES, START_MS, World, make_settings
from topstream.agents.decode.reject_reasons import MAX_NESTING
from topstream.agents.offline.files.formats import file_blocks
from topstream.agents.offline.files.options import FileOptions
from topstream.agents.offline.job import OfflineJob
from topstream.agents.serve.agent import ServeAgent
from topstream.agents.serve.replica import Replica
from topstream.agents.wire.snapshots import read_snapshot
from topstream.app.http.api import add_api
from topstream.app.render.live import LiveTables
from topstream.app.render.query_tables import answer_table
from topstream.app.render.tables import SnapshotTable
from topstream.config.settings import Topics

_SHARED = {"window": "10s", "grace": "0s", "k": 100, "alert": {"at_least": 1}, "max_item_size": "32KiB"}
_SHARED |= {"metrics": {"item_labels": True, "ranks": 100, "groups": 20}}
RANKINGS = {
    "plain": {"item": "a"},
    "composite": {"item": ["a", "g"]},
    "grouped": {"item": "a", "group_by": "g", "weight": "w"},
    "two-groups": {"item": "w", "group_by": ["g", "a"]},
    "elements": {"item": ["a[]", "g"]},
    "derived": {"item": {"field": "a", "extract": "^(.?.?)", "lower": True}, "group_by": "g", "capacity": 2, "k": 2},
}
# The oracle counts these. Of the others it checks only that all parts of the pipeline agree.
_EXACT = {"plain": (["a"], []), "composite": (["a", "g"], []), "grouped": (["a"], ["g"])}
_ORDINARY = b'{"a": "ordinary", "g": "ordinary", "w": 1}'
_SURELY_SMALL_BYTES = 3000  # no item of such a record is larger than max_item_size
_LOOK_UPS = 4

SCALARS = [b"null", b"true", b"false", b"[]", b"{}", b'{"x": 1}', b"NaN", b"Infinity", b"-Infinity"]
SCALARS += [b"0", b"-0", b"-0.0", b"1", b"1.0", b"0.1", b"5e-324", b"1e-290", b"1e19", b"1e308", b"-1e308", b"1e999"]
SCALARS += [b"%d" % (sign * 2**power + step) for sign in (1, -1) for power in (53, 63, 64) for step in (-1, 0, 1)]
INTEGERS = [b"9" * 4299, b"9" * 4300, b"9" * 4301, *(b"-" + b"9" * digits for digits in (4299, 4300, 4301))]
TEXTS = [b"", b" ", b"1", b"null", b"NaN", b"Infinity", b"1e999", b"-0.0", b"[]", b"[1]", b"$overflow", b"[bold]"]
TEXTS += [rb"{\"$overflow\":true}", rb"\"", rb"\\", rb"\n", rb"\u0000", rb"\u001b[2J", rb"\u202e", rb"\u2028", b"\x7f"]
TEXTS += [
    rb"\ud800",
    rb"\udca0",
    rb"\ud83d\ude00",
    rb"\"\\ud800\"",
    b"\xff",
    b"\xed\xa0\x80",
    b"\xc3",
    b"\xf7",
    b"\xfe",
]
TEXTS += [text.encode() for text in ("É", "İ", "❤️", "\u0301", "漢" * 90, "\ufeff1", "\U0010ffff")]
TEXTS += [b"M" * size + last for size in (198, 199, 300) for last in (b"1", b"2")]
TEXTS += [*INTEGERS, b"[" * 2000, b"[" * 17 + b"]" * 17, rb"\u0001" * 32_000]
VALUES = [*SCALARS, *INTEGERS, *(b'"%b"' % text for text in TEXTS)]
DEPTHS = [0, 0, 0, 0, 1, 2, 15, 16, 16, 17, 255, 300]
WEIGHTS = [b"1", b"1", b"0", b"2.5", b'"3"', b"%d" % 2**53, b"%d" % 2**53, b"5e-324", b'"-0.0"', b"1e-9"]


def nested(value, depth):
    return b"[" * depth + value + b"]" * depth


def record_of(a, g, w):
    return b'{"a": %b, "g": %b, "w": %b}' % (a, g, w)


def pipeline_cases(generator):
    def value():
        several = b",".join(generator.choices(VALUES, k=generator.choice([2, 5])))
        single = generator.choice(VALUES)
        return nested(b"[%b]" % several if generator.random() < 0.1 else single, generator.choice(DEPTHS))

    while True:
        few = [value() for _ in range(6)] + [b'"x"']
        weights = [*WEIGHTS, value()]
        seeds = [record_of(*generator.choices(few, k=2), generator.choice(weights)) for _ in range(12)]
        records = seeds + [mutated(generator, seeds) for _ in range(4)]
        try:
            check_pipeline(records)
        except Exception as error:
            error.add_note(f"input: {records!r}")
            raise
        yield len(set(records))


def check_pipeline(records):
    """Every record is counted or rejected, and every part of the pipeline shows what was counted."""
    records = [_ORDINARY, *records]
    world = World(pipeline_settings(), partitions=1)
    for record in records:
        world.produce(record, START_MS)
    world.restart().run(3)
    _check_metrics(world)
    world.run(40, tick_ms=2000)
    counted = counts_in(world.snapshots().latest.values())
    rejects = _rejected_offsets(world)
    _check_counts(records, rejects, counted)
    _check_alerts(world, counted)
    check_readers(world, counted)
    _check_top([record for offset, record in enumerate(records) if offset not in rejects[None]], counted)
    world.stop()


@cache
def pipeline_settings():
    settings = make_settings({name: _SHARED | ranking for name, ranking in RANKINGS.items()}, {"idle": "2s"})
    return settings.model_copy(update={"topics": Topics(partitions=2)})


def counts_in(snapshots):
    """By ranking and group, each item's count. Groups and items are JSON, which keeps 1 and true apart."""
    counts = defaultdict(dict)
    for snapshot in snapshots:
        for entry in snapshot["items"]:
            listed = counts[snapshot["ranking"], json.dumps(snapshot["group"])]
            assert json.dumps(entry["item"]) not in listed, "an item is listed twice"
            listed[json.dumps(entry["item"])] = entry["count"]
    return dict(counts)


def check_readers(world, counted):
    """`tail`, the API and `query` can show all that was counted in the first window."""
    with redirect_stdout(io.StringIO()) as screen, LiveTables("tail") as tables:
        values = [entry.value for entry in world.kafka.committed(NAMES.snapshots) if entry.value]
        tables.show(values)
    assert "tail" in screen.getvalue() and "can't be shown" not in screen.getvalue()
    for value in values[:_LOOK_UPS]:
        _print(SnapshotTable(read_snapshot(value)))
    with closing(Api(world)) as api:
        for name, ranking in world.settings.rankings.items():
            groups = [group for each, group in counted if each == name]
            if ranking.group_by:
                listed = api.ask(name, "groups")["groups"]
                assert set(groups) <= {json.dumps(each["group"]) for each in listed}
            for group in sorted(groups, key=len)[-_LOOK_UPS:]:
                _check_answers(api, name, json.loads(group), counted[name, group])


def _check_answers(api, name, group, counts):
    where = {f"group.{field}": json.dumps(value) for field, value in group.items()}
    assert counts_in([api.ask(name, "top", **where)]) == {(name, json.dumps(group)): counts}
    rising = {json.dumps(mover["item"]): mover["upper"] for mover in api.ask(name, "movers", **where)["rising"]}
    assert name == "derived" or rising == {item: count for item, count in counts.items() if count}
    for item in sorted(counts, key=lambda item: (item.count("["), len(item)))[-_LOOK_UPS:]:
        found = api.ask(name, "item", item=item, **where)
        assert found["upper"] >= counts[item]
        as_text = json.dumps(item)  # which is meant if only it has any weight
        meant = as_text if counts.get(as_text) and not counts[item] else item
        assert name == "derived" or (json.dumps(found["item"]), found["upper"]) == (meant, counts[meant])
        api.ask(name, "item", item=f"[{item}]", **dict.fromkeys(where, f"[{item}]"))  # which may be no item


class Api:
    """A serve agent that has caught up, and the API's handlers with no socket."""

    def __init__(self, world, disk=None):
        replica, disk = Replica(world.settings, world.metrics, threading.Lock()), disk or Disk()
        self._agent = ServeAgent(world.settings, world.kafka, disk, replica, lambda: world.now_ms, world.metrics)
        self.catch_up()
        self._application, self._loop = web.Application(), asyncio.new_event_loop()
        add_api(self._application, replica, lambda: world.now_ms, world.metrics)
        self._request = make_mocked_request("GET", "/", app=self._application)

    def catch_up(self):
        for _ in range(10):
            for stamped in self._agent.read():
                self._agent.fold(stamped)

    def ask(self, ranking, endpoint, span_ms=(START_MS, START_MS + 10_000), **parameters):
        query = urlencode(parameters | ({"from": span_ms[0], "to": span_ms[1]} if span_ms else {}))
        request = self._request.clone(rel_url=f"/api/v1/rankings/{ranking}/{endpoint}?{query}")
        request._match_info = match = self._loop.run_until_complete(self._application.router.resolve(request))
        reply = self._loop.run_until_complete(match.handler(request))
        assert reply.status == 200, reply.body
        if endpoint != "groups":
            _print(answer_table(endpoint, reply.body))
        return json.loads(reply.body, parse_constant=_no_json)

    def close(self):
        self._agent.close()
        self._loop.close()


def _no_json(text):
    raise AssertionError(f"{text} is no JSON")


def _print(table):
    """Nothing that an item holds may act on the terminal."""
    console = Console(file=io.StringIO(), width=100_000, color_system=None)
    console.print(table)
    assert console.file.getvalue().replace("\n", "").isprintable()


def _check_metrics(world):
    """Each open snapshot is a series of its own, up to `metrics.groups`."""
    families = text_string_to_metric_families(generate_latest(world.metrics.registry).decode())
    samples = [each for family in families for each in family.samples if each.name.startswith("topstream_top_")]
    assert len({(each.name, *sorted(each.labels.items())) for each in samples}) == len(samples)
    assert all(len(label) <= 200 and label.isprintable() for each in samples for label in each.labels.values())
    series = Counter(each.labels["ranking"] for each in samples if each.name == "topstream_top_weight")
    groups = Counter(snapshot["ranking"] for snapshot in world.snapshots().latest.values())
    assert series == {name: min(count, _SHARED["metrics"]["groups"]) for name, count in groups.items()}


def _rejected_offsets(world):
    """By ranking. Those under None gave no event at all."""
    rejects = defaultdict(set)
    for entry in world.kafka.committed(NAMES.rejects):
        headers = dict(entry.headers)
        rejects[headers.get("ranking")].add(int(headers["offset"]))
    return rejects


def _check_counts(records, rejects, counted):
    for name, (item_paths, group_paths) in _EXACT.items():
        exact = defaultdict(Counter)
        for offset, record in enumerate(records):
            fields = expected_json(record, ["a", "g", "w"])
            is_item = isinstance(fields, dict) and all(fields[path] != MAPPING for path in item_paths + group_paths)
            weight = _weight(fields["w"]) if is_item and name == "grouped" else 1
            if offset in rejects[None] | rejects[name.encode()]:
                most_nesting = record.count(b"[") + record.count(b"{")
                is_near_a_limit = len(record) > _SURELY_SMALL_BYTES or most_nesting > MAX_NESTING
                assert not is_item or weight is None or is_near_a_limit, "an item was rejected"
                continue
            if fields is None or weight is None:
                break  # the oracle has no opinion on this record, so it has none on the counts
            assert is_item, "what is no item was counted"
            item = [fields[path] for path in item_paths] if item_paths[1:] else fields[item_paths[0]]
            exact[json.dumps({path: fields[path] for path in group_paths})][json.dumps(item)] += weight
        else:
            found = {group: counts for (each, group), counts in counted.items() if each == name}
            assert found.keys() <= exact.keys()
            for group, counts in exact.items():
                listed = found.get(group, {})
                assert listed.keys() <= counts.keys()
                for item, count in counts.items():
                    assert math.isclose(listed.get(item, 0), count, rel_tol=1e-9, abs_tol=1e-280), (name, group, item)


def _weight(value):
    """None for what is not plainly a weight."""
    if value is None:
        return 0
    number = float(value) if isinstance(value, str) and re.fullmatch(r"-?[0-9]\.?[0-9]*", value) else value
    return number if type(number) in (int, float) and 0 <= number <= 2**53 else None


def _check_alerts(world, counted):
    statuses = defaultdict(list)
    for alert in world.alerts():
        if alert["ranking"] != "derived":
            statuses[alert["ranking"], json.dumps(alert["group"]), json.dumps(alert["item"])].append(alert["status"])
    assert statuses == {
        (name, group, item): ["firing", "resolved"]
        for (name, group), counts in counted.items()
        for item, count in counts.items()
        if count >= 1 and name != "derived"
    }


def _check_top(records, counted):
    """A file of the same records gives the same counts, if each of them is one line that starts like an object."""
    lines = [record for record in records if re.fullmatch(rb'\{"[^\n\r\0]*\}', record)]
    settings = pipeline_settings()
    for name in ("composite", "grouped"):
        job = OfflineJob(settings.sources["events"], settings.rankings[name])
        file = io.BytesIO(b"\n".join(lines))
        list(job.read("file", file_blocks("file", file, job.source, job.ranking, FileOptions("jsonl"))))
        snapshots = [each.json for each in job.snapshots(0)]
        for snapshot in snapshots:
            _print(SnapshotTable(read_snapshot(snapshot)))
        found = counts_in(json.loads(snapshot) | {"ranking": name} for snapshot in snapshots)
        if lines == records:
            assert found == {place: counts for place, counts in counted.items() if place[0] == name}
