import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topstream.agents.failures import FatalError
from topstream.agents.wire.chunks import Assembler, split


def assemble(log, start=0, stop=None):
    assembler = Assembler()
    wholes = [(offset, assembler.add(log[offset][0], offset, log[offset][1])) for offset in range(len(log))[start:stop]]
    return [(offset, whole[1]) for offset, whole in wholes if whole], assembler


@given(
    st.lists(st.lists(st.binary(min_size=1, max_size=20), max_size=4), max_size=3),
    st.integers(0, 99),
    st.integers(0, 60),
)
def test_interleaved_senders_lose_nothing_wherever_a_reader_stops(senders, seed, stop):
    queues = [[chunk for value in values for chunk in split(value, 4)] for values in senders]
    turns = [sender for sender, queue in enumerate(queues) for _ in queue]
    random.Random(seed).shuffle(turns)
    log = [(sender, queues[sender].pop(0)) for sender in turns]
    before, assembler = assemble(log, stop=stop)
    after, _ = assemble(log, start=assembler.resume_offset(min(stop, len(log))))
    values = [value for _, value in before] + [value for offset, value in after if offset >= stop]
    assert sorted(values) == sorted(value for each in senders for value in each)


def test_chunks_of_two_revisions_are_never_joined():
    old, new = split(b"aaaabbbb", 4, revision=1), split(b"ccccdddd", 4, revision=2)
    assert assemble([("key", old[0]), ("key", new[1])])[0] == []
    assert assemble([("key", old[0]), ("key", new[0]), ("key", new[1])])[0] == [(2, b"ccccdddd")]


def test_foreign_and_newer_records_are_told_apart():
    with pytest.raises(ValueError, match="did not write"):
        Assembler().add("key", 0, b'{"hello": "a record sent to the wrong topic"}')
    with pytest.raises(FatalError, match="newer topstream"):
        Assembler().add("key", 0, b"\x03" + split(b"a", 4)[0][1:])
