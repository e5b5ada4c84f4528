"""The report of `topstream check`: what a deployment needs, and a dry run on its newest events. It changes nothing."""

import shlex
from collections.abc import Iterator
from contextlib import closing

from rich.filesize import decimal

from ...agents.count.job import CountJob, refuse_changed
from ...agents.count.sample import Sample, take_sample
from ...agents.extract.rows import Rows
from ...agents.kafka.acls import needed_acls
from ...agents.kafka.cluster import KafkaCluster
from ...agents.kafka.readers import open_event_reader
from ...agents.kafka.topics import create_topics, missing_topics, plan_topics
from ...agents.metrics.catalogue import Metrics
from ...agents.panes.lookup import look_up_ledger
from ...agents.runtime.clock import now_ms
from ...agents.wire.blocks import Partition
from ...agents.wire.definition import Definition
from ...config.loading import SettingsError
from ...config.printable import printable
from ...config.settings import Settings
from ...sketches.items.codec import decode_all
from ...sketches.windows import iso_time
from ..render.tables import item_text
from .sizing import WORKER_CORES, Rates, estimate, reading_rates

_ROWS_SHOWN = 5


def report(settings: Settings) -> Iterator[str]:
    """Yields each line as soon as it is known, so that the ACLs are shown even if connecting fails for want of them."""
    yield "The settings are valid."
    yield from _needs(settings)
    cluster, problems = KafkaCluster(settings), []
    missing = missing_topics(cluster)
    yield f"\nConnected. {f'A worker will create {len(missing)} of' if missing else 'Found all'} our topics."
    if missing:
        create_topics(cluster, missing, dry_run=True)
    else:
        refuse_changed(settings, look_up_ledger(cluster, cluster.names))
    for source in settings.ranked_sources():
        yield from _source(settings, source, cluster, problems)
    if problems:
        raise SettingsError(problems)


def _needs(settings: Settings) -> Iterator[str]:
    yield "\nTopics"
    for plan in plan_topics(settings):
        config = " ".join(f"--config {name}={value}" for name, value in plan.config.items())
        yield f"  kafka-topics.sh --create --topic {plan.name} --partitions {plan.partitions} {config}"
    yield "\nACLs"
    principal = shlex.quote(printable(f"User:{settings.kafka.get('sasl.username', 'NAME')}"))
    for acl in needed_acls(settings):
        yield f"  kafka-acls.sh --add --allow-principal {principal} {acl.as_options()}"


def _source(settings: Settings, name: str, cluster: KafkaCluster, problems: list[str]) -> Iterator[str]:
    """The lines about a sample of one source. What would keep it from being counted is added to `problems`."""
    topics = settings.sources[name].topics
    found = cluster.describe(topics)
    problems += [f"sources.{name}.topics: {topic} does not exist" for topic in topics if topic not in found]
    partitions = [Partition(topic, number) for topic, count in found.items() for number in range(count)]
    counting = CountJob(settings, name, cluster, Metrics()).counting
    decoder = counting.decoder
    with closing(open_event_reader(settings, keys=decoder.needs_keys, headers=decoder.header_names)) as reader:
        sample = take_sample(counting, reader, cluster.log_ranges(partitions, stable=True), now_ms())
    outcomes = ", ".join(f"{outcome} {count:,}" for outcome, count in sample.outcomes.items())
    yield f"\nSource {name}: {sample.outcomes.total():,} records sampled from {len(partitions)} partitions: {outcomes}"
    yield from _rejects(sample, None)
    if sample.records_per_ms:
        reading = _rates_text(reading_rates(sample, len(partitions), settings.flush_ms))
        yield f"  At about {sample.records_per_ms * 1000:,.0f} records/s, reading takes {reading}"
        yield f"  Add {WORKER_CORES:.1%} of a core for each worker, and the cost of each ranking"
    for definition in counting.definitions:
        yield from _ranking(sample, definition, settings.flush_ms)
    if records := sample.outcomes.total() - sample.outcomes["tombstone"]:
        if sample.outcomes["rejected"] == records:
            problems.append(f"sources.{name}: all {records:,} sampled records were rejected")
        for path in counting.extractor.unseen_paths():
            problems.append(f"sources.{name}: the field {path} appears in none of {records:,} sampled records")


def _ranking(sample: Sample, definition: Definition, flush_ms: int) -> Iterator[str]:
    parts = [rows for rows in sample.rows.get(definition.name, []) if len(rows.items)]
    counted = f"{sum(len(rows.items) for rows in parts):,} counted, such as" if parts else "nothing counted"
    yield f"\n  Ranking {definition.name}: {counted}"
    yield from [line for rows in parts[:_ROWS_SHOWN] for line in _rows(rows)][:_ROWS_SHOWN]
    yield from _rejects(sample, definition.name)
    if cost := estimate(sample, definition, flush_ms):
        stored = decimal(int(cost.stored_bytes))
        groups = f", for about {cost.groups:,} groups" if definition.group_names else ""
        yield f"    Cost: about {_rates_text(cost.rates)}{groups}"
        yield f"    Storage: up to about {stored} of panes at this rate, in Kafka and in each worker that serves"


def _rates_text(rates: Rates) -> str:
    kafka, disk = decimal(int(rates.kafka_bytes_per_s)), decimal(int(rates.disk_bytes_per_s))
    return f"{rates.cores:.1%} of a core, {kafka}/s to Kafka and {disk}/s to the disk"


def _rows(rows: Rows) -> Iterator[str]:
    shown = min(len(rows.items), _ROWS_SHOWN)
    groups = None if rows.groups is None else decode_all(rows.groups.slice(0, shown))
    for row, item in enumerate(decode_all(rows.items.slice(0, shown))):
        weight = 1 if rows.weights is None else rows.weights[row]
        group = f"  group {item_text(groups[row])}" if groups else ""
        yield f"    {iso_time(int(rows.times_ms[row]))}  {item_text(item)}  weight {weight:.15g}{group}"


def _rejects(sample: Sample, ranking: str | None) -> Iterator[str]:
    for (rejected_by, reason), count in sample.rejects.most_common():
        if rejected_by == ranking:
            (topic, number), offset = sample.examples[ranking, reason]
            yield f"    {count:,} rejected: {printable(reason)} (such as {topic}, partition {number}, offset {offset})"
