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
from topstream.app.cli.sizing import WORKER_CORES, estimate, reading_cores
from topstream.config.loading import load_settings

from .figures import Rates


def estimated_rates(settings_file: Path, topic: str, partitions: int) -> Rates:
    settings = load_settings(settings_file)
    cluster = KafkaCluster(settings)
    counting = CountJob(settings, "events", cluster, Metrics()).counting
    logs = cluster.log_ranges([Partition(topic, number) for number in range(partitions)], stable=True)
    with closing(open_event_reader(settings, keys=False, headers=())) as reader:
        sample = take_sample(counting, reader, logs, now_ms())
    costs = [cost for each in counting.definitions if (cost := estimate(sample, each, settings.flush_ms))]
    return Rates(
        cores=WORKER_CORES + reading_cores(sample) + sum(cost.cores for cost in costs),
        kafka_bytes_per_s=sum(cost.kafka_bytes_per_s for cost in costs),
        disk_bytes_per_s=sum(cost.disk_bytes_per_s for cost in costs),
    )
