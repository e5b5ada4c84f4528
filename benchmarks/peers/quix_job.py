"""A plain Quix Streams job: one sketch update per event."""
# pyright: reportMissingImports=false

import sys
from typing import Any

from minute_sketches import MinuteSketches
from quixstreams import Application, message_context

broker, topic, run_id, partitions = sys.argv[1:]
sketches = MinuteSketches(int(partitions))


def count(event: dict[str, Any]) -> list[dict[str, Any]]:
    return sketches.add(message_context().partition, event["ts"], event["url"])


app = Application(
    broker,
    consumer_group=run_id,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=1,
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    loglevel="WARNING",
)
app.dataframe(app.topic(topic)).apply(count, expand=True).to_topic(app.topic(f"{run_id}.results"))
app.run()
