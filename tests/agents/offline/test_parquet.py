import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.agents.offline.jobs import counts, finished
from topstream.agents.failures import FatalError

ORDERS = [
    {"id": 1, "geo": {"city": "Ulm"}, "a.b": 1.5, "tags": ["x", "y"], "lines": [{"sku": "s", "n": 2}, None]},
    {"id": None, "geo": None, "a.b": None, "tags": None, "lines": []},
    {"id": 3, "geo": {"city": None}, "a.b": 2.0, "tags": ["x", None], "lines": [{"sku": "s", "n": 5}]},
]


def parquet(table):
    content = io.BytesIO()
    pq.write_table(table, content, row_group_size=2)
    return content.getvalue()


@pytest.mark.parametrize("item", ["id", "id[]", "geo.city", "a.b", "tags", "tags[]", ["id", "lines[].sku"]])
@pytest.mark.parametrize("weight", [None, "id"])
def test_paths_mean_what_they_mean_in_json(item, weight):
    expected = counts(json.dumps(ORDERS), item=item, weight=weight)
    assert expected
    assert counts(parquet(pa.Table.from_pylist(ORDERS)), item=item, weight=weight) == expected


@pytest.mark.parametrize(
    ("array", "item"),
    [
        (pa.array([1_704_189_600_000_000_001], pa.timestamp("ns")), "2024-01-02T10:00:00.000000001"),
        (pa.array([datetime(2024, 1, 2, tzinfo=UTC)], pa.timestamp("ms", "Asia/Tokyo")), "2024-01-02T00:00:00.000Z"),
        (pa.array([date(2024, 1, 2)]), "2024-01-02"),
        (pa.array([Decimal("12.50")]), "12.50"),
        (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        (pa.array(["x"]).dictionary_encode(), "x"),
        (pa.array([b"\xff"]), "\\xff"),
        (pa.array([b"\xff"]).view(pa.string()), "\\xff"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_types_as_items(array, item):
    column = pa.chunked_array([array, pa.nulls(1, array.type)])
    assert counts(parquet(pa.table({"Value": column})), item="value") == {item: 1, None: 1}


def test_a_map_is_an_object():
    labels = pa.array([[("app.name", "x")], [("other", "y")], None], pa.map_(pa.string(), pa.string()))
    assert counts(parquet(pa.table({"labels": labels})), item="labels.app.name") == {"x": 1, None: 2}


def test_compressed_as_a_whole():
    assert counts(gzip.compress(parquet(pa.Table.from_pylist(ORDERS))), item="id") == {1: 1, 3: 1, None: 1}


def test_errors_name_their_cause():
    content = parquet(pa.Table.from_pylist(ORDERS))
    for item, meant in [("geo.ciyt", "geo.city"), ("tgas", "tags"), ("lines.sku", r"lines\[\].sku")]:
        with pytest.raises(FatalError, match=f"no column {item}; did you mean {meant}"):
            finished(content, item=item)
    with pytest.raises(FatalError, match="cut short"):
        finished(content[:-20], item="id")
    assert "is an object (first at file row 1)" in finished(content, item="geo").tally.summary()
