"""Kernels for Kafka's record batches (https://kafka.apache.org/documentation/#recordbatch).

The bytes are untrusted: every length is checked before it is used, and damage is told by a return value, since a
kernel that raises leaks its arrays.
"""

import struct
from typing import NamedTuple

import google_crc32c
import numpy as np

from ....sketches.native.column import Bytes, Ints
from ....sketches.native.compiler import BYTES, INT, INTS, compiled, inlined, kernel
from ....sketches.native.memory import address_of, load8, load16, load32, load64, move, same_bytes, store32, swap_bytes
from ....sketches.native.varints import read_zigzag
from .. import read_rules

# Where a batch's fields start. The checksum covers everything after itself.
_LENGTH, _MAGIC, _CRC, _ATTRIBUTES, _LAST_DELTA = 8, 16, 17, 21, 23
_BASE_TIME, _MAX_TIME, _PRODUCER, _COUNT, _PAYLOAD = 27, 35, 43, 57, 61
_PREFIX_BYTES = 12  # the base offset and the length, which the length does not count
_CODEC_BITS, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32
_LEAST_OLD_MESSAGE_BYTES = 26  # of the formats before Kafka 0.11
_CRC_RESIDUE = 0x48674BC7  # the CRC-32C of any bytes followed by their own CRC-32C
BLOCK_BYTES = 5 << 20
KEY, VALUE, FIRST_HEADER = range(3)  # a record's fields, as `split_records` numbers them
OK, MALFORMED, OVERSIZED = range(3)  # the statuses of `split_records`


class DamagedBatch(NamedTuple):
    """The first batch of a fetch whose header or checksum is wrong."""

    start: int  # in the fetched bytes
    reason: str


class BatchHeader(NamedTuple):
    """What a batch says of itself. A message of an older format has no count, and gets 0 for both last fields."""

    base_offset: int
    size: int
    last_delta: int
    record_count: int


def header_at(data: Bytes, start: int) -> BatchHeader | None:
    """The header of the batch at `start`. None if its length is impossible, or goes beyond `data`."""
    if len(data) - start < _LEAST_OLD_MESSAGE_BYTES:
        return None
    base_offset, length = struct.unpack_from(">qi", data.data, start)
    size = _PREFIX_BYTES + length
    if not _LEAST_OLD_MESSAGE_BYTES <= size <= len(data) - start:
        return None
    if size < _PAYLOAD or data[start + _MAGIC] < 2:
        return BatchHeader(base_offset, size, 0, 0)
    last_delta, count = (struct.unpack_from(">i", data.data, start + field)[0] for field in (_LAST_DELTA, _COUNT))
    return BatchHeader(base_offset, size, last_delta, count)


def verified_batches(data: Bytes) -> tuple[Ints, DamagedBatch | None]:
    """Where each whole batch starts, up to the first damage. The broker may cut the last one short: it is left out."""
    starts, chain, bad_header = _chain_batches(data)
    if len(starts) and google_crc32c.value(chain) != _CRC_RESIDUE:
        for intact, start in enumerate(starts.tolist()):  # the chain can't tell which batch it is
            length, checksum = struct.unpack_from(">i5xI", data.data, start + _LENGTH)
            if google_crc32c.value(data[start + _ATTRIBUTES : start + _PREFIX_BYTES + length].tobytes()) != checksum:
                return starts[:intact], DamagedBatch(start, read_rules.DAMAGED)
    if bad_header < 0:
        return starts, None
    is_old = data[bad_header + _MAGIC] < 2
    return starts, DamagedBatch(bad_header, read_rules.OLD_FORMAT if is_old else read_rules.DAMAGED)


@inlined
def _int32(address: int) -> int:
    return swap_bytes(load32(address)) >> 32


@inlined
def _int64(address: int) -> int:
    return swap_bytes(load64(address))


@inlined
def _attributes(batch: int) -> int:
    return load16(batch + _ATTRIBUTES) >> 8


@inlined
def _varint(at: int, end: int) -> tuple[int, int]:
    """A zigzag number, and the address after it. On damage that address is `end + 1`, which later reads keep."""
    number, at = read_zigzag(at, end)
    return (number, at) if at else (-1, end + 1)


@inlined
def _sized(at: int, end: int) -> tuple[int, int, int]:
    """Bytes that follow their size, which is -1 for null: their address, their size, and the address after them."""
    size, at = _varint(at, end)
    if not -1 <= size <= end - at:
        return end, -1, end + 1
    return at, size, at + max(size, 0)


@kernel(BYTES)
def _chain_batches(data: Bytes) -> tuple[Ints, Bytes, int]:
    """Lays out the batches so that one call of the checksum library checks them all, however small they are.

    Each batch is followed by its own checksum, which leaves the CRC at its residue. The same constant, XORed into the
    next batch's first bytes, takes the CRC back to its initial state. Damage anywhere carries through to the end.
    The last result is the start of a batch with an impossible header, at which the chain stops, or -1.
    """
    starts = np.empty(len(data) // _PAYLOAD, np.int64)
    chain = np.empty(len(data), np.uint8)
    count = at = used = 0
    while len(data) - at > _MAGIC:
        batch, link = address_of(data) + at, address_of(chain) + used
        size = _PREFIX_BYTES + _int32(batch + _LENGTH)
        if load8(batch + _MAGIC) != 2 or size < _PAYLOAD:
            return starts[:count], chain[:used], at
        if size > len(data) - at:
            break
        move(link, batch + _ATTRIBUTES, size - _ATTRIBUTES)
        store32(link + size - _ATTRIBUTES, _int32(batch + _CRC))
        if count:
            store32(link, load32(link) ^ _CRC_RESIDUE)
        starts[count] = at
        count += 1
        at += size
        used += size - _CRC
    return starts[:count], chain[:used], -1


@kernel(BYTES, INTS, INT, INTS, INTS)
def committed_batches(
    data: Bytes, starts: Ints, offset: int, aborted_producers: Ints, aborted_offsets: Ints
) -> tuple[Ints, int, int]:
    """A table of the batches with committed records from `offset` on, and the offset after all batches.

    It stops at a batch whose offsets are out of order. The last result is how many batches came before that.
    Each batch is a column: its start, payload start, payload size, record count, codec, first offset and stop offset.
    The aborted transactions are sorted by their first offsets. Each lasts until its producer's next marker.
    """
    table = np.empty((7, len(starts)), np.int64)
    producers = np.sort(aborted_producers)
    is_aborting = np.zeros(len(producers), np.bool_)
    kept = begun = next_offset = in_order = 0
    for start in starts:
        batch = address_of(data) + start
        attributes, count = _attributes(batch), _int32(batch + _COUNT)
        base, last_delta = _int64(batch), _int32(batch + _LAST_DELTA)
        if not (next_offset <= base < 1 << 62 and last_delta >= 0 and 0 <= count <= last_delta + 1):
            break
        in_order += 1
        next_offset = base + last_delta + 1
        while begun < len(producers) and aborted_offsets[begun] < next_offset:
            is_aborting[np.searchsorted(producers, aborted_producers[begun])] = True
            begun += 1
        if attributes & _TRANSACTIONAL and len(producers):
            slot = np.searchsorted(producers, _int64(batch + _PRODUCER))
            if slot < len(producers) and producers[slot] == _int64(batch + _PRODUCER) and is_aborting[slot]:
                is_aborting[slot] = not attributes & _CONTROL
                continue
        if count and next_offset > offset and not attributes & _CONTROL:
            size = _PREFIX_BYTES + _int32(batch + _LENGTH) - _PAYLOAD
            codec = attributes & _CODEC_BITS
            for row, value in enumerate((start, start + _PAYLOAD, size, count, codec, base, next_offset)):
                table[row, kept] = value
            kept += 1
    return table[:, :kept].copy(), max(offset, next_offset), in_order


@kernel(INTS, INTS, INTS, INT, INT)
def batches_that_fit(sizes: Ints, counts: Ints, codecs: Ints, most_bytes: int, most_records: int) -> int:
    """How many batches from the front share a codec and stay within both limits. It is one at least."""
    for number in range(len(sizes)):
        most_bytes, most_records = most_bytes - sizes[number], most_records - counts[number]
        if codecs[number] != codecs[0] or most_bytes < 0 or most_records < 0:
            return max(1, number)
    return len(sizes)


@inlined
def _find_headers(at: int, end: int, names: Bytes, name_offsets: Ints, starts: Ints, sizes: Ints, record: int) -> int:
    """Notes where the last value of each wanted header of a record lies. Returns the address after all its headers."""
    count, at = _varint(at, end)
    while count > 0 and at <= end:
        count -= 1
        name, name_size, at = _sized(at, end)
        value, value_size, at = _sized(at, end)
        for wanted in range(len(name_offsets) - 1):
            first, stop = name_offsets[wanted], name_offsets[wanted + 1]
            if name_size == stop - first and same_bytes(name, address_of(names) + first, name_size):
                starts[FIRST_HEADER + wanted, record], sizes[FIRST_HEADER + wanted, record] = value, value_size
    return at


@compiled
def _is_too_large(field_sizes: Ints) -> bool:
    return np.maximum(field_sizes, 0).sum() > read_rules.MAX_RECORD_BYTES


@kernel(BYTES, INTS, BYTES, INTS, BYTES, INTS, INT)
def split_records(
    data: Bytes, batch_starts: Ints, records: Bytes, bookmark: Ints, names: Bytes, name_offsets: Ints, wants_keys: int
) -> tuple[int, Ints, Ints, Ints, Ints, Ints]:
    """Finds one block's worth of records in `records`, which holds the unpacked payloads of these batches, end to end.

    `bookmark` says where to go on: the batch, how many of its records are done, the least offset delta that may follow,
    and the byte. A record whose wanted fields are too large comes alone, with the status OVERSIZED.

    Returns a status, the next bookmark, the records' offsets and timestamps, and their fields' starts and sizes in
    `records`. Those two have the rows KEY, VALUE and, from FIRST_HEADER on, one for each header name. Null has size -1.
    """
    number, done, least_delta = bookmark[0], bookmark[1], bookmark[2]
    left = -done
    for start in batch_starts[number:]:
        left += _int32(address_of(data) + start + _COUNT)
    most = min(left, read_rules.BLOCK_RECORDS)
    offsets, timestamps_ms = np.empty(most, np.int64), np.empty(most, np.int64)
    starts = np.empty((FIRST_HEADER + len(name_offsets) - 1, most), np.int64)  # as addresses, until the end
    sizes = np.full(starts.shape, -1, np.int64)
    origin = address_of(records)
    position, stop = origin + bookmark[3], origin + len(records)
    enough, found, status = position + BLOCK_BYTES, 0, OK
    while found < most and position <= enough and status == OK:
        batch = address_of(data) + int(batch_starts[number])
        at, _size, end = _sized(position, stop)
        if end > stop:
            status = MALFORMED
            break
        delta_ms, at = _varint(at + 1, end)  # after the record's attributes, which are unused
        delta, at = _varint(at, end)
        starts[KEY, found], sizes[KEY, found], at = _sized(at, end)
        starts[VALUE, found], sizes[VALUE, found], at = _sized(at, end)
        at = _find_headers(at, end, names, name_offsets, starts, sizes, found)
        if at != end or not least_delta <= delta <= _int32(batch + _LAST_DELTA):
            status = MALFORMED
            break
        if end - position > read_rules.MAX_RECORD_BYTES and _is_too_large(sizes[KEY if wants_keys else VALUE :, found]):
            if found:
                break
            status = OVERSIZED
        offsets[found] = _int64(batch) + delta
        has_broker_time = _attributes(batch) & _LOG_APPEND_TIME
        timestamps_ms[found] = _int64(batch + _MAX_TIME) if has_broker_time else _int64(batch + _BASE_TIME) + delta_ms
        found, position, done, least_delta = found + 1, end, done + 1, delta + 1
        if done == _int32(batch + _COUNT):
            number, done, least_delta = number + 1, 0, 0
    if number == len(batch_starts) and position != stop:
        status = MALFORMED
    next_bookmark = np.array([number, done, least_delta, position - origin], np.int64)
    return status, next_bookmark, offsets[:found], timestamps_ms[:found], starts[:, :found] - origin, sizes[:, :found]


@kernel(BYTES, INTS, INTS)
def gather(data: Bytes, starts: Ints, sizes: Ints) -> tuple[Bytes, Ints]:
    """Copies spans, which a kernel of this module has checked, into a column's arrays. A size of -1 is an empty row."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    for row, size in enumerate(sizes):
        offsets[row + 1] = offsets[row] + max(size, 0)
    gathered = np.empty(offsets[-1], np.uint8)
    for row, size in enumerate(sizes):
        if size > 0:
            move(address_of(gathered) + offsets[row], address_of(data) + starts[row], size)
    return gathered, offsets
