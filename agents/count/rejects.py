"""Records that were left out, as records for `<id>.rejects`."""

from collections.abc import Iterator

from ..blocks import Block
from ..events.columns import Rejects
from ..records import ANY_PARTITION, Record

MAX_REJECT_BYTES = 64 * 1024


def reject_records(topic: str, block: Block, rejects: Rejects) -> Iterator[Record]:
    shared = [
        ("reason", rejects.reason.encode()),
        ("topic", block.partition.topic.encode()),
        ("partition", b"%d" % block.partition.number),
    ]
    if rejects.ranking is not None:
        shared.append(("ranking", rejects.ranking.encode()))
    values = block.values.column.take(rejects.records).to_list()
    for value, offset in zip(values, block.offsets[rejects.records].tolist(), strict=True):
        yield Record(topic, ANY_PARTITION, None, value[:MAX_REJECT_BYTES], [*shared, ("offset", b"%d" % offset)])
