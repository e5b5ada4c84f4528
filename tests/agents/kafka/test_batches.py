import random
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.kafka.bombs import spaces_batch
from tests.agents.kafka.encoding import (
    BASE_MS,
    CODECS,
    CONTROL,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
    encode_batch,
    encode_record,
    sealed,
    sized,
    varint,
)
from tests.agents.kafka.reading import HEADERS, Record, records_in
from topstream.agents.kafka.fetch.batches import BatchQueue, BlockMaker
from topstream.agents.kafka.fetch.connection import PartitionData
from topstream.agents.kafka.fetch.damage import after_damage
from topstream.agents.kafka.read_rules import DAMAGED, MALFORMED, NOT_UNPACKED, OLD_FORMAT, RECORD_TOO_LARGE, Missed
from topstream.agents.wire.blocks import Partition

nullable = st.none() | st.binary(max_size=20) | st.just(b"long" * 50)
header_names = st.sampled_from(
    [*(name.encode() for name in HEADERS), b"", b"tracf", b"a-name-of-MORE-than-sixteen-bytes"]
)
headers = st.lists(st.tuples(header_names, nullable), max_size=3)
contents = st.tuples(st.integers(1, 3), st.integers(-(2**45), 2**45), nullable, nullable, headers)


@st.composite
def logs(draw):
    """Batches with holes in and between them, each with the records that it holds."""
    log, base = [], draw(st.sampled_from([0, 2**40]))
    for _ in range(draw(st.integers(1, 5))):
        flags = draw(st.sampled_from([0, LOG_APPEND_TIME]))
        encoded, records, delta = [], [], -1
        for step, delta_ms, key, value, pairs in draw(st.lists(contents, max_size=4)):
            delta += step
            encoded.append(encode_record(delta, value, key, pairs, delta_ms))
            wanted = tuple(dict(pairs).get(name.encode()) for name in HEADERS)
            records.append(Record(base + delta, BASE_MS + (5 if flags else delta_ms), key, value, wanted))
        last_delta = max(delta, 0) + draw(st.integers(0, 2))
        data = encode_batch(base, encoded, draw(st.sampled_from(list(CODECS))), flags, last_delta=last_delta)
        log.append((data, records, base + last_delta + 1))
        base += last_delta + draw(st.integers(1, 3))
    return log


def queue_of(data, offset=0, aborted=()):
    return BatchQueue(Partition("topic", 0), offset, PartitionData(0, 2**50, 2**50, 0, aborted, data), Missed(3))


def damage_in(data):
    return queue_of(data).damage


def unreadable_in(blocks):
    return [batch for block in blocks for batch in block.unreadable]


def blocks_of(data, offset=0, aborted=(), keys=True):
    batches = queue_of(data, offset, aborted)
    maker = BlockMaker(keys=keys, headers=HEADERS)
    blocks = [maker.take_block(batches)]
    while len(batches):
        blocks.append(maker.take_block(batches))
    return blocks


@given(logs(), st.data())
def test_whole_batches_give_their_records_from_any_offset(log, data):
    fetched = b"".join(encoded for encoded, _, _ in log)
    cut = data.draw(st.just(0) | st.integers(0, len(log[-1][0])))
    whole = log[:-1] if cut else log
    offset = data.draw(st.sampled_from([0, *(record.offset for _, records, _ in log for record in records)]))
    blocks = blocks_of(fetched[: len(fetched) - cut], offset)
    assert records_in(blocks) == [record for _, records, _ in whole for record in records if record.offset >= offset]
    assert blocks[-1].next_offset == max([offset, *(end for _, _, end in whole)])
    assert blocks[0].missed == sum(block.missed for block in blocks) == 3
    for at, block in enumerate(blocks):
        assert records_in(blocks[at + 1 :]) == [r for r in records_in(blocks) if r.offset >= block.next_offset]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["write", "write", "commit", "abort"]))), st.data())
def test_only_committed_records_come_through(steps, data):
    """Producer 0 uses no transactions."""
    log, committed, aborted, pending = [], [], [], {}
    for producer, action in [*steps, *((producer, "commit") for producer in (1, 2, 3))]:
        offset = len(log)
        if action == "write":
            log.append(encode_batch(offset, [encode_record(0, b"x")], "lz4", producer and TRANSACTIONAL, producer))
            (pending.setdefault(producer, []) if producer else committed).append(offset)
        elif producer in pending:
            marker = encode_record(0, bytes(6), struct.pack(">hh", 0, action == "commit"))
            log.append(encode_batch(offset, [marker], flags=TRANSACTIONAL | CONTROL, producer=producer))
            offsets = pending.pop(producer)
            committed += offsets if action == "commit" else []
            aborted += [(producer, offsets[0], offset)] if action == "abort" else []
    start = data.draw(st.integers(0, len(log)))
    blocks = blocks_of(b"".join(log[start:]), start, [(who, first) for who, first, last in aborted if last >= start])
    assert [record.offset for record in records_in(blocks)] == sorted(at for at in committed if at >= start)
    assert blocks[-1].next_offset == len(log)


@given(logs(), st.data())
def test_a_flipped_bit_in_any_batch_fails_the_checksum(log, data):
    encoded = [bytearray(encoded) for encoded, _, _ in log]
    number = data.draw(st.integers(0, len(log) - 1))
    victim = encoded[number]
    victim[data.draw(st.integers(17, len(victim) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    fetched = b"".join(encoded)
    assert damage_in(fetched) == (sum(map(len, encoded[:number])), DAMAGED)
    assert records_in(blocks_of(fetched)) == [record for _, records, _ in log[:number] for record in records]


@given(logs(), st.integers(0, 2**32))
def test_damage_behind_a_right_checksum_is_refused_or_stays_in_bounds(log, seed):
    chance = random.Random(seed)
    for _ in range(20):
        fetched = b""
        for encoded, _, _ in log:
            damaged = bytearray(encoded)
            for _ in range(chance.randrange(3)):
                at = chance.randrange(len(damaged))
                damaged[at : at + 1] = chance.choice([b"\xff", b"\x7f", b"\0", b"\x80" * 11, chance.randbytes(1), b""])
            fetched += chance.choice([damaged, sealed(int.from_bytes(encoded[:8]), bytes(damaged[21:]))])
        blocks = blocks_of(fetched)
        offsets = [record.offset for record in records_in(blocks)]
        assert offsets == sorted(set(offsets))
        assert all(offset < blocks[-1].next_offset for offset in offsets)
        assert not any(first <= at < first + count for first, count, _ in unreadable_in(blocks) for at in offsets)
        if damage := damage_in(fetched):
            stop, sound_start = after_damage(np.frombuffer(fetched, np.uint8), damage.start, 0, 2**50)
            assert stop <= 2**50 and damage.start < sound_start <= len(fetched)


ONE = encode_record(0, b"value")
OLD_MESSAGE = struct.pack(">qiIbb", 7, 30, 0, 1, 0) + bytes(24)


@pytest.mark.parametrize(
    ("batch", "offsets", "reason"),
    [
        (encode_batch(1, [ONE], count=2**31 - 1, last_delta=2**31 - 2), 2**31 - 1, MALFORMED),
        (encode_batch(1, [ONE, encode_record(1, b"")], count=1), 2, MALFORMED),
        (encode_batch(1, [ONE, ONE]), 2, MALFORMED),
        (encode_batch(1, [sized(b"\0\0\0\1" + varint(2**62) + b"value\0")]), 1, MALFORMED),
        (encode_batch(1, [sized(b"\0\0\0\1" + varint(-2) + b"value\0")]), 1, MALFORMED),
        (encode_batch(1, [sized(b"\0\0\0\1\1" + varint(2**62))]), 1, MALFORMED),
        (encode_batch(1, [sized(ONE[1:] + b"\0")]), 1, MALFORMED),
        (encode_batch(1, [], count=1, last_delta=0), 1, MALFORMED),
        *((encode_batch(1, [ONE], flags=codec), 1, NOT_UNPACKED) for codec in (1, 2, 3, 4, 7)),
    ],
)
def test_a_batch_with_bad_contents_is_passed_over_alone(batch, offsets, reason):
    blocks = blocks_of(encode_batch(0, [ONE]) + batch + encode_batch(2**32, [ONE]))
    assert [record.offset for record in records_in(blocks)] == [0, 2**32]
    assert unreadable_in(blocks) == [(1, offsets, reason)]
    assert sum(block.missed for block in blocks) == 3 + offsets


def flipped(batch, at):
    return batch[:at] + bytes([batch[at] ^ 0x40]) + batch[at + 1 :]


THREE = encode_batch(5, [encode_record(delta, b"value") for delta in range(3)])


@pytest.mark.parametrize(
    ("rest", "reason", "stop_offset"),
    [
        (flipped(THREE, 70), DAMAGED, 8),
        (flipped(THREE, 26), DAMAGED, 6),  # its last offset is wrong, so only its first is believed
        (flipped(THREE, 26) + encode_batch(8, [ONE]), DAMAGED, 8),
        (flipped(THREE, 16) + encode_batch(8, [ONE]), DAMAGED, 8),
        (encode_batch(4, [ONE]) + encode_batch(6, [ONE]), DAMAGED, 6),
        (sealed(5, b"short"), DAMAGED, 6),
        (OLD_MESSAGE, OLD_FORMAT, 8),
        (OLD_MESSAGE * 2 + encode_batch(9, [ONE]), OLD_FORMAT, 9),
    ],
)
def test_damage_is_found_with_its_extent(rest, reason, stop_offset):
    sound = encode_batch(4, [ONE])
    assert damage_in(sound + rest) == (len(sound), reason)
    assert after_damage(np.frombuffer(sound + rest, np.uint8), len(sound), 5, 100)[0] == stop_offset


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_highly_compressed_batches_make_bounded_blocks(codec):
    sizes = [1 << 20] * 12 + [6 << 20, 10]
    blocks = blocks_of(b"".join(encode_batch(at, [encode_record(0, bytes(n))], codec) for at, n in enumerate(sizes)))
    assert [record.value for record in records_in(blocks)] == [bytes(size) for size in sizes]
    assert all(len(block) == 1 or len(block.values.column.data) <= 4 << 20 for block in blocks)


def test_tiny_records_make_bounded_blocks():
    records = [encode_record(delta, b"") for delta in range(1000)]
    blocks = blocks_of(b"".join(encode_batch(base, records) for base in range(0, 50_000, 1000)))
    assert [len(block) for block in blocks] == [20_000, 20_000, 10_000]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_batches_that_unpack_past_the_limit_are_passed_over(codec):
    bomb = spaces_batch(257 << 20, codec)
    bombs = [base.to_bytes(8) + bomb[8:] for base in (1, 2)]
    blocks = blocks_of(b"".join([encode_batch(0, [ONE], codec), *bombs, encode_batch(3, [ONE], codec)]))
    assert [record.offset for record in records_in(blocks)] == [0, 3]
    assert unreadable_in(blocks) == [(1, 1, NOT_UNPACKED), (2, 1, NOT_UNPACKED)]
    assert not any(block.drained for block in blocks)


@pytest.mark.parametrize("offset", [0, 45_000])
def test_one_batch_of_many_records_makes_bounded_blocks(offset):
    values = [b"%d" % delta for delta in range(50_000)] + [bytes(1 << 20)] * 12
    blocks = blocks_of(encode_batch(0, [encode_record(*pair) for pair in enumerate(values)], "zstd"), offset)
    assert [(record.offset, record.value) for record in records_in(blocks)] == list(enumerate(values))[offset:]
    assert all(0 < len(block) <= 20_000 and len(block.values.column.data) <= 6 << 20 for block in blocks)


def test_a_record_with_millions_of_headers():
    headers = b"\0\0" * 3_000_000 + sized(b"trace") + sized(b"last")
    record = sized(b"\0\0\0\1" + sized(b"value") + varint(3_000_001) + headers)
    [read] = records_in(blocks_of(encode_batch(0, [record], "zstd")))
    assert (read.value, read.headers) == (b"value", (b"last", None))


def test_only_the_fields_that_are_asked_for_make_a_record_too_large():
    huge = bytes(17 << 20)
    records = [
        encode_record(0, b"value", key=huge),
        encode_record(1, b"value", headers=[(b"trace", huge)]),
        encode_record(2, b"value", headers=[(b"other", huge)]),
    ]
    batch = encode_batch(0, records, "zstd")
    assert unreadable_in(blocks_of(batch)) == [(0, 1, RECORD_TOO_LARGE), (1, 1, RECORD_TOO_LARGE)]
    assert [offset for block in blocks_of(batch, keys=False) for offset in block.offsets] == [0, 2]
    assert unreadable_in(blocks_of(batch, offset=2)) == []
