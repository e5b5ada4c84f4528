"""Runs a job over bytes, cut into chunks of any size."""

import io
from unittest.mock import patch

from tests.support.oracle import identity
from topstream.agents.offline.files import streams
from topstream.agents.offline.files.formats import file_blocks
from topstream.agents.offline.files.options import FileOptions
from topstream.agents.offline.job import OfflineJob
from topstream.agents.wire.snapshots import read_snapshot
from topstream.config.loading import parse_job


def finished(content, name="file", chunk_bytes=streams.CHUNK_BYTES, source=None, options=None, **ranking):
    job = OfflineJob(*parse_job(source or {}, {"k": 1000, **ranking}))
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    with patch.object(streams, "CHUNK_BYTES", chunk_bytes):
        list(job.read(name, file_blocks(name, file, job.source, job.ranking, FileOptions(**options or {}))))
    return job


def counts_of(job):
    return {identity(entry.item): entry.count for each in job.snapshots(0) for entry in read_snapshot(each.json).items}


def counts(content, **settings):
    """For content of which nothing may be rejected."""
    job = finished(content, **settings)
    assert job.tally.rejected == 0, job.tally.summary()
    return counts_of(job)
