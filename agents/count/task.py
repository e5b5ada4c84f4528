"""Count: take blocks, add their events to each ranking's partials, flush, and start empty."""

import logging
from collections import Counter
from collections.abc import Generator, Mapping
from dataclasses import dataclass

from ...config.settings import Source
from ..decode.decoder import Decoder
from ..extract.extractor import Extractor
from ..extract.rows import Extraction
from ..metrics.catalogue import Metrics
from ..runtime.limits import WriteLimits
from ..runtime.ports import Cluster, Committed
from ..wire.blocks import Block, Partition
from ..wire.bundles import Bundle
from ..wire.definition import Definition
from ..wire.messages import Outbox, Progress
from ..wire.records import Record
from .partials import FULL_BYTES, PartialBuilder
from .progress import EventTimes, PartitionProgress, event_times
from .rejects import reject_records, unreadable_record
from .start import offset_label

logger = logging.getLogger(__name__)

OUTCOMES = ("counted", "filtered", "rejected", "tombstone")

_ROW_BYTES_PER_SENT_BYTE = 4  # rows usually shrink by more than this when they are sketched
_RECORD_BYTES = 400  # what Python adds to a record's value
_QUIET_REPORT_MS = 1000
_IDLE_REPORT_MS = 2000  # within the lease
_EVENTS_TO_SEE_A_FIELD = 100


@dataclass
class Counting:
    """What the tasks of one source share."""

    source_name: str
    source: Source
    definitions: list[Definition]
    decoder: Decoder
    extractor: Extractor
    flush_ms: int
    rejects_topic: str
    cluster: Cluster
    metrics: Metrics
    events_seen: int = 0

    @property
    def agent(self) -> str:
        return f"count.{self.source_name}"

    def extract(self, bundle: Bundle, now_ms: int) -> Extraction:
        return self.extractor.extract(self.decoder.decode(bundle), now_ms)


def outcomes_of(records: int, extraction: Extraction) -> dict[str, int]:
    outcomes = (extraction.counted, extraction.filtered, extraction.rejected)
    return dict(zip(OUTCOMES, (*outcomes, records - sum(outcomes)), strict=True))


class CountTask:
    def __init__(
        self,
        counting: Counting,
        progress: Mapping[Partition, PartitionProgress],
        topic_ids: Mapping[str, str],
        outbox: Outbox,
        limits: WriteLimits,
    ) -> None:
        self._counting, self._progress, self._outbox, self._limits = counting, progress, outbox, limits
        self.topic_ids = topic_ids
        self._labels = {topic: offset_label(topic_id, topic_ids[outbox.topic]) for topic, topic_id in topic_ids.items()}
        self.offsets = {key: Committed(each.next_offset, self._labels[key.topic]) for key, each in progress.items()}
        self._builders = {each.name: PartialBuilder(each, outbox.partitions) for each in counting.definitions}
        self._records: list[Record] = []
        self._quiet_ms = _QUIET_REPORT_MS
        self._bytes = self._reported_ms = 0
        self._missed = self._deleted = 0  # offsets that were not read, and those of them that were gone
        self._outcomes: Counter[str] = Counter()
        self._reasons: Counter[tuple[str, str]] = Counter()

    @property
    def full(self) -> bool:
        return self._bytes >= min(FULL_BYTES, self._limits.flush_bytes)

    @property
    def urgent(self) -> bool:
        return self.full

    def has_news(self, now_ms: int) -> bool:
        """A flush is due now and then even with no events, because only reports move the time of an idle source."""
        return bool(self._progress) and (bool(self._outcomes) or abs(now_ms - self._reported_ms) >= self._quiet_ms)

    def prepare(self, bundle: Bundle) -> bool:
        return not bundle.filled or self._counting.decoder.look_up_schemas(bundle)

    def fold(self, bundle: Bundle, now_ms: int) -> None:
        times = self._count(bundle, now_ms) if bundle.filled else {}
        for block in bundle.blocks:
            self._account_for_missed(block)
            self._progress[block.partition].note(block, times.get(block), now_ms)
            self.offsets[block.partition] = Committed(block.next_offset, self._labels[block.partition.topic])

    def flush(self, now_ms: int) -> Generator[Record, None, None]:
        for builder in self._builders.values():
            self._seal(builder, now_ms)
        yield from self._records
        yield from self._outbox.to_all(self._report(now_ms))
        self._records, self._bytes, self._reported_ms = [], 0, now_ms

    def committed(self, tracked: Mapping[Partition, int], now_ms: int) -> None:
        metrics, source = self._counting.metrics, self._counting.source_name
        for outcome, records in self._outcomes.items():
            metrics.events.labels(source, outcome).inc(records)
        for (ranking, reason), records in self._reasons.items():
            metrics.rejects.labels(source, ranking, reason).inc(records)
            logger.warning("%s rejected %d records: %s", ranking or source, records, reason)
        if self._missed:
            metrics.missed.labels(source).inc(self._missed)
        if self._deleted:
            logger.error(
                "%d offsets of %s were deleted before they were read, and are not counted", self._deleted, source
            )
        self._warn_of_unseen_fields()
        self._outcomes, self._reasons, self._missed, self._deleted = Counter(), Counter(), 0, 0

    def close(self) -> None:
        pass

    def _count(self, bundle: Bundle, now_ms: int) -> dict[Block, EventTimes]:
        extraction = self._counting.extract(bundle, now_ms)
        for name, rows in extraction.rows.items():
            builder = self._builders[name]
            builder.add(rows)
            if builder.full or builder.size_bytes >= _ROW_BYTES_PER_SENT_BYTE * self._limits.flush_bytes:
                self._seal(builder, now_ms)
        self._account(bundle, extraction)
        return event_times(bundle, extraction)

    def _seal(self, builder: PartialBuilder, now_ms: int) -> None:
        for partition, partial in builder.drain(now_ms):
            self._keep(self._outbox.to(partition, partial))

    def _keep(self, records: list[Record]) -> None:
        self._records += records
        self._bytes += sum(len(record.value or b"") for record in records) + _RECORD_BYTES * len(records)

    def _account(self, bundle: Bundle, extraction: Extraction) -> None:
        self._outcomes.update(outcomes_of(len(bundle.timestamps_ms), extraction))
        for rejects in extraction.rejects:
            self._reasons[rejects.ranking or "", rejects.reason] += len(rejects.records)
            self._keep(list(reject_records(self._counting.rejects_topic, bundle, rejects, self._outbox.chunk_bytes)))

    def _account_for_missed(self, block: Block) -> None:
        self._missed += block.missed
        for batch in block.unreadable:
            self._deleted -= batch.offsets
            self._outcomes["rejected"] += 1
            self._reasons["", batch.reason] += 1
            self._keep([unreadable_record(self._counting.rejects_topic, block.partition, batch)])
        self._deleted += block.missed

    def _report(self, now_ms: int) -> Progress:
        counting = self._counting
        counts = counting.cluster.partition_counts(counting.source.topics)
        for topic, number in self._progress:  # the group may have heard of a new partition first
            counts[topic] = max(counts.get(topic, 0), number + 1)
        lease_ms = 3 * max(counting.flush_ms, _QUIET_REPORT_MS)
        marks = [
            each.report(partition, now_ms, counting.source.idle_ms, lease_ms)
            for partition, each in self._progress.items()
        ]
        self._quiet_ms = _IDLE_REPORT_MS if all(mark.idle_until_ms for mark in marks) else _QUIET_REPORT_MS
        return Progress(counting.source_name, now_ms, counts, marks, counting.definitions)

    def _warn_of_unseen_fields(self) -> None:
        counting = self._counting
        counting.events_seen += (events := self._outcomes.total() - self._outcomes["tombstone"])
        if events and counting.events_seen >= _EVENTS_TO_SEE_A_FIELD:
            for path in counting.extractor.unseen_paths():
                logger.warning(
                    "The field %s has not appeared in %d records of %s",
                    path,
                    counting.events_seen,
                    counting.source_name,
                )
