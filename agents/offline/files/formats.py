"""This finds a file's format and reads it. Each reader is imported on first use, so that small jobs start quickly."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import BinaryIO

from ....config.settings import Ranking, Source
from ...decode.events import Events
from ...decode.reject_reasons import EMPTY, MAX_RECORD_BYTES, REASON_TEXTS
from ...extract.extractor import paths_used
from ..source import EventBlock
from .lines import NumberedRecords, numbered_lines
from .options import FileOptions
from .streams import as_utf8, decompressed

_SUFFIX = re.compile(r"\.(?:(csv|tsv|tab)|json|jsonl|ndjson)(\.(gz|zst|bz2|xz|lz4))?$", re.IGNORECASE)
_PARQUET_MAGIC = b"PAR1\x15"
_HAS_JSON = re.compile(rb'(.*\n){0,20}?[ \t\r]*(\{\s*["}]|\[\s*[{\]])')
# An array, an object whose members go on below its first line, or objects with no line end between them.
_NOT_ONE_A_LINE = re.compile(rb'\s*+(\[\s*+([{\]]|null)|\{(.*[\[{,])?[ \r]*+\n(\s*+"|[ \t]++\{)|\{.*\} ?\{")')
_STRAY_BYTES = "some text is not UTF-8, and is counted as \\xNN: pass --encoding if it is, say, windows-1252"


def file_blocks(
    name: str, file: BinaryIO, source: Source, ranking: Ranking, options: FileOptions
) -> Iterator[EventBlock]:
    """Reads a file or a pipe as a bounded source, with the fields that the ranking uses."""
    paths = paths_used(source, [ranking])
    format = options.format or ("text" if source.pattern else "json" if options.records else None)
    if format in (None, "parquet") and _is_parquet(file):
        from .parquet_file import parquet_blocks

        return (yield from parquet_blocks(file, paths))
    chunks = decompressed(file)
    head = next(chunks, b"")
    if format == "parquet" or (format is None and head.startswith(_PARQUET_MAGIC)):
        from .parquet_file import spooled_blocks

        return (yield from spooled_blocks(chain([head], chunks), paths))

    chunks = as_utf8(head, chunks, options.encoding)
    head = next(chunks, b"")
    chunks = chain([head], chunks)
    notes = [_STRAY_BYTES] if options.encoding is None and not _is_utf8(head) else []
    if (format or _guessed_format(name, head)) in ("csv", "tsv"):
        from .csv.fields import csv_blocks

        yield from csv_blocks(chunks, paths, source, ranking, options)
    elif source.pattern:
        from ...decode.text import TextDecoder

        decoder = TextDecoder(source.pattern, paths)
        for lines, numbers in numbered_lines(chunks):
            yield EventBlock(_without_blanks(decoder.decode(lines)), numbers, notes=notes)
    elif format == "jsonl" or not (options.records or _NOT_ONE_A_LINE.match(head)):
        yield from _json_blocks(numbered_lines(chunks), paths, options, notes)
    else:
        from .json_documents import numbered_records

        yield from _json_blocks(numbered_records(chunks, options.records), paths, options, notes)


def _guessed_format(name: str, head: bytes) -> str:
    suffix = _SUFFIX.search(name)
    return "csv" if (suffix[1] if suffix else not _HAS_JSON.match(head)) else "json"


def _json_blocks(
    numbered: Iterator[NumberedRecords], paths: Sequence[str], options: FileOptions, notes: list[str]
) -> Iterator[EventBlock]:
    from ...decode.json.decoder import JsonDecoder

    decoder = JsonDecoder(paths)
    for records, lines in numbered:
        if options.records is None and lines[0] == 1 and records.offsets[1] > MAX_RECORD_BYTES:
            notes = [*notes, "if the records are an array inside one document, name it with --records"]
        yield EventBlock(_without_blanks(decoder.decode(records)), lines, notes=notes, json_records=records)


def _without_blanks(events: Events) -> Events:
    """In a file, a blank line is no record, and so no reject."""
    undecodable = {reason: it for reason, it in events.undecodable.items() if reason != REASON_TEXTS[EMPTY]}
    return replace(events, undecodable=undecodable)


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
