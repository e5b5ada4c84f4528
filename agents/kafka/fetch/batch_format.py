"""Kernels for Kafka's record batches (https://kafka.apache.org/documentation/#recordbatch).

The bytes are untrusted: every length is checked before it is used, and damage is told by a return value, since a
kernel that raises leaks its arrays.
"""

import struct
from typing import NamedTuple

import google_crc32c
import numpy as np

from ....sketches.native.column import Bytes, Column, Ints, Mask
from ....sketches.native.compiler import BYTES, INT, INTS, inlined, kernel
from ....sketches.native.memory import address_of, load8, load16, load32, load64, move, same_bytes, store32, swap_bytes
from ....sketches.native.varints import read_zigzag
from .. import read_failures

# Where a batch's fields start. The checksum covers everything after itself.
_LENGTH, _EPOCH, _MAGIC, _CRC, _ATTRIBUTES, _LAST_DELTA = 8, 12, 16, 17, 21, 23
_BASE_TIME, _MAX_TIME, _PRODUCER, _COUNT, _PAYLOAD = 27, 35, 43, 57, 61
_CODEC_BITS, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32
_LEAST_OLD_MESSAGE_BYTES = 26  # of the formats before Kafka 0.11
_CRC_RESIDUE = 0x48674BC7  # the CRC-32C of any bytes followed by their own CRC-32C
KEY, FIRST_HEADER = 0, 1
SOUND, MALFORMED, OVERSIZED = range(3)  # the verdicts of `split_records`


class Damage(NamedTuple):
    start: int  # of the first batch that is not as it should be
    reason: str


class Header(NamedTuple):
    """What a batch says of itself. A message of an older format has no count, and gets 0 for both last fields."""

    base_offset: int
    size: int
    last_delta: int
    record_count: int


def header_at(data: Bytes, start: int) -> Header | None:
    """None unless the length that is stated there is a possible one, and fits into `data`."""
    if len(data) - start < _LEAST_OLD_MESSAGE_BYTES:
        return None
    base_offset, length = struct.unpack_from(">qi", data.data, start)
    size = _EPOCH + length
    if not _LEAST_OLD_MESSAGE_BYTES <= size <= len(data) - start:
        return None
    if size < _PAYLOAD or data[start + _MAGIC] < 2:
        return Header(base_offset, size, 0, 0)
    last_delta, count = (struct.unpack_from(">i", data.data, start + field)[0] for field in (_LAST_DELTA, _COUNT))
    return Header(base_offset, size, last_delta, count)


def verified_batches(data: Bytes) -> tuple[Ints, Damage | None]:
    """Where each whole batch starts, up to the first damage. The broker may cut the last one short: it is left out."""
    starts, chain, bad_header = _chain_batches(data)
    if len(starts) and google_crc32c.value(chain) != _CRC_RESIDUE:
        for sound, start in enumerate(starts.tolist()):
            length, checksum = struct.unpack_from(">i5xI", data.data, start + _LENGTH)
            if google_crc32c.value(data[start + _ATTRIBUTES : start + _EPOCH + length].tobytes()) != checksum:
                return starts[:sound], Damage(start, read_failures.DAMAGED)
    if bad_header < 0:
        return starts, None
    is_old = data[bad_header + _MAGIC] < 2
    return starts, Damage(bad_header, read_failures.OLD_FORMAT if is_old else read_failures.DAMAGED)


def first_bookmark() -> Ints:
    """Where `split_records` goes on: the batch, how many of its records are done, the last one's delta, the byte."""
    return np.array([0, 0, -1, 0], np.int64)


def spans_as_column(data: Bytes, starts: Ints, sizes: Ints) -> Column:
    """A copy of these spans, which a kernel of this module has checked. A negative size is an empty row."""
    return Column(*_gather(data, starts, sizes))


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
    """A zigzag number, and the address after it. After damage that is beyond `end`, where later reads leave it."""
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
        size = _EPOCH + _int32(batch + _LENGTH)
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
    The table's rows are each batch's start, payload start, payload size, record count, codec, and range of offsets.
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
            size = _EPOCH + _int32(batch + _LENGTH) - _PAYLOAD
            codec = attributes & _CODEC_BITS
            for row, value in enumerate((start, start + _PAYLOAD, size, count, codec, base, next_offset)):
                table[row, kept] = value
            kept += 1
    return table[:, :kept].copy(), max(offset, next_offset), in_order


@kernel(INTS, INTS, INTS, INT, INT)
def run_length(sizes: Ints, counts: Ints, codecs: Ints, most_bytes: int, most_records: int) -> int:
    """How many batches from the front share a codec and stay within both limits. It is never none."""
    for at, codec in enumerate(codecs):
        most_bytes -= sizes[at]
        most_records -= counts[at]
        if at and (codec != codecs[0] or most_bytes < 0 or most_records < 0):
            return at
    return len(codecs)


@kernel(BYTES, INTS, BYTES, INTS, BYTES, INTS, INT, INT, INT, INT)
def split_records(
    data: Bytes,
    starts: Ints,
    records: Bytes,
    bookmark: Ints,
    names: Bytes,
    name_offsets: Ints,
    wants_keys: int,
    most_records: int,
    most_bytes: int,
    most_record_bytes: int,
) -> tuple[int, bool, Ints, Ints, Ints, Bytes, Ints, Mask, Ints, Ints]:
    """Finds the next records in `records`, which holds the unpacked payloads of these batches, end to end.

    It goes on from `bookmark`, and stops after `most_records` or once it has passed `most_bytes`.
    A record whose wanted fields exceed `most_record_bytes` comes alone, as only its offset and the verdict OVERSIZED.

    Returns a verdict, whether all batches are done, and the next bookmark. Then come the records' offsets and
    timestamps, a column of their values and which of those are null, and the starts and sizes of their other fields,
    in the row KEY and, from FIRST_HEADER on, one for each header name.
    """
    number, done, previous_delta = bookmark[0], bookmark[1], bookmark[2]
    total = -done
    for start in starts[number:]:
        total += _int32(address_of(data) + start + _COUNT)
    total = min(total, most_records)
    offsets, timestamps_ms = np.empty(total, np.int64), np.empty(total, np.int64)
    values = np.empty(min(len(records) - bookmark[3], most_bytes + most_record_bytes), np.uint8)
    value_ends, nulls = np.zeros(total + 1, np.int64), np.empty(total, np.bool_)
    field_starts = np.empty((FIRST_HEADER + len(name_offsets) - 1, total), np.int64)
    field_sizes = np.full(field_starts.shape, -1, np.int64)
    origin = address_of(records)
    position, stop = origin + bookmark[3], origin + len(records)
    enough, row, used, verdict = position + most_bytes, 0, 0, SOUND
    while row < total and position <= enough and verdict == SOUND:
        batch = address_of(data) + int(starts[number])
        at, _size, end = _sized(position, stop)
        if end > stop:
            verdict = MALFORMED
            break
        delta_ms, at = _varint(at + 1, end)
        delta, at = _varint(at, end)
        key, field_sizes[KEY, row], at = _sized(at, end)
        field_starts[KEY, row] = key - origin
        value, value_size, at = _sized(at, end)
        header_count, at = _varint(at, end)
        while header_count > 0 and at <= end:
            header_count -= 1
            name, name_size, at = _sized(at, end)
            found, size, at = _sized(at, end)
            for wanted in range(len(name_offsets) - 1):
                name_start = name_offsets[wanted]
                if name_size == name_offsets[wanted + 1] - name_start and same_bytes(
                    name, address_of(names) + name_start, name_size
                ):
                    field_starts[FIRST_HEADER + wanted, row] = found - origin
                    field_sizes[FIRST_HEADER + wanted, row] = size
        if at != end or not previous_delta < delta <= _int32(batch + _LAST_DELTA):
            verdict = MALFORMED
            break
        value_bytes = max(value_size, 0)
        if end - position > most_record_bytes:
            wanted_bytes = value_bytes
            for field in range(KEY if wants_keys else FIRST_HEADER, len(field_sizes)):
                wanted_bytes += max(field_sizes[field, row], 0)
            if wanted_bytes > most_record_bytes:
                if row:
                    break
                verdict, value_bytes = OVERSIZED, 0
        offsets[row] = _int64(batch) + delta
        has_broker_time = _attributes(batch) & _LOG_APPEND_TIME
        timestamps_ms[row] = _int64(batch + _MAX_TIME) if has_broker_time else _int64(batch + _BASE_TIME) + delta_ms
        move(address_of(values) + used, value, value_bytes)
        used += value_bytes
        value_ends[row + 1], nulls[row] = used, value_size < 0
        row, position, done, previous_delta = row + 1, end, done + 1, delta
        if done == _int32(batch + _COUNT):
            number, done, previous_delta = number + 1, 0, -1
    is_done = number == len(starts)
    if is_done and position != stop:
        verdict = MALFORMED
    return (
        verdict,
        is_done,
        np.array([number, done, previous_delta, position - origin], np.int64),
        offsets[:row],
        timestamps_ms[:row],
        values[:used],
        value_ends[: row + 1],
        nulls[:row],
        field_starts[:, :row],
        field_sizes[:, :row],
    )


@kernel(BYTES, INTS, INTS)
def _gather(data: Bytes, starts: Ints, sizes: Ints) -> tuple[Bytes, Ints]:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    for row, size in enumerate(sizes):
        offsets[row + 1] = offsets[row] + max(size, 0)
    gathered = np.empty(offsets[-1], np.uint8)
    for row, size in enumerate(sizes):
        if size > 0:
            move(address_of(gathered) + offsets[row], address_of(data) + starts[row], size)
    return gathered, offsets
