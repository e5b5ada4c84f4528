"""A worker of the first release was killed in mid-flush, and today's takes over from it. The file never changes.

That release (c9396ba) wrote `killed_in_a_flush.msgpack.xz`, on the simulated Kafka and with real files. It had run
RANKINGS for half a minute, and was in a backlog. The file holds its topics, the events among them, its groups' offsets,
and its `data_dir`: the SQLite files of merge and serve, with their WAL files. At that moment:

- Count and merge each have an open transaction. Merge's has written panes, snapshots and overflow.
- One of merge's WAL files ends in a write that was never committed.
- Partials wait that merge has not committed, and events that count has not.
- `tumbling` has closed windows, one alert that has resolved, and nine that are firing.
- `large` has a pane, and an unmerged partial, of two chunks each. Its snapshot has two parts.
- `overflowing` has full panes and an overflow group.
- Many open snapshots of `crowded` still wait for their turn (`stale_from`), and no later event touches their groups.
"""

import json
import lzma
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from tests.fuzz.pipeline import Api
from tests.simulation.kafka import Entry, Transaction
from tests.simulation.schedule import assert_alerts_alternate
from tests.simulation.world import NAMES, START_MS, World, make_settings
from tests.support.oracle import assert_true_to
from topstream.agents.count.job import refuse_changed
from topstream.agents.panes.folder import StoreFolder
from topstream.agents.panes.lookup import look_up_ledger
from topstream.agents.panes.rows import Kind
from topstream.agents.wire.blocks import Partition
from topstream.config.settings import Topics

PANE_MS, DAY_MS, AT_LEAST = 10_000, 86_400_000, 20
RANKINGS = {
    "tumbling": {"group_by": "site", "window": "10s", "alert": {"at_least": AT_LEAST}},
    "hopping": {"group_by": "site", "window": {"size": "30s", "step": "10s"}},
    "ever": {"window": "all"},
    "large": {"item": "text", "window": "all", "k": 30, "max_item_size": "32KiB"},
    "overflowing": {"group_by": "client", "window": "10s", "max_groups": 2},
    "crowded": {"group_by": "tenant", "window": "all"},
}


class Upgraded(World):
    """Today's count and merge, started on what the release left."""

    def __init__(self, data_dir):
        settings = make_settings({name: {"grace": "1s"} | each for name, each in RANKINGS.items()}, {"idle": "2s"})
        super().__init__(settings.model_copy(update={"topics": Topics(partitions=2)}))
        packed = lzma.decompress(Path(__file__).with_name("killed_in_a_flush.msgpack.xz").read_bytes())
        stored = msgspec.msgpack.decode(packed)
        self.now_ms, self.data_dir = stored["now_ms"], data_dir
        for name, content in stored["files"].items():
            (data_dir / name).parent.mkdir(exist_ok=True)
            (data_dir / name).write_bytes(content)
        self.kafka.open = [Transaction(), Transaction()]  # count's and merge's
        for topic, number, records in stored["logs"]:
            for record in records:
                self._append(Partition(topic, number), record)
        self.start("count")
        self.start("merge", disk=self.folder("merge"))
        for group, offsets in stored["offsets"].items():
            self.kafka.groups[group].offsets = {Partition(topic, number): offset for topic, number, offset in offsets}

    def folder(self, role):
        return StoreFolder(self.data_dir / role, self.kafka.topic_ids([NAMES.panes])[NAMES.panes], DAY_MS)

    def time_out_transactions(self):
        for transaction in list(self.kafka.open):
            self.kafka.end(transaction, "aborted")
        return self

    def _append(self, partition, record):
        """A record is a key, a value, a time, and which open transaction it is in, if any. None is a marker."""
        log = self.kafka.logs[partition]
        entry = record and Entry(*record[:3])
        if record and record[3] is not None:
            entry.transaction = self.kafka.open[record[3]]
            entry.transaction.partitions.setdefault(partition, len(log))
        log.append(entry)


@pytest.fixture
def world(tmp_path):
    """The dead worker's transactions stay open for the first seconds."""
    world = Upgraded(tmp_path)
    yield world.run(3).time_out_transactions()
    world.stop()


def exact_counts(world, *names):
    """Of every event on the source topic, by ranking, group and the window's start."""
    exact = defaultdict(Counter)
    for entry in world.kafka.committed("events"):
        event, pane_ms = json.loads(entry.value), entry.timestamp_ms // PANE_MS * PANE_MS
        for name in names:
            ranking = RANKINGS[name]
            group = (event[ranking["group_by"]],) if "group_by" in ranking else ()
            starts_ms = [pane_ms - back * PANE_MS for back in range(3 if name == "hopping" else 1)]
            for start_ms in [None] if ranking["window"] == "all" else starts_ms:
                exact[name, group, start_ms][event[ranking.get("item", "item")]] += 1
    return exact


def check_snapshots(world):
    snapshots, exact = world.snapshots(), exact_counts(world, *RANKINGS.keys() - {"overflowing"})
    assert not snapshots.unsettled(exact, status=None)
    snapshots.assert_true_to(exact)

    overflow = defaultdict(Counter)
    exact = exact_counts(world, "overflowing")
    turned_away = {place for place in exact if not snapshots.latest.get(place, {}).get("total")}
    for place, counts in exact.items():
        if place in turned_away:
            overflow[place[2]] += counts
        else:
            assert_true_to(snapshots.latest[place], counts)
    published = {place[2]: each for place, each in snapshots.latest.items() if "$overflow" in each["group"]}
    assert overflow and overflow.keys() <= published.keys()
    for start_ms, snapshot in published.items():
        assert_true_to(snapshot, overflow[start_ms])
    for place, snapshot in snapshots.latest.items():
        if snapshot.get("incomplete") or place in turned_away:  # a full pane can't tell which groups it turned away
            assert (place[0], snapshot["total"], snapshot["incomplete"]) == ("overflowing", 0, True)
            assert overflow[place[2]]


def check_api(world, api):
    def check(name, counts, span_ms, **group):
        answer = api.ask(name, "top", span_ms, **group)
        assert_true_to(answer, counts)
        assert not answer["incomplete"], (name, span_ms, group)

    for (name, group, start_ms), counts in exact_counts(world, "tumbling", "hopping", "ever", "large").items():
        length_ms = PANE_MS * (3 if name == "hopping" else 1)
        span_ms = start_ms and (max(START_MS, start_ms), start_ms + length_ms)
        check(name, counts, span_ms, **({"group.site": group[0]} if group else {}))
    (everything,) = exact_counts(world, "ever").values()
    check("overflowing", everything, (START_MS, world.now_ms))
    check("crowded", everything, None)


def send_more(world):
    """Events for stored panes and for new ones. Some are late, and push an item of a closed window over the line."""
    usual = {"item": "a", "site": "x", "client": 1, "tenant": 0, "text": "short"}
    for _ in range(AT_LEAST):
        world.produce(usual | {"item": "late"}, START_MS + 5000)
    for second in range(12):
        for number in range(7):
            world.produce(usual | {"site": "xy"[number % 2], "client": number}, world.now_ms, number % 2)
        for _ in range(AT_LEAST if second == 10 else 0):
            world.produce(usual | {"item": "flood"}, world.now_ms)
        world.run(1)


def test_all_that_it_left_unfinished_is_published_with_no_further_event(world):
    refuse_changed(world.settings, look_up_ledger(world.kafka, NAMES))
    check_snapshots(world.run(40, tick_ms=2000))


def test_later_events_add_up_with_what_it_stored(world):
    with closing(Api(world, world.folder("serve"))) as api:
        send_more(world)
        world.run(50, tick_ms=2000)
        api.catch_up()
        check_api(world, api)
        assert api.ask("tumbling", "top", (START_MS - PANE_MS, START_MS))["incomplete"]
    check_snapshots(world)
    assert not world.snapshots().unsettled(exact_counts(world, "tumbling", "hopping"), "closed")

    assert_alerts_alternate(world.alerts())
    assert {(alert["group"]["site"], alert["item"]) for alert in world.alerts()} == {
        (site, item)
        for (_, (site,), _), counts in exact_counts(world, "tumbling").items()
        for item, count in counts.items()
        if count >= AT_LEAST
    }


def test_its_panes_and_later_deltas_are_whole_after_compaction_and_on_an_empty_disk(world):
    send_more(world)
    for number in range(2):
        world.kafka.compact(Partition(NAMES.panes, number))
    kinds = {msgspec.msgpack.decode(entry.key)[0] for entry in world.kafka.committed(NAMES.panes) if entry.value}
    assert Kind.DELTA in kinds
    check_snapshots(world.restart().run(40, tick_ms=2000))
    with closing(Api(world)) as api:
        check_api(world, api)
