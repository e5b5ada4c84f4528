"""Records that were left out, as records for `<id>.rejects`."""

from collections.abc import Iterator

from ..extract.rows import Rejects
from ..wire.blocks import Partition, UnreadableBatch
from ..wire.bundles import Bundle
from ..wire.records import ANY_PARTITION, Record

MAX_REJECT_BYTES = 64 * 1024


def reject_records(topic: str, bundle: Bundle, rejects: Rejects, most_bytes: int) -> Iterator[Record]:
    most_bytes = min(most_bytes, MAX_REJECT_BYTES)
    for block, records in bundle.by_block(rejects.records):
        shared = _headers(block.partition, rejects.reason)
        if rejects.ranking is not None:
            shared.append(("ranking", rejects.ranking.encode()))
        values = block.values.column.take(records).to_list()
        for value, offset in zip(values, block.offsets[records].tolist(), strict=True):
            yield Record(topic, ANY_PARTITION, None, value[:most_bytes], [*shared, ("offset", b"%d" % offset)])


def unreadable_record(topic: str, partition: Partition, batch: UnreadableBatch) -> Record:
    """One reject for a whole record batch. It has no value, as none could be read."""
    offsets = [("offset", b"%d" % batch.first_offset), ("offsets", b"%d" % batch.offsets)]
    return Record(topic, ANY_PARTITION, None, b"", _headers(partition, batch.reason) + offsets)


def _headers(partition: Partition, reason: str) -> list[tuple[str, bytes]]:
    return [("reason", reason.encode()), ("topic", partition.topic.encode()), ("partition", b"%d" % partition.number)]
