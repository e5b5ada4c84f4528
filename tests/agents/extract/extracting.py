"""Runs an extractor on events that are written as dicts."""

import msgspec
import numpy as np

from topstream.agents.decode.events import Events
from topstream.agents.decode.paths import fields_of
from topstream.agents.extract.extractor import Extractor
from topstream.config.loading import parse_job
from topstream.sketches.items.codec import decode, packable
from topstream.sketches.items.msgpack import values_in


def packed(events):
    def ready(value):
        if isinstance(value, dict):
            return {key: ready(member) for key, member in value.items()}
        return list(map(ready, value)) if isinstance(value, list) else packable(value)

    return values_in(msgspec.msgpack.encode(ready(events)))


def extractor_of(time=None, **rankings):
    jobs = {name: parse_job({"time": time}, ranking) for name, ranking in rankings.items()}
    return Extractor(next(iter(jobs.values()))[0], {name: ranking for name, (_, ranking) in jobs.items()})


def extract(extractor, events, now_ms=None, timestamps_ms=None):
    timestamps_ms = None if timestamps_ms is None else np.array(timestamps_ms, np.int64)
    fields = fields_of(packed(events), extractor.paths)
    return extractor.extract(Events(fields, np.arange(len(events)), {}, timestamps_ms), now_ms)


def values(column):
    return [decode(item) for item in column.to_list()]


def rejects(extraction):
    return {reject.reason: reject.records.tolist() for reject in extraction.rejects}
