import numpy as np

from tests.agents.offline.jobs import counts_of
from topstream.agents.decode.json.decoder import JsonDecoder
from topstream.agents.offline.job import OfflineJob
from topstream.agents.offline.source import EventBlock
from topstream.config.loading import parse_job
from topstream.sketches.native.column import Column


def test_a_source_need_not_be_a_file():
    def block(first_offset, *records):
        return EventBlock(JsonDecoder(["a"]).decode(Column.of(records)), first_offset + np.arange(3), unit="offset")

    job = OfflineJob(*parse_job({}, {"item": "a"}))
    blocks = [block(997, b'{"a":1}', b'{"a":2}', b'{"a":1}'), block(1000, b'{"a":1}', b"oops", b'{"a":2}')]
    assert list(job.read("clicks", blocks)) == [3, 6]
    assert counts_of(job) == {1: 3, 2: 2}
    assert job.tally.summary().endswith("1 because the record is not a JSON object (at clicks offset 1,001)")
