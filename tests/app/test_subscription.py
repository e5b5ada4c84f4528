from contextlib import closing

from tests.simulation.kafka import Entry, Kafka
from topstream.agents.blocks import Partition
from topstream.agents.failures import UnavailableError
from topstream.agents.records import Names
from topstream.app.subscription import follow_snapshots


def test_it_waits_for_the_topic_and_then_for_its_leader():
    class Starting(Kafka):
        def describe(self, topics):
            if isinstance(answer := next(answers), Exception):
                raise answer
            return answer

    answers = iter([{}, UnavailableError("not leader for partition"), {"shop.snapshots": 1}])
    kafka = Starting({})
    kafka.logs[Partition("shop.snapshots", 0)] += [
        Entry(b'["top-2",{},null,1]', b"{2}"),
        Entry(b'["top",{},null,1]', b"{1}"),
    ]
    with closing(follow_snapshots(kafka, Names("shop"), "top", None)) as batches:
        assert [next(batches) for _ in range(3)] == [[], [], [b"{1}"]]
