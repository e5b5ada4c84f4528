"""Runs an extractor on events that are written as dicts."""

import numpy as np

from topstream.agents.events.columns import Events
from topstream.agents.events.extractor import Extractor
from topstream.agents.events.fields import fields_of
from topstream.config.loading import parse_job
from topstream.sketches.items import decode


def extractor_of(time=None, **rankings):
    jobs = {name: parse_job({"time": time}, ranking) for name, ranking in rankings.items()}
    return Extractor(next(iter(jobs.values()))[0], {name: ranking for name, (_, ranking) in jobs.items()})


def extract(extractor, events, now_ms=None, timestamps_ms=None):
    timestamps_ms = None if timestamps_ms is None else np.array(timestamps_ms, np.int64)
    fields = fields_of(events, extractor.paths)
    return extractor.extract(Events(fields, np.arange(len(events)), {}, timestamps_ms), now_ms)


def values(column):
    return [decode(item) for item in column.to_list()]


def rejects(extraction):
    return {reject.reason: reject.records.tolist() for reject in extraction.rejects}
