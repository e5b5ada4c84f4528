"""Kafka's record batches, damaged behind a right checksum and in front of it. The oracle follows the specification."""

import io

from tests.agents.kafka.encoding import BASE_MS, CODECS, encode_batch, encode_record, sealed, varint
from tests.agents.kafka.reading import HEADERS, Record, records_in
from tests.fuzz.mutation import mutated, noting
from topstream.agents.kafka.fetch.batches import BatchQueue, BlockMaker
from topstream.agents.kafka.fetch.connection import PartitionData
from topstream.agents.kafka.read_rules import Missed
from topstream.agents.wire.blocks import Partition

RECORDS = [
    encode_record(0, b'{"item": "a"}'),
    encode_record(1, None, b"key", delta_ms=-5),
    encode_record(3, b"", b"", [(name.encode(), b"x" * 20) for name in HEADERS], 2**40),
    encode_record(4, b"v" * 200, None, [(b"other", None), (HEADERS[0].encode(), None)]),
]
LAST_DELTA = 5
TOKENS = [varint(number) for number in (-2, -1, 0, 1, 63, 64, 2**31, 2**62, -(2**63))] + [b"\x80" * 11, b"\xff"]
NEIGHBOUR = [encode_record(0, b"neighbour")]


def batch_cases(generator):
    maker = BlockMaker(keys=True, headers=HEADERS)
    while True:
        count, codec = generator.randint(1, len(RECORDS)), generator.choice(list(CODECS))
        payload = mutated(generator, [b"".join(RECORDS[:count])], TOKENS)
        batch = encode_batch(10, [payload], codec, last_delta=LAST_DELTA, count=count)
        before, after = (encode_batch(base, NEIGHBOUR, codec) for base in (0, 100))
        with noting((payload, count, codec)):
            first, *records, last = records_in(_blocks(maker, before + batch + after))
            assert (first.value, last.value) == (b"neighbour", b"neighbour")
            assert records == _expected(payload, count)
        for damaged in mutated(generator, [batch], TOKENS), sealed(10, mutated(generator, [batch[21:]], TOKENS)):
            with noting(damaged):
                blocks = _blocks(maker, before + damaged + after)
                offsets = [record.offset for record in records_in(blocks)]
                assert offsets[0] == 0 and offsets == sorted(set(offsets)) and offsets[-1] < blocks[-1].next_offset
        yield 3


def _blocks(maker, fetched):
    batches = BatchQueue(Partition("topic", 0), 0, PartitionData(0, 2**62, 2**62, 0, None, fetched), Missed())
    blocks = [maker.take_block(batches)]
    while len(batches):
        blocks.append(maker.take_block(batches))
    return blocks


def _expected(payload, count):
    """The records of a batch, or none if any of it is malformed."""
    stream = io.BytesIO(payload)
    try:
        records = [_record(_bytes(stream)) for _ in range(count)]
    except ValueError:
        return []
    offsets = [9, *(record.offset for record in records), 11 + LAST_DELTA]
    return records if offsets == sorted(set(offsets)) and not stream.read() else []


def _record(body):
    stream = io.BytesIO((body or b"")[1:])
    delta_ms, delta, key, value = _number(stream), _number(stream), _bytes(stream), _bytes(stream)
    headers = {_bytes(stream): _bytes(stream) for _ in range(_number(stream))}
    if stream.read():
        raise ValueError("bytes are left over")
    time_ms = (BASE_MS + delta_ms + 2**63) % 2**64 - 2**63
    return Record(10 + delta, time_ms, key, value, tuple(headers.get(name.encode()) for name in HEADERS))


def _number(stream):
    bits = 0
    for shift in range(0, 64, 7):
        (byte,) = stream.read(1)
        bits |= (byte & 0x7F) << shift
        if byte < 0x80 and bits < 2**64:
            return bits >> 1 ^ -(bits & 1)
    raise ValueError("the number is too long")


def _bytes(stream):
    if (size := _number(stream)) == -1:
        return None
    if size < 0 or len(data := stream.read(size)) < size:
        raise ValueError("the size is wrong")
    return data
