"""Count takes a partition that has no offset yet, and first has to read a long backlog of merge's."""

from tests.simulation.kafka import Reader, Session
from tests.simulation.test_time import incomplete, windows
from tests.simulation.world import NAMES, World, make_settings
from topstream.agents.wire.blocks import Partition

MAX_POLL_INTERVAL_MS = 300_000
BACKLOG = 40  # messages, each with its transaction's marker
READ_MS = 10_000  # of one message


def behind(source=None, meanwhile=lambda world: None):
    """Count alone. As on a real broker, it is thrown out of its group when it doesn't poll for too long."""

    class Timed(Session):
        def poll(self):
            world.polled_ms = world.now_ms
            return super().poll()

    class Slow(Reader):
        def assign(self, offsets):
            world.look_ups += 1
            super().assign(offsets)

        def read(self, timeout_s):
            world.now_ms += READ_MS
            if world.now_ms > world.polled_ms + MAX_POLL_INTERVAL_MS:
                count.session.group.expel(count.session)
            meanwhile(world)
            return super().read(timeout_s)

    world = World(make_settings({"top": {}}, source), choose_size=lambda: 2)
    for _ in range(BACKLOG):
        world.reset("another")
    world.session_class, world.look_ups = Timed, 0
    count = world.start("count")
    world.kafka.reader = lambda: Slow(world.kafka)
    return world


def offsets(world):
    return world.kafka.groups[NAMES.count_group("events")].offsets


def with_merge(world):
    world.kafka.reader, world.kafka.choose_size = lambda: Reader(world.kafka), lambda: 1000
    world.start("merge")
    return world.run(150)


def test_it_keeps_its_place_in_the_group():
    assert BACKLOG * READ_MS > MAX_POLL_INTERVAL_MS
    world = behind()
    world.produce("a", world.now_ms)
    world.run(3)
    assert (world.look_ups, offsets(world)) == (1, {Partition("events", 0): 1, Partition("events", 1): 0})


def test_it_leaves_a_partition_that_has_gone_to_another_meanwhile():
    def join(world):
        if not others:
            others.append(Session(world.kafka, NAMES.count_group("events"), ["events"]))

    others = []
    world = behind(meanwhile=join)
    for partition in (0, 1):
        world.produce("a", world.now_ms, partition)
    assert offsets(world.run(3)) == {Partition("events", 0): 1}


def test_starting_at_latest_skips_only_what_its_windows_own_up_to():
    world = behind({"start": "latest"}, lambda world: world.produce("meanwhile", world.now_ms))
    world.produce("old", world.now_ms)
    world.run(1)
    with_merge(world)
    assert sum(total for _, total in windows(world).values()) == BACKLOG
    assert incomplete(world, "top") == [0]
