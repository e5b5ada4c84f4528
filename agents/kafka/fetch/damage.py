"""How far damage in a partition's log reaches. A damaged batch can't be trusted to say so itself."""

from ....sketches.native.column import Bytes
from .batch_format import BatchHeader, header_at, verified_batches


def after_damage(data: Bytes, start: int, offset: int, end_offset: int) -> tuple[int, int]:
    """The first offset after the damaged batches at `start`, and where the next intact batch starts in `data`.

    That batch knows best where the damage ends. If the fetch holds none, the damaged headers are believed as far as
    they make sense. The result is then at least one beyond `offset`, so that the next fetch gets further.
    """
    believed = offset + 1
    while header := header_at(data, start):
        if offset < (claimed := _claimed_end(header)) <= end_offset:
            believed = max(believed, claimed)
        start += header.size
        if (following := header_at(data, start)) and following.base_offset <= end_offset:
            intact, _ = verified_batches(data[start : start + following.size])
            if len(intact):
                return following.base_offset, start
    return believed, len(data)


def _claimed_end(header: BatchHeader) -> int:
    """The offset after a damaged batch. Its record count is believed only if its last offset agrees with it."""
    return header.base_offset + (header.record_count if header.record_count == header.last_delta + 1 else 1)
