import bz2
import gzip
import io
import lzma
import random
import zlib

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.offline.jobs import counts, counts_of, finished
from topstream.agents.failures import FatalError
from topstream.agents.offline.files.lines import KEPT_BYTES, numbered_lines, whole_lines
from topstream.agents.offline.files.streams import decompressed

COMPRESSORS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}
NOISE = random.Random(1).randbytes(20_000).hex().encode()


@pytest.mark.parametrize("name", COMPRESSORS)
def test_compressed_files_may_be_joined_end_to_end(name):
    joined = COMPRESSORS[name](NOISE) + COMPRESSORS[name](b"more")
    assert b"".join(decompressed(io.BytesIO(joined))) == NOISE + b"more"
    assert b"".join(decompressed(io.BytesIO(COMPRESSORS[name](b"")))) == b""


@pytest.mark.parametrize("name", COMPRESSORS)
@pytest.mark.parametrize("kept_bytes", [11, 5000, -1])
def test_a_compressed_file_that_is_cut_short_is_an_error(name, kept_bytes):
    with pytest.raises(FatalError, match=f"the {name} data is cut short or damaged"):
        list(decompressed(io.BytesIO(COMPRESSORS[name](NOISE)[:kept_bytes])))


@pytest.mark.parametrize("name", ["gzip", "bz2", "xz"])
@pytest.mark.parametrize("whole_members", [0, 1])
def test_a_flipped_bit_is_an_error(name, whole_members):
    damaged = bytearray(whole := COMPRESSORS[name](NOISE))
    damaged[500] ^= 4
    with pytest.raises(FatalError, match="damaged"):
        list(decompressed(io.BytesIO(whole * whole_members + damaged)))


@given(st.lists(st.text("a\r\n", max_size=6).map(str.encode), max_size=8))
def test_lines_are_the_same_however_the_text_is_cut(chunks):
    found = [pair for lines, numbers in numbered_lines(chunks) for pair in zip(numbers, lines.to_list(), strict=True)]
    assert found == list(enumerate(b"".join(chunks).splitlines(keepends=True), 1))


def test_an_endless_line_is_not_kept_and_costs_no_other():
    megabyte = b"x" * 2**20
    assert max(map(len, whole_lines([megabyte] * 40))) < KEPT_BYTES + len(megabyte)
    job = finished(b'{"a":1}\n{"a":"' + megabyte * 12 + b'"}\n{"a":1}', item="a")
    assert counts_of(job) == {1: 2}
    assert "larger than 8 MiB (at file line 2)" in job.tally.summary()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ['{"é":"ü語"}\r\n' * 30, "é,b\r\n" + "ü語,1\r\n" * 30])
def test_a_byte_order_mark_settles_the_encoding(encoding, text):
    assert counts(("\ufeff" + text).encode(encoding), chunk_bytes=101, item="é") == {"ü語": 30}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04....", "save the sheet as CSV"),
        (b"x" * 257 + b"ustar\x0000", "tar archive"),
        ("item,b\n".encode("utf-16-le"), "--encoding utf-16-le"),
    ],
)
def test_what_is_not_text_is_named(content, cause):
    with pytest.raises(FatalError, match=cause):
        finished(content, item="item")


def test_an_xz_header_cannot_claim_gigabytes():
    content = bytearray(lzma.compress(b'{"a":1}\n'))
    assert content[14:16] == b"\x21\x01"  # the block's filter, whose one property is the size of its dictionary
    content[16] = 38  # 2 GiB
    content[20:24] = zlib.crc32(content[12:20]).to_bytes(4, "little")
    with pytest.raises(FatalError, match="Memory usage limit"):
        finished(bytes(content), item="a")
