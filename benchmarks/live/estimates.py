"""What `topstream check` would have told a user to expect of a live case."""

from contextlib import closing
from pathlib import Path

from topstream.agents.count.job import CountJob
from topstream.agents.count.sample import take_sample
from topstream.agents.kafka.cluster import KafkaCluster
from topstream.agents.kafka.readers import open_event_reader
from topstream.agents.metrics.catalogue import Metrics
from topstream.agents.runtime.clock import now_ms
from topstream.agents.wire.blocks import Partition
from topstream.app.cli.sizing import WORKER_CORES, Rates, estimate, reading_rates
from topstream.config.loading import load_settings


def estimated_rates(settings_file: Path, topic: str, partitions: int) -> Rates:
    settings = load_settings(settings_file)
    cluster = KafkaCluster(settings)
    counting = CountJob(settings, "events", cluster, Metrics()).counting
    logs = cluster.log_ranges([Partition(topic, number) for number in range(partitions)], stable=True)
    with closing(open_event_reader(settings, keys=False, headers=())) as reader:
        sample = take_sample(counting, reader, logs, now_ms())
    rankings = [cost.rates for each in counting.definitions if (cost := estimate(sample, each, settings.flush_ms))]
    parts = [Rates(WORKER_CORES, 0, 0), reading_rates(sample, partitions, settings.flush_ms), *rankings]
    return Rates(*map(sum, zip(*parts, strict=True)))
