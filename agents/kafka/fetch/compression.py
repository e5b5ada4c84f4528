"""Kafka's four codecs. Each takes the payloads of many batches at once, as a call per small batch would cost most."""

from contextlib import suppress

import cramjam

from ....sketches.native.column import Bytes, Column

# Frames of these formats may follow one another in one stream.
_STREAMS = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}
_SNAPPY = 2
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16


def decompress(codec: int, payloads: Column, buffer: Bytes) -> Bytes | None:
    """The payloads' contents, end to end, at the front of `buffer`. None if they are damaged or don't fit."""
    with suppress(cramjam.DecompressionError):
        if codec in _STREAMS:
            return buffer[: _STREAMS[codec].decompress_into(payloads.packed(), buffer)]
        if codec == _SNAPPY:
            return _unpack_snappy(payloads, buffer)
    return None


def _unpack_snappy(payloads: Column, buffer: Bytes) -> Bytes:
    free = buffer.data
    for payload in payloads.to_list():
        for chunk in _xerial_chunks(payload) if payload.startswith(_XERIAL_MAGIC) else (payload,):
            free = free[cramjam.snappy.decompress_raw_into(chunk, free) :]
    return buffer[: len(buffer) - len(free)]


def _xerial_chunks(payload: bytes) -> list[bytes]:
    """The chunks of raw snappy in the framing of Java's clients: a header, then each chunk after its size."""
    chunks = []
    at = _XERIAL_HEADER_BYTES
    while at < len(payload):
        start = at + 4
        at = start + int.from_bytes(payload[at:start])
        chunks.append(payload[start:at])
    return chunks
