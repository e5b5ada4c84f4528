import random
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
from topstream.agents.blocks import Partition
from topstream.agents.kafka.batches import Batches, BlockMaker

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


def blocks_of(data, offset=0, aborted=()):
    batches = Batches(Partition("topic", 0), data, offset, 2**50, aborted, missed=3)
    maker = BlockMaker(keys=True, headers=HEADERS)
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
    victim = data.draw(st.sampled_from(encoded))
    victim[data.draw(st.integers(17, len(victim) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(ValueError, match="checksum"):
        blocks_of(b"".join(encoded))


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
        with suppress(ValueError):
            blocks = blocks_of(fetched)
            offsets = [record.offset for record in records_in(blocks)]
            assert offsets == sorted(set(offsets))
            assert all(offset < blocks[-1].next_offset for offset in offsets)


ONE = encode_record(0, b"value")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encode_batch(0, [ONE], count=2**31 - 1, last_delta=2**31 - 2), "fewer records than it claims"),
        (encode_batch(0, [ONE, encode_record(1, b"")], count=1), "more records than it claims"),
        (encode_batch(0, [ONE, ONE]), "out of order"),
        (encode_batch(5, [ONE]) + encode_batch(5, [ONE]), "out of order"),
        (encode_batch(0, [sized(b"\0\0\0\1" + varint(2**62) + b"value\0")]), "out of bounds"),
        (encode_batch(0, [sized(b"\0\0\0\1" + varint(-2) + b"value\0")]), "out of bounds"),
        (encode_batch(0, [sized(b"\0\0\0\1\1" + varint(2**62))]), "cut short"),
        (encode_batch(0, [sized(ONE[1:] + b"\0")]), "longer than its fields"),
        (encode_batch(0, [ONE], flags=7), "codec, 7, is unknown"),
        (encode_batch(0, [ONE], flags=3), "damaged"),
        (sealed(0, b"short"), "shorter than its header"),
        (struct.pack(">qiIbb", 0, 30, 0, 1, 0) + bytes(24), "before Kafka 0.11"),
    ],
)
def test_damage_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        blocks_of(data)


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


def test_a_batch_that_unpacks_past_the_limit_is_refused():
    megabyte = bytes(CODECS["zstd"][1](bytes(1 << 20)))
    with pytest.raises(ValueError, match="more than 256 MiB"):
        blocks_of(encode_batch(0, [megabyte * 257], flags=4))
