"""Small Parquet files that unpack to a lot. The limits are scaled down, so that the files can be small too."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.agents.offline.jobs import counts, counts_of, finished
from topstream.agents.failures import FatalError
from topstream.agents.offline.files import parquet_file

LONG, ROWS = "x" * 60_000, 600
REPEATED = pa.DictionaryArray.from_arrays(np.repeat([0, 1], ROWS), ["short", LONG])  # the short ones come first


def parquet(column, **options):
    content = io.BytesIO()
    pq.write_table(pa.table({"a": column}), content, compression="zstd", **options)
    return content.getvalue()


def lists(values, size):
    """The first list is empty."""
    return pa.ListArray.from_arrays([0, *range(0, len(values) + 1, size)], values)


FILES = {
    "dictionary": lambda: (parquet(REPEATED, store_schema=False), "a"),
    "dictionary type": lambda: (parquet(REPEATED), "a"),
    "plain": lambda: (parquet(REPEATED.dictionary_decode(), use_dictionary=False, write_batch_size=8), "a"),
    "delta": lambda: (
        parquet(REPEATED.dictionary_decode(), use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
        "a",
    ),
    "fixed size": lambda: (parquet(pa.array([LONG.encode()] * 2 * ROWS, pa.binary(len(LONG)))), "a"),
    "struct": lambda: (parquet(pa.StructArray.from_arrays([REPEATED], ["b"]), store_schema=False), "a.b"),
    "list": lambda: (parquet(lists(REPEATED, 2), store_schema=False), "a[]"),
    "map": lambda: (
        parquet(pa.MapArray.from_arrays(range(2 * ROWS + 1), ["k"] * 2 * ROWS, REPEATED.dictionary_decode())),
        "a.k",
    ),
    "run lengths": lambda: (parquet(lists(pa.array(np.zeros(4_000_000, np.int64)), 4000)), "a[]"),
}


@pytest.mark.parametrize("kind", FILES)
def test_memory_does_not_grow_with_what_a_file_unpacks_to(kind, monkeypatch):
    content, path = FILES[kind]()
    monkeypatch.setattr("topstream.agents.offline.files.parquet_rows._READ_BYTES", 2**22)
    monkeypatch.setattr("topstream.agents.offline.files.parquet_rows._BLOCK_BYTES", 2**20)
    before, values = pa.total_allocated_bytes(), 0
    for block in parquet_file.parquet_blocks(io.BytesIO(content), [path]):
        items = block.events.fields[path].items
        assert len(items.packed()) < 2**21 and pa.total_allocated_bytes() - before < 2**24
        values += len(items)
    assert values == (4_000_000 if kind == "run lengths" else 2 * ROWS)


def test_many_long_values_are_read_in_blocks_of_a_few_megabytes():
    content = parquet(REPEATED, store_schema=False)
    sizes = [
        len(it.events.fields["a"].items.packed()) for it in parquet_file.parquet_blocks(io.BytesIO(content), ["a"])
    ]
    assert max(sizes) < 9 * 2**20
    job = finished(content, item="a")
    assert (counts_of(job), job.tally.rejected) == ({"short": ROWS}, ROWS)
    assert f"(first at file row {ROWS + 1})" in job.tally.summary()


@pytest.mark.parametrize("path", ["a[]", "a.k"])
def test_a_huge_row_is_a_reject_that_is_never_unpacked(path):
    """The second row takes 600 MB."""
    offsets, values = [0, 1, 10_000 + 1, 10_000 + 2], REPEATED.take(np.repeat([0, ROWS, 0], [1, 10_000, 1]))
    keys = pa.repeat("k", len(values))
    column = (
        pa.ListArray.from_arrays(offsets, values) if path == "a[]" else pa.MapArray.from_arrays(offsets, keys, values)
    )
    job = finished(parquet(column, store_schema=False), item=path)
    assert counts_of(job) == {"short": 2}
    assert "1 because the row takes more than 64 MiB (at file row 2)" in job.tally.summary()


def test_lists_that_could_never_be_read_are_refused_by_the_index(monkeypatch):
    monkeypatch.setattr("topstream.agents.offline.files.parquet_rows._READ_BYTES", 2**10)
    with pytest.raises(FatalError, match="are too long"):
        finished(parquet(pa.array([[0] * 100])), item="a[]")


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["x", None], pa.string_view()),
        pa.array(["x", None], pa.json_()),
        pa.array([["x"], None], pa.large_list(pa.string())),
        pa.array([["x"], ["x"]], pa.list_(pa.string(), 1)),
        pa.array([["x"], None], pa.list_view(pa.string())),
    ],
    ids=lambda column: str(column.type),
)
def test_rarer_types_are_measured_too(column, monkeypatch):
    monkeypatch.setattr("topstream.agents.offline.files.parquet_rows._BLOCK_BYTES", 2**12)
    many = pa.concat_arrays([column] * 1000)
    assert counts(parquet(many), item="a[]") == {"x": len(many) - many.null_count}
