"""A deployment that the first release left stuck recovers on upgrade, with nothing lost. The file never changes.

That release (c9396ba) wrote `stuck_on_an_item.msgpack.xz`. It merged MERGED into panes, whose deep item its API could
not read. It counted STUCK into partials, on which its merge failed at every start. The file holds the topics at that
moment, and merge's pane store.
"""

import json
import lzma
from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from tests.fuzz.pipeline import check_readers, counts_in
from tests.simulation.disk import Disk
from tests.simulation.kafka import Entry
from tests.simulation.schedule import assert_alerts_alternate
from tests.simulation.world import NAMES, World, make_settings
from topstream.agents.wire.blocks import Partition
from topstream.config.settings import Topics

DEEP = json.loads("[" * 16 + "1" + "]" * 16)
SHARED = {"window": "10s", "grace": "0s", "alert": {"at_least": 3}}
RANKINGS = {"grouped": {"group_by": "g"} | SHARED, "composite": {"item": ["item", "g"], "k": 1} | SHARED}
MERGED = [("a", "x")] * 3 + [(DEEP, "x")]
STUCK = [("a", DEEP)] * 4 + [(DEEP, "x")] * 2 + [("b", "y")]


def stuck_world():
    stored = msgspec.msgpack.decode(
        lzma.decompress(Path(__file__).with_name("stuck_on_an_item.msgpack.xz").read_bytes())
    )
    settings = make_settings({name: each | {"k": 10} for name, each in RANKINGS.items()}, {"idle": "2s"})
    world, disk = World(settings.model_copy(update={"topics": Topics(partitions=1)}), 1, 1), Disk()
    for topic, records in stored["topics"].items():
        world.kafka.logs[Partition(topic, 0)] = [record and Entry(*record) for record in records]
    disk.put_file("0.0.sqlite", stored["store"])
    world.now_ms = stored["now_ms"]
    world.start("count")
    world.start("merge", disk=disk)
    world.kafka.groups[NAMES.count_group("events")].offsets = {Partition("events", 0): len(MERGED + STUCK)}
    return world


def test_all_that_was_counted_is_published_and_can_be_asked_for():
    exact = defaultdict(Counter)
    for item, group in MERGED + STUCK:
        exact["grouped", json.dumps({"g": group})][json.dumps(item)] += 1
        exact["composite", "{}"][json.dumps([item, group])] += 1
    world = stuck_world().run(40, tick_ms=2000)
    assert counts_in(world.snapshots().latest.values()) == exact
    assert len(world.alerts()) == 2 * sum(count >= 3 for counts in exact.values() for count in counts.values())
    assert_alerts_alternate(world.alerts())
    check_readers(world, exact)
