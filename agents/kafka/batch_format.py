"""Kernels for Kafka's record batches (https://kafka.apache.org/documentation/#recordbatch).

The bytes are untrusted: every length is checked before it is used, and damage raises ValueError.
"""

import google_crc32c
import numpy as np

from ...sketches.column import Bytes, Column, Ints, Mask
from ...sketches.compiler import BYTES, INT, INTS, inlined, kernel
from ...sketches.memory import address_of, load8, load16, load32, load64, move, same_bytes, store32, swap_bytes
from ..varints import read_zigzag

# Where a batch's fields start. The checksum covers everything after itself.
_LENGTH, _EPOCH, _MAGIC, _CRC, _ATTRIBUTES, _LAST_DELTA = 8, 12, 16, 17, 21, 23
_BASE_TIME, _MAX_TIME, _PRODUCER, _COUNT, _PAYLOAD = 27, 35, 43, 57, 61
_CODEC_BITS, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32
_LEAST_RECORD_BYTES = 7
_CRC_RESIDUE = 0x48674BC7  # the CRC-32C of any bytes followed by their own CRC-32C
KEY, FIRST_HEADER = 0, 1


def verified_batches(data: Bytes) -> Ints:
    """Where each whole batch starts. The broker may cut the last one short; that one is left out."""
    starts, chain = _chain_batches(data)
    if len(starts) and google_crc32c.value(chain) != _CRC_RESIDUE:
        raise ValueError("its checksum is wrong")
    return starts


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
    """A zigzag number, and the address after it."""
    number, at = read_zigzag(at, end)
    if not at:
        raise ValueError("a number in a record is cut short or too long")
    return number, at


@inlined
def _sized(at: int, end: int) -> tuple[int, int, int]:
    """Bytes that follow their size, which is -1 for null: their address, their size, and the address after them."""
    size, at = _varint(at, end)
    if not -1 <= size <= end - at:
        raise ValueError("a length in a record is out of bounds")
    return at, size, at + max(size, 0)


@kernel(BYTES)
def _chain_batches(data: Bytes) -> tuple[Ints, Bytes]:
    """Lays out the batches so that one call of the checksum library checks them all, however small they are.

    Each batch is followed by its own checksum, which leaves the CRC at its residue. The same constant, XORed into the
    next batch's first bytes, takes the CRC back to its initial state. Damage anywhere carries through to the end.
    """
    starts = np.empty(len(data) // _PAYLOAD, np.int64)
    chain = np.empty(len(data), np.uint8)
    count = at = used = 0
    while len(data) - at > _MAGIC:
        batch, link = address_of(data) + at, address_of(chain) + used
        size = _EPOCH + _int32(batch + _LENGTH)
        if load8(batch + _MAGIC) != 2:
            raise ValueError("it is damaged, or in a format from before Kafka 0.11")
        if size < _PAYLOAD:
            raise ValueError("it is shorter than its header")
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
    return starts[:count], chain[:used]


@kernel(BYTES, INTS, INT, INTS, INTS)
def committed_batches(
    data: Bytes, starts: Ints, offset: int, aborted_producers: Ints, aborted_offsets: Ints
) -> tuple[Ints, int]:
    """The batches with committed records from `offset` on, and the offset after all batches.

    The table's rows are each batch's start, payload start, payload size, record count and codec.
    The aborted transactions are sorted by their first offsets. Each lasts until its producer's next marker.
    """
    table = np.empty((5, len(starts)), np.int64)
    producers = np.sort(aborted_producers)
    is_aborting = np.zeros(len(producers), np.bool_)
    kept = begun = next_offset = 0
    for start in starts:
        batch = address_of(data) + start
        attributes, count = _attributes(batch), _int32(batch + _COUNT)
        base, last_delta = _int64(batch), _int32(batch + _LAST_DELTA)
        if not (next_offset <= base < 1 << 62 and last_delta >= 0 and 0 <= count <= last_delta + 1):
            raise ValueError("its offsets are out of order")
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
            for row, value in enumerate((start, start + _PAYLOAD, size, count, attributes & _CODEC_BITS)):
                table[row, kept] = value
            kept += 1
    return table[:, :kept].copy(), max(offset, next_offset)


@kernel(INTS, INTS, INTS, INT, INT)
def run_length(sizes: Ints, counts: Ints, codecs: Ints, most_bytes: int, most_records: int) -> int:
    """How many batches from the front share a codec and stay within both limits. It is never none."""
    for at, codec in enumerate(codecs):
        most_bytes -= sizes[at]
        most_records -= counts[at]
        if at and (codec != codecs[0] or most_bytes < 0 or most_records < 0):
            return at
    return len(codecs)


@kernel(BYTES, INTS, BYTES, BYTES, INTS)
def split_records(
    data: Bytes, starts: Ints, records: Bytes, names: Bytes, name_offsets: Ints
) -> tuple[Ints, Ints, Bytes, Ints, Mask, Ints, Ints]:
    """Finds each record in `records`, which holds the unpacked payloads of these batches, end to end.

    Returns their offsets and timestamps, a column of their values and which of those are null, then the starts and
    sizes of their other fields, in the row KEY and, from FIRST_HEADER on, one for each header name.
    """
    total = 0
    for start in starts:
        total += _int32(address_of(data) + start + _COUNT)
    if total > len(records) // _LEAST_RECORD_BYTES:
        raise ValueError("it holds fewer records than it claims")
    offsets, timestamps_ms = np.empty(total, np.int64), np.empty(total, np.int64)
    values, value_ends, nulls = (
        np.empty(len(records), np.uint8),
        np.zeros(total + 1, np.int64),
        np.empty(total, np.bool_),
    )
    field_starts = np.empty((FIRST_HEADER + len(name_offsets) - 1, total), np.int64)
    field_sizes = np.full(field_starts.shape, -1, np.int64)
    origin = address_of(records)
    end, row, used = origin, 0, 0
    for start in starts:
        batch = address_of(data) + start
        base, last_delta, base_ms = _int64(batch), _int32(batch + _LAST_DELTA), _int64(batch + _BASE_TIME)
        has_broker_time = _attributes(batch) & _LOG_APPEND_TIME
        previous_delta = -1
        for _ in range(_int32(batch + _COUNT)):
            at, _size, end = _sized(end, origin + len(records))
            delta_ms, at = _varint(at + 1, end)
            delta, at = _varint(at, end)
            if not previous_delta < delta <= last_delta:
                raise ValueError("its records' offsets are out of order")
            previous_delta = delta
            offsets[row] = base + delta
            timestamps_ms[row] = _int64(batch + _MAX_TIME) if has_broker_time else base_ms + delta_ms
            found, field_sizes[KEY, row], at = _sized(at, end)
            field_starts[KEY, row] = found - origin
            found, size, at = _sized(at, end)
            move(address_of(values) + used, found, at - found)
            used += at - found
            value_ends[row + 1], nulls[row] = used, size < 0
            header_count, at = _varint(at, end)
            for _ in range(header_count):
                name, name_size, at = _sized(at, end)
                found, size, at = _sized(at, end)
                for wanted in range(len(name_offsets) - 1):
                    name_start = name_offsets[wanted]
                    if name_size == name_offsets[wanted + 1] - name_start and same_bytes(
                        name, address_of(names) + name_start, name_size
                    ):
                        field_starts[FIRST_HEADER + wanted, row] = found - origin
                        field_sizes[FIRST_HEADER + wanted, row] = size
            if at != end:
                raise ValueError("a record is longer than its fields")
            row += 1
    if end != origin + len(records):
        raise ValueError("it holds more records than it claims")
    return offsets, timestamps_ms, values[:used], value_ends, nulls, field_starts, field_sizes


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
