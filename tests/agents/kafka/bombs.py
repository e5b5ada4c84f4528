"""Batches that are small in Kafka and huge once unpacked, and a way to send them that no client library offers."""

import socket
import struct
import time
import zlib

import cramjam

from tests.agents.kafka.encoding import CODECS, encode_batch, sealed, varint


def independent_lz4(data):
    """Kafka takes no frame whose blocks refer to each other."""
    compressor = cramjam.lz4.Compressor(level=1, content_checksum=False, block_linked=False)
    compressor.compress(data)
    return compressor.finish()


def spaces_batch(size, codec="zstd", base=0, before=(), after=()):
    """A batch with one record of `size` spaces, between other records."""
    head = b"\0\0" + varint(len(before)) + varint(-1) + varint(size)
    payload = b"".join([*before, varint(len(head) + size + 1), head, b" " * size, b"\0", *after])
    quick = {"gzip": lambda data: zlib.compress(data, 1, wbits=31), "lz4": independent_lz4}
    number, compress = CODECS[codec]
    count = len(before) + 1 + len(after)
    packed = bytes(quick.get(codec, compress)(payload))
    return encode_batch(base, [packed], flags=number, count=count, last_delta=count - 1)


def append_batch(broker, partition, batch, time_ms=None):
    """A Produce request, version 7, with a batch of this time or of now. The broker checks it as it does any other."""
    times = struct.pack(">qq", *[time_ms or int(time.time() * 1000)] * 2)
    batch = sealed(0, batch[21:27] + times + batch[43:])
    topic = partition.topic.encode()
    request = struct.pack(">hhihhhii", 0, 7, 0, -1, -1, -1, 60_000, 1) + struct.pack(">h", len(topic)) + topic
    request += struct.pack(">iii", 1, partition.number, len(batch)) + batch
    with socket.create_connection(("127.0.0.1", broker.port)) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        (error,) = struct.unpack_from(">h", connection.recv(1000), 22 + len(topic))
    assert error == 0
