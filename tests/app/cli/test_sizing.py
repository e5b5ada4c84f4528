"""The estimates of `topstream check`, beside what the agents write in the simulation."""

import numpy as np
import pytest

from tests.simulation.world import NAMES, World, make_settings
from topstream.agents.count.job import CountJob
from topstream.agents.count.sample import take_sample
from topstream.agents.wire.blocks import Partition
from topstream.app.cli.sizing import estimate, reading_rates

EVENTS_PER_FLUSH, FLUSH_MS, SECONDS = 500, 500, 20


@pytest.mark.parametrize(("groups", "partitions"), [(1, 8), (50, 8), (1000, 8), (1, 100)])
def test_the_estimated_write_rate_is_within_a_factor_of_two(groups, partitions):
    world = World(make_settings({"top": {"window": "10s", "group_by": "tenant"}}), partitions, 8).restart()
    random = np.random.default_rng(1)
    for _ in range(SECONDS * 1000 // FLUSH_MS):
        for number, item in enumerate(random.zipf(1.1, EVENTS_PER_FLUSH) % 10**6):
            event = {"item": f"/products/{item}", "tenant": f"t{random.integers(groups)}"}
            world.produce(event, world.now_ms + number * FLUSH_MS // EVENTS_PER_FLUSH, number % partitions)
        world.run(FLUSH_MS / 1000, FLUSH_MS)
    entries = [
        entry for topic in (NAMES.partials, NAMES.panes, NAMES.snapshots) for entry in world.kafka.committed(topic)
    ]
    written_per_s = sum(len(entry.key or b"") + len(entry.value or b"") for entry in entries) / SECONDS

    counting = CountJob(world.settings, "events", world.kafka, world.metrics).counting
    logs = world.kafka.log_ranges([Partition("events", number) for number in range(partitions)])
    sample = take_sample(counting, world.kafka.reader(), logs, world.now_ms)
    cost = estimate(sample, counting.definitions[0], FLUSH_MS)
    estimated_per_s = reading_rates(sample, partitions, FLUSH_MS).kafka_bytes_per_s + cost.rates.kafka_bytes_per_s
    assert 0.5 < estimated_per_s / written_per_s < 2
    assert cost.groups == pytest.approx(groups, rel=0.1)
