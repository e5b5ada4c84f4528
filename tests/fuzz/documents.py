"""JSON documents that hold many records, judged by Python's `json`."""

import json
import re

from tests.fuzz.mutation import TOKENS, mutated, noting
from topstream.agents.failures import FatalError
from topstream.agents.offline.files.json_documents import numbered_records

RECORDS = [{"a": 'quo"te ]}', "b": [[], {}]}, {"a": {"rows": [0]}}, "back\\", 1.5, None, [1, [2]], "é"]
DOCUMENTS = [RECORDS, {"ab": [0], "a": {"row": "rows", "rows": RECORDS, "z": {"rows": [0]}}}, {"rows": 1, "a": RECORDS}]
SEEDS = [json.dumps(it, indent=indent, ensure_ascii=False).encode() for it in DOCUMENTS for indent in (None, 1)]
SEEDS += [SEEDS[2] + b"\r\n" + SEEDS[3], SEEDS[0] + SEEDS[4], b'[] {"a":[]}', b"[1]"]
STRUCTURE = [*TOKENS, b'"a":', b'"rows":', b'"a":[7],', b"[],", b"{},", b'\\"', b"\\\\"]
# Objects become tuples of their members, which keeps a key that is there twice.
DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_constant=int)
SPACE = re.compile(r"[ \t\r\n]*")
REFUSED = "refused"


def document_cases(generator):
    while True:
        data, path = mutated(generator, SEEDS, STRUCTURE), generator.choice([None, "a", "a.rows"])
        chunk_bytes = generator.choice([1, 7, generator.randrange(1, 200)])
        with noting((data, path, chunk_bytes)):
            found = _scanned(data, path, len(data) + 1)
            assert _scanned(data, path, chunk_bytes) == found, "the size of the chunks changed the records"
            if (documents := _documents(data)) is not None:
                _check(found, documents, path, data.split(b"\n"))
        yield 1


def _scanned(data, path, chunk_bytes):
    chunks = [data[at : at + chunk_bytes] for at in range(0, len(data), chunk_bytes)]
    try:
        blocks = list(numbered_records(chunks, path))
    except FatalError:
        return REFUSED
    return [pair for records, lines in blocks for pair in zip(lines.tolist(), records.to_list(), strict=True)]


def _documents(data):
    """The arrays and objects that follow one another in the data, or None if it holds anything else."""
    text, documents, at = data.decode("latin-1"), [], 0
    while (at := SPACE.match(text, at).end()) < len(text):
        try:
            document, at = DECODER.raw_decode(text, at)
        except ValueError:
            return None
        if not isinstance(document, list | tuple):
            return None
        documents.append(document)
    return documents


def _check(found, documents, path, lines):
    if path:
        values = documents
        for key in path.split("."):
            values = [member for it in values if isinstance(it, tuple) for name, member in it if name == key]
        arrays = [value for value in values if isinstance(value, list)]
    else:
        arrays = [document if isinstance(document, list) else [document] for document in documents]
    if path and not arrays:
        assert found == REFUSED
        return
    assert found != REFUSED
    records = [DECODER.decode(record.decode("latin-1")) for _, record in found]
    assert records == [element for array in arrays for element in array]
    assert all(record.split(b"\n")[0] in lines[line - 1] for line, record in found), "a record has the wrong line"
