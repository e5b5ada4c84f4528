import json
from contextlib import closing

from tests.simulation.kafka import Entry, Kafka
from topstream.agents.failures import AbortedError, UnavailableError
from topstream.agents.wire.blocks import Partition
from topstream.agents.wire.names import Names
from topstream.app.render.live import LiveTables
from topstream.app.render.subscription import follow_snapshots

KEY, TOPIC = b'["top",{},null,1]', Partition("shop.snapshots", 0)


def snapshot(item="a", count=5, lower=5, **fields):
    entry = {"item": item, "count": count, "error": 0, "lower": lower, "guaranteed": True}
    usual = {"version": 1, "ranking": "top", "group": {}, "start": None, "end": None, "status": "open", "revision": 1}
    usual |= {"published_at": "2027-01-02T10:00:00Z", "part": 1, "parts": 1, "total": 5, "unlisted_max": 0}
    return json.dumps(usual | {"items": [entry]} | fields).encode()


class OneTopic(Kafka):
    def describe(self, topics):
        return {TOPIC.topic: 1}


def test_it_waits_for_the_topic_and_then_for_its_leader():
    class Starting(Kafka):
        def describe(self, topics):
            if isinstance(answer := next(answers), Exception):
                raise answer
            return answer

    answers = iter([{}, UnavailableError("not leader for partition"), {"shop.snapshots": 1}])
    kafka = Starting({})
    kafka.logs[Partition("shop.snapshots", 0)] += [
        Entry(b'["top-2",{},null,1]', snapshot("other")),
        Entry(b'["top",{},null,1]', snapshot()),
    ]
    with closing(follow_snapshots(kafka, Names("shop"), "top", None)) as batches:
        assert [next(batches) for _ in range(3)] == [[], [], [snapshot()]]


def test_records_that_are_no_snapshots_are_skipped(caplog):
    foreign = [b"oops", b"{}", b"\xff", snapshot(start="noon"), snapshot(start="2027-01-02"), snapshot() + b"\n"]
    foreign += [snapshot("?").replace(b'"?"', text) for text in (b'"\xff"', b"[" * 10**5 + b"]" * 10**5)]
    kafka = OneTopic({})
    kafka.logs[TOPIC] += [Entry(None, b"x"), *(Entry(KEY, value) for value in [*foreign, snapshot()])]
    with closing(follow_snapshots(kafka, Names("shop"), None, None)) as batches:
        assert [value for _ in range(12) for value in next(batches)] == [snapshot()]
    assert caplog.text.count("no snapshot") == len(foreign)


def test_it_starts_over_when_the_topic_is_created_anew():
    class Recreating(OneTopic):
        def reader(self):
            readers.append(super().reader())
            return readers[-1]

    def abort(_):
        raise AbortedError("the topic was created anew")

    readers, kafka = [], Recreating({})
    kafka.logs[TOPIC] += [Entry(KEY, snapshot("old"))] * 3
    with closing(follow_snapshots(kafka, Names("shop"), None, 0)) as batches:
        assert next(batches) == []
        kafka.logs[TOPIC], readers[0].read = [Entry(KEY, snapshot("new"))], abort
        assert next(batches) == [snapshot("new")]


def shown(capsys, *values):
    with LiveTables("heading") as tables:
        tables.show(values)
    return capsys.readouterr().out


def test_live_tables_order_windows_under_a_second_by_time(capsys):
    whole, half = snapshot("earlier", start="2027-01-02T10:00:00Z"), snapshot("later", start="2027-01-02T10:00:00.500Z")
    for values in ([whole, half], [half, whole]):
        output = shown(capsys, *values)
        assert "later" in output and "earlier" not in output


def test_impossible_figures_cost_only_their_own_table(capsys):
    impossible = [snapshot(lower=1e18, ranking="a"), snapshot(count=10**400, ranking="b")]
    output = shown(capsys, *impossible, snapshot("fine"))
    assert "fine" in output and output.count("can't be shown") == 2
