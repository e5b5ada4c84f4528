"""An ordinary Faust agent, on Faust's own Kafka I/O: one sketch update per event."""
# pyright: reportMissingImports=false

import asyncio
import sys
from typing import Any

import faust
import uvloop
from minute_sketches import MinuteSketches

broker, topic, run_id, partitions = sys.argv[1:]
sketches = MinuteSketches(int(partitions))

loop = uvloop.new_event_loop()
asyncio.set_event_loop(loop)
app = faust.App(
    run_id,
    broker=f"kafka://{broker}",
    processing_guarantee="exactly_once",
    broker_commit_interval=1,
    broker_max_poll_records=10_000,
    stream_buffer_maxsize=20_000,
    topic_disable_leader=True,
    web_enabled=False,
)
results = app.topic(f"{run_id}.results")


@app.agent(app.topic(topic))
async def count(stream: Any) -> None:
    async for event in stream.events():
        for row in sketches.add(event.message.partition, event.value["ts"], event.value["url"]):
            await results.send(value=row)


faust.Worker(app, loop=loop, loglevel="warning").execute_from_commandline()
