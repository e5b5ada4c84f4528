"""This turns a file or a pipe into chunks of UTF-8. Nothing here seeks, or reads anything twice."""

import codecs
import io
import lzma
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa

from ...failures import FatalError

CHUNK_BYTES = 2**20  # a chunk and its decoded objects stay in the processor's cache
_MAGIC_BYTES = 10
_XZ_MEMORY_BYTES = 2**29  # a header may ask for 4 GiB; `xz -9` needs 65 MiB
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ",
}
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_NOT_TEXT = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "it is a workbook or a zip archive: save the sheet as CSV, or unpack it",
    rb"(?s).{257}ustar[ \0][ 0]": "it is a tar archive: unpack it, or pipe it through tar -xO",
    rb"Obj\x01": "it is an Avro container, which is not supported",
    rb"([^\0]\0){4}": "it looks like UTF-16 with no byte-order mark: pass --encoding utf-16-le",
    rb"(\0[^\0]){4}": "it looks like UTF-16 with no byte-order mark: pass --encoding utf-16-be",
}


def decompressed(file: BinaryIO) -> Iterator[bytes]:
    """Yields chunks of about CHUNK_BYTES. The first bytes say whether and how the file is compressed."""
    magic = file.read(_MAGIC_BYTES)
    compression = next((name for name, pattern in _COMPRESSIONS.items() if re.match(pattern, magic)), None)
    stream: Any = io.BufferedReader(_Rejoined(magic, file))
    if compression is None:
        yield from _chunks(stream)
        return
    try:
        chunks = _xz_chunks(stream) if compression == "xz" else _chunks(pa.CompressedInputStream(stream, compression))
        yield from filter(None, chunks)
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise FatalError(
            f"the {compression} data is cut short or damaged, or needs too much memory ({error})"
        ) from None


def as_utf8(head: bytes, rest: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """Recodes the chunks as UTF-8. A byte-order mark settles the encoding, and is dropped."""
    if head.startswith(codecs.BOM_UTF8):
        return chain([head.removeprefix(codecs.BOM_UTF8)], rest)
    encoding = next((name for name, marks in _BYTE_ORDER_MARKS.items() if head.startswith(marks)), encoding)
    for pattern, cause in _NOT_TEXT.items() if encoding is None else ():
        if re.match(pattern, head):
            raise FatalError(cause)
    if encoding in (None, "utf-8"):
        return chain([head], rest)
    texts = codecs.iterdecode(chain([head], rest), encoding, "backslashreplace")
    return (text.encode(errors="backslashreplace") for text in texts)


def _chunks(stream: Any) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK_BYTES), b"")


def _xz_chunks(stream: BinaryIO) -> Iterator[bytes]:
    """Unpacks xz streams one after another. `lzma.open` would take a damaged second stream for the end of the file."""
    decoder = lzma.LZMADecompressor(memlimit=_XZ_MEMORY_BYTES)
    for data in _chunks(stream):
        while data := (data.lstrip(b"\0") if decoder.eof else data):  # zeros may pad the gap between streams
            decoder = lzma.LZMADecompressor(memlimit=_XZ_MEMORY_BYTES) if decoder.eof else decoder
            yield decoder.decompress(data, CHUNK_BYTES)
            while not (decoder.eof or decoder.needs_input):
                yield decoder.decompress(b"", CHUNK_BYTES)
            data = decoder.unused_data
    if not decoder.eof:
        raise EOFError("no end marker")


class _Rejoined(io.RawIOBase):
    """This is a stream with its first bytes put back."""

    def __init__(self, first: bytes, rest: BinaryIO) -> None:
        self._first: Any = io.BytesIO(first)
        self._rest: Any = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._first.readinto(buffer) or self._rest.readinto(buffer)
