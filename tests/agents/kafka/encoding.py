"""Writes Kafka's record batches from the specification, with no code of the product."""

import gzip
import struct

import cramjam
from aiokafka.codec import snappy_encode
from aiokafka.record.util import calc_crc32c

LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 8, 16, 32
BASE_MS = 1_700_000_000_000
CODECS = {
    "none": (0, bytes),
    "gzip": (1, gzip.compress),
    "snappy": (2, cramjam.snappy.compress_raw),
    "xerial": (2, lambda payload: snappy_encode(payload, xerial_blocksize=64)),
    "lz4": (3, cramjam.lz4.compress),
    "zstd": (4, cramjam.zstd.compress),
}


def varint(number):
    bits, encoded = number << 1 ^ number >> 63, b""
    while bits > 0x7F:
        encoded += bytes([bits & 0x7F | 0x80])
        bits >>= 7
    return encoded + bytes([bits])


def sized(data):
    return varint(-1) if data is None else varint(len(data)) + data


def encode_record(delta, value, key=None, headers=(), delta_ms=0):
    fields = b"\0" + varint(delta_ms) + varint(delta) + sized(key) + sized(value) + varint(len(headers))
    return sized(fields + b"".join(sized(name) + sized(content) for name, content in headers))


def encode_batch(base, records, codec="none", flags=0, producer=-1, last_delta=None, count=None):
    number, compress = CODECS[codec]
    last_delta, count = len(records) - 1 if last_delta is None else last_delta, len(records) if count is None else count
    header = struct.pack(">hiqqqhii", number | flags, last_delta, BASE_MS, BASE_MS + 5, producer, -1, -1, count)
    return sealed(base, header + bytes(compress(b"".join(records))))


def sealed(base, covered):
    """A batch with the right length and checksum, whatever is in it."""
    return struct.pack(">qiibI", base, len(covered) + 9, 0, 2, calc_crc32c(covered)) + covered
