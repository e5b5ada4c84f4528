"""What version 1 of each format looks like. The files never change: every later release must open them, whole.

`topics.msgpack` holds the partials and panes of the ranking below after EVENTS, the first half of which was merged.
"""

from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from tests.simulation.kafka import Entry
from tests.simulation.schedule import assert_alerts_alternate
from tests.simulation.world import NAMES, START_MS, World, make_settings
from tests.sketches.exact import count
from topstream.agents.count.job import refuse_changed
from topstream.agents.panes.lookup import look_up_ledger
from topstream.agents.wire.blocks import Partition
from topstream.sketches import TopK

FOLDER = Path(__file__).parent / "version_1"

TYPED = [None, True, False, -7, 2**63, 10**30, 0.5, "", "é", ["a", [1, None]]]
ITEMS = [*TYPED, *(f"/a/rather/long/path/{number * number % 97}" for number in range(500))]
WEIGHTS = [*range(1000, 1000 + len(TYPED)), *[1.5] * 500]

SETTINGS = make_settings({"top": {"group_by": "group", "capacity": 4, "k": 2, "alert": {"at_least": 100}}})
EVENTS = [(number * number % 211 * (number % 3 == 0), "abcd"[number % 4]) for number in range(2000)]


def test_a_stored_sketch():
    stored = (FOLDER / "sketch.bin").read_bytes()
    sketch = TopK.from_bytes(stored)
    assert repr([(entry.item, entry.count) for entry in sketch.top(10)]) == repr(
        [*zip(TYPED, WEIGHTS, strict=False)][::-1]
    )
    for item, truth in count(ITEMS[len(TYPED) :], WEIGHTS[len(TYPED) :]).items():
        assert sketch.bounds(item)[0] <= truth <= sketch.bounds(item)[1]
    assert sketch.total == sum(WEIGHTS)
    assert sketch.to_bytes() == stored


def test_stored_partials_and_panes():
    world, exact = World(SETTINGS), defaultdict(Counter)
    for topic, number, records in msgspec.msgpack.decode((FOLDER / "topics.msgpack").read_bytes()):
        world.kafka.logs[Partition(topic, number)] = [record and Entry(*record) for record in records]
    refuse_changed(SETTINGS, look_up_ledger(world.kafka, NAMES))
    world.now_ms += 20_000
    world.restart().kafka.groups[NAMES.count_group("events")].offsets = {Partition("events", n): 0 for n in (0, 1)}
    for group in "abcd":
        world.produce({"item": 0, "group": group}, START_MS)
    for item, group in [*EVENTS, *((0, group) for group in "abcd")]:
        exact["top", (group,), START_MS][item] += 1
    snapshots = world.run(140, tick_ms=2000).snapshots()
    assert not snapshots.unsettled(exact)
    snapshots.assert_true_to(exact)
    assert len(world.alerts()) == 8
    assert_alerts_alternate(world.alerts())
