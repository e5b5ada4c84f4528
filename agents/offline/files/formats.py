"""Which reader a file needs. A format's module is imported only when one is met, so that small jobs start quickly."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import BinaryIO

from ....config.settings import Ranking, Source
from ...decode.events import Events
from ...decode.reject_reasons import EMPTY_REASON, MAX_RECORD_BYTES
from .batches import Batch, FileOptions
from .lines import numbered_lines
from .streams import as_utf8, decompressed

_SUFFIX = re.compile(r"\.(?:(csv|tsv|tab)|json|jsonl|ndjson)(\.(gz|zst|bz2|xz|lz4))?$", re.IGNORECASE)
_PARQUET_MAGIC = b"PAR1\x15"
_HAS_JSON = re.compile(rb'(.*\n){0,20}?[ \t\r]*(\{\s*["}]|\[\s*[{\]])')
# An array, an object whose members go on below its first line, or objects with no line end between them.
_NOT_ONE_A_LINE = re.compile(rb'\s*+(\[\s*+([{\]]|null)|\{(.*[\[{,])?[ \r]*+\n(\s*+"|[ \t]++\{)|\{.*\} ?\{")')
_STRAY_BYTES = "some text is not UTF-8, and is counted as \\xNN: pass --encoding if it is, say, windows-1252"


def batches_of(
    name: str, file: BinaryIO, paths: Sequence[str], source: Source, ranking: Ranking, options: FileOptions
) -> Iterator[Batch]:
    format = options.format or ("text" if source.pattern else "json" if options.records else None)
    if format in (None, "parquet") and _is_parquet(file):
        from .parquet_file import parquet_batches

        return parquet_batches(file, paths)
    chunks = decompressed(file)
    head = next(chunks, b"")
    if format == "parquet" or (format is None and head.startswith(_PARQUET_MAGIC)):
        from .parquet_file import spooled_batches

        return spooled_batches(chain([head], chunks), paths)

    chunks = as_utf8(head, chunks, options.encoding)
    head = next(chunks, b"")
    chunks = chain([head], chunks)
    if format is None:
        suffix = _SUFFIX.search(name)
        format = "csv" if (suffix[1] if suffix else not _HAS_JSON.match(head)) else "json"
    if format in ("csv", "tsv"):
        from .csv.fields import csv_batches

        return csv_batches(chunks, paths, source, ranking, options)

    notes = [_STRAY_BYTES] if options.encoding is None and not _is_utf8(head) else []
    if source.pattern:
        return _text_batches(chunks, paths, source.pattern, notes)
    is_lines = format == "jsonl" or not (options.records or _NOT_ONE_A_LINE.match(head))
    return _json_batches(chunks, paths, options.records, notes, is_lines=is_lines)


def _text_batches(chunks: Iterator[bytes], paths: Sequence[str], pattern: str, notes: list[str]) -> Iterator[Batch]:
    from ...decode.text import TextDecoder

    decoder = TextDecoder(pattern, paths)
    for lines, numbers in numbered_lines(chunks):
        yield Batch(_without_blanks(decoder.decode(lines)), numbers, notes=notes)


def _json_batches(
    chunks: Iterator[bytes], paths: Sequence[str], array: str | None, notes: list[str], *, is_lines: bool
) -> Iterator[Batch]:
    from ...decode.json.decoder import JsonDecoder

    if is_lines:
        numbered = numbered_lines(chunks)
    else:
        from .json_documents import numbered_records

        numbered = numbered_records(chunks, array)
    decoder = JsonDecoder(paths)
    for records, lines in numbered:
        if array is None and lines[0] == 1 and records.offsets[1] > MAX_RECORD_BYTES:
            notes = [*notes, "if the records are an array inside one document, name it with --records"]
        yield Batch(_without_blanks(decoder.decode(records)), lines, notes=notes, json_records=records)


def _without_blanks(events: Events) -> Events:
    return replace(events, undecodable={why: it for why, it in events.undecodable.items() if why != EMPTY_REASON})


def _is_parquet(file: BinaryIO) -> bool:
    """Whether this is a Parquet file that can be read where it lies."""
    if not file.seekable() or file.tell():
        return False
    magic = file.read(len(_PARQUET_MAGIC))
    file.seek(0)
    return magic == _PARQUET_MAGIC


def _is_utf8(head: bytes) -> bool:
    try:
        head.decode()
    except UnicodeDecodeError as error:
        return error.reason == "unexpected end of data"
    return True
