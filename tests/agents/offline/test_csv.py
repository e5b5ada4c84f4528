import csv
import io
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agents.offline.jobs import counts, counts_of, finished
from topstream.agents.failures import FatalError
from topstream.agents.offline.files.csv.fields import _typed
from topstream.agents.offline.files.csv.layout import Dialect, Layout
from topstream.agents.offline.files.csv.rows import RowReader
from topstream.sketches.items.codec import decode_all
from topstream.sketches.native.column import Column

CLEAN = 'note,product,price\nx,Café,1234.5\n,"Tea, green",3\n"a ""b""",Café,12000\n'
SUMS = {"Café": 13234.5, "Tea, green": 3}
BY_PRICE = {"name": "file.csv", "item": "product", "weight": "price"}
SAVED_OTHERWISE = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", '\n\n  \n,,\n"","",""\n'),
    "title": "Sales, by product\n\n" + CLEAN,
    "title that is a column's name": "Product,,\n" + CLEAN,
    "details": "# Exported: today\n# By: us, for you\n" + CLEAN,
    "header in other letters": CLEAN.replace("product,price", "PRODUCT , Price\u00a0"),
    "last separator": CLEAN.replace("\n", ",\n"),
    "last separator in rows only": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "short rows": CLEAN.replace("price", "price,more"),
    "spaces": 'note, product, price\nx, Café , 1234.5\n, "Tea, green", 3\ny, "Café", 12000\n',
    "semicolons": "sep=;\nnote;product;price\na, b, c, d;Café;1.234,5\na, b, c, d;Tea, green;3\n;Café;12.000\n",
    "tabs": "note\tproduct\tprice\na, b, c\tCafé\t1,234.5\na, b\tTea, green\t3\na, b, c\tCafé\t12,000\n",
    "tabs with no quoting": 'note\tproduct\tprice\n"a\tCafé\t1234.5\n5" x\tTea, green\t3\n"a" b\tCafé\t12000\n',
    "bars": "note|product|price\n|Café|1\u00a0234,5\n|Tea, green|3\n|Café|12 000\n",
    "backslashes": CLEAN.replace('""b""', '\\"b\\", c'),
    "apostrophes": "note,product,price\n't Hooft,Café,1234.5\nJones',Café,12000\n" + CLEAN.splitlines()[2],
    "single quotes": "'note','product','price'\n'x','Café',13234.5\n'y','Tea, green',3\n",
    "line ends in cells": CLEAN.replace("x,", '"x\n\ny,z",').replace("note", '"a\nnote"'),
}


def rows_of(text, block_lines, width=3):
    """Each row's cells or reject, by line."""
    lines = text.encode().splitlines(keepends=True)
    blocks = [b"".join(lines[at : at + block_lines]) for at in range(0, len(lines), block_lines)]
    reader = RowReader(Layout(Dialect(","), [f"name{at}" for at in range(width)], 1, 1), range(width))
    found = {}
    for cells in reader.read([b"header\n", *blocks]):
        rows = zip(*([cell.decode().strip() for cell in column.to_list()] for column in cells.columns), strict=True)
        found |= dict(zip((cells.rows + cells.first_line).tolist(), rows, strict=True))
        found |= {at + cells.first_line: reason for reason, ats in cells.refused.items() for at in ats.tolist()}
    return found


@pytest.mark.parametrize("content", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_a_file_as_people_save_it_gives_the_clean_result(content):
    assert counts(content, **BY_PRICE) == SUMS


@settings(max_examples=300)
@given(st.lists(st.tuples(*[st.text('aé ,"\n\r', max_size=4)] * 3), max_size=8), st.integers(1, 5), st.booleans())
def test_rows_are_read_as_they_were_written(rows, block_lines, quote_all):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL).writerows(rows)
    found = rows_of(text.getvalue(), block_lines)
    assert list(found.values()) == [tuple(map(str.strip, row)) for row in rows if "".join(row).strip()]


@settings(max_examples=500)
@given(st.lists(st.lists(st.text('a "', max_size=4), min_size=2, max_size=4).map(",".join), max_size=8))
def test_broken_rows_are_read_the_same_in_any_block(lines):
    text = "\n".join(lines) + "\n"
    assert rows_of(text, 1) == rows_of(text, 3) == rows_of(text, 100)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ('x,"Tea,5', "a quote that is never closed"),
        ('x,Tea,"5', "a quote that is never closed"),
        ("x,Tea, green,5", "more cells than the header"),
        ("(3 rows)", "no separator"),
        ("\ufeffnote,product,price", "repeats the header"),
        ("x,Tea,$5", "the weight price is not a number"),
        ("x,Tea,1,2,3", "more cells than the header"),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [200, 10**6])
@pytest.mark.parametrize("later", ["x,Tea,1\n", '"x",Tea,1\n'])
def test_a_bad_row_costs_no_other(row, reason, chunk_bytes, later):
    job = finished(CLEAN + "x,Tea,1\n" * 200 + row + "\n" + later * 100, chunk_bytes=chunk_bytes, **BY_PRICE)
    assert counts_of(job) == SUMS | {"Tea": 300}
    assert re.fullmatch(rf"304 records read, 1 left out: .*{reason}.* \(at file.csv line 205\)", job.tally.summary())


def test_a_total_below_the_table_is_left_out_but_a_company_of_that_name_is_not():
    job = finished(CLEAN + "Total,,13237.5\n\n", **BY_PRICE)
    assert counts_of(job) == SUMS
    assert "the last row is a total" in job.tally.summary()
    assert counts("product,price,country\nTotal,1,\nTotal,2,France\n", **BY_PRICE) == {"Total": 3}


def test_what_was_passed_over_is_noted():
    assert "the header is on line 3" in str(finished(SAVED_OTHERWISE["title"], **BY_PRICE).notes)
    assert "fewer cells" in str(finished(SAVED_OTHERWISE["short rows"], **BY_PRICE).notes)
    assert not finished(CLEAN, **BY_PRICE).notes


def test_one_column_has_no_separator():
    assert counts("name\nDoe, Jo\n\nx;y\nname\n", item="name") == {"Doe, Jo": 1, "x;y": 1, "name": 1}


def test_any_separator_can_be_named():
    assert counts("a:b\n1,2:3\n", item="a", options={"delimiter": ":"}) == {"1,2": 1}


@pytest.mark.parametrize("name", ['a"; DROP TABLE x; --', "Invoice No.", "geo.city", "Cost Total $", "*", "$key"])
def test_a_column_may_have_any_name(name):
    text = io.StringIO()
    csv.writer(text).writerows([["id", name], [1, "x"]])
    assert counts(text.getvalue(), item=name) == {"x": 1}


@pytest.mark.parametrize(
    ("content", "item", "message"),
    [
        (CLEAN, "produtc", "line 1 has no column produtc; did you mean product?"),
        ("name,role\nann,admin\nbob,user\ncy,admin\n", "user", "no column user; choose from name, role"),
        ("a,b,a\n1,2,3\n", "a", "several columns are named a"),
        ("1.2.3.4 - - GET /\n", "client", "a log needs --pattern"),
        ("Größe,b\n1,2\n".encode("cp1252"), "Größe", "pass --encoding"),
        (CLEAN.encode("cp1252"), "product", "line 2 is not UTF-8: pass --encoding"),
    ],
)
def test_errors_name_their_cause(content, item, message):
    with pytest.raises(FatalError, match=re.escape(message)):
        finished(content, item=item)


def test_an_encoding_can_be_named():
    assert counts(CLEAN.encode("cp1252"), options={"encoding": "cp1252"}, **BY_PRICE) == SUMS
    assert "Caf\\xe9" in counts(CLEAN.encode("cp1252"), options={"encoding": "utf-8"}, **BY_PRICE)


def test_a_cell_is_a_number_only_if_nothing_is_lost():
    texts = ["007", "1.10", "1.00", "1e3", "+49", "-0", "12345678901234567890", "12345678901234567891", "null", "NA"]
    content = "id,b\n" + "".join(f"{cell},1\n" for cell in [*texts, "7", "1.1", "-3", ""])
    assert counts(content, item="id") == dict.fromkeys([*texts, 7, 1.1, -3, None], 1)


@given(st.lists(st.from_regex(r"-?[0-9]{0,17}(\.0{0,5}[0-9]{0,17})?", fullmatch=True) | st.text("0.-e1", max_size=5)))
def test_every_cell_prints_as_it_was_written(cells):
    items = decode_all(_typed(Column.of([cell.encode() for cell in cells]), with_numbers=True))
    for cell, item in zip(cells, items, strict=True):
        assert cell in ([""] if item is None else [str(item), f"{item}.0"] if type(item) is int else [str(item)])


def test_conditions_and_derivations_see_what_was_written():
    content = 'status,size\n200,"1,500.5"\n200.0,3\n404,2000\n1.5,1\n'
    assert counts(content, item="status", where={"status": 200}) == {200: 2}
    assert counts(content, item="status", where={"size": {"gt": 1000}}) == {200: 1, 404: 1}
    assert counts(content, item="status", where={"status": {"prefix": "1."}}) == {"1.5": 1}
    assert counts(content, item={"field": "status", "extract": "^."}) == {"2": 2, "4": 1, "1": 1}
    assert counts("version,b\n1.5,x\n1.2.3,x\n", item="version", where={"version": {"not": 1.5}}) == {"1.2.3": 1}


@pytest.mark.parametrize(
    ("content", "message", "with_point", "with_comma"),
    [
        ('product,price\nx,"1,234"\n', "line 2: 1,234 in price could have decimals or thousands", 1234, 1.234),
        ("product;price\nx;5\nx;1.234\n", "line 3: 1.234 in price could have decimals or thousands", 6.234, 1239),
        ("product;price\nx;1.5\nx;2,5\n", "line 3: 2,5 in price has another decimal mark", 1.5, 2.5),
    ],
)
def test_no_decimal_mark_is_guessed(content, message, with_point, with_comma):
    with pytest.raises(FatalError, match=message):
        finished(content, **BY_PRICE)
    assert counts_of(finished(content, options={"decimal": "."}, **BY_PRICE)) == {"x": with_point}
    assert counts_of(finished(content, options={"decimal": ","}, **BY_PRICE)) == {"x": with_comma}


def test_a_decimal_comma_far_down_is_not_mixed_with_the_points_above_it():
    with pytest.raises(FatalError, match="line 303: 2,5"):
        finished("product,price\nx,1.234\n" + "x,1\n" * 300 + 'x,"2,5"\n', chunk_bytes=100, **BY_PRICE)


@settings(max_examples=30)
@given(st.lists(st.integers(0, 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_money_in_any_spelling(cents, marks):
    cells = (f"{it / 100:,.2f}".translate(str.maketrans(",.", marks)) for it in cents)
    content = "product;price\n" + "".join(f"p{at};{cell}\n" for at, cell in enumerate(cells))
    assert Counter(counts(content, **BY_PRICE)) == Counter({f"p{at}": it / 100 for at, it in enumerate(cents)})


def test_a_line_too_long_to_keep_is_a_reject_even_if_its_start_is_blank():
    job = finished("a,b\n1,2\n" + " " * 11 * 2**20 + "x" + " " * 2 * 2**20 + ",\n1,2\n", item="a")
    assert (
        job.tally.summary() == "3 records read, 1 left out: 1 because the record is larger than 8 MiB (at file line 3)"
    )
