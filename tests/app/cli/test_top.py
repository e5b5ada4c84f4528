import csv
import gzip
import io
import json
import os
import pty
import random
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from tests.support.oracle import assert_true_to
from tests.support.real_data import real_data
from topstream.app.cli.main import cli

EDITS = "wikiticker-2015-09-12-sampled.json.gz"
TOP = [sys.executable, "-c", "from topstream.app.cli.main import main; main()", "top"]
REQUESTS = [
    {"client": "10.0.0.1", "method": "GET", "url": "/A/1", "status": 200, "bytes": 5, "time": "2024-03-30 23:30:00"},
    {"client": "10.0.0.2", "method": "POST", "url": "/a/2", "status": 500, "bytes": 7, "time": "2024-03-31 00:30:00"},
    {"client": "10.0.1.1", "method": "PUT", "url": "/b/1", "status": 404, "bytes": 9, "time": "2024-03-31 23:30:00"},
    {"client": "10.0.0.1", "method": "GET", "url": "/A/1", "status": 503, "bytes": 1, "time": "2024-04-01 00:30:00"},
]
LINES = "".join(json.dumps(request) + "\n" for request in REQUESTS)


def top(*arguments, input=LINES):
    return CliRunner().invoke(cli, ["top", *map(str, arguments)], input=input, catch_exceptions=False)


def snapshots(*arguments, **keywords):
    result = top(*arguments, "--json", **keywords)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def counts(*arguments, **keywords):
    return {str(it["item"]): it["count"] for one in snapshots(*arguments, **keywords) for it in one["items"]}


def as_table(delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([REQUESTS[0], *(request.values() for request in REQUESTS)])
    return text.getvalue().encode()


def as_parquet():
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(REQUESTS), content)
    return content.getvalue()


def as_access_log():
    line = '{client} - - [30/Mar/2024:10:00:00 +0000] "{method} {url} HTTP/1.1" {status} {bytes} "-" "curl"\n'
    return "".join(line.format(**request) for request in REQUESTS).encode()


FORMATS = {
    "log.jsonl": (LINES.encode(), []),
    "array.json": (json.dumps(REQUESTS, indent=1).encode(), []),
    "document.json": (json.dumps({"data": {"hits": REQUESTS}}).encode(), ["--records", "data.hits"]),
    "table.CSV": (as_table(","), []),
    "table.tsv": (as_table("\t"), []),
    "misnamed.json": (as_table("\t"), ["--format", "tsv"]),
    "misnamed.csv": (LINES.encode(), ["--format", "jsonl"]),
    "table.parquet": (as_parquet(), []),
    "access.log": (as_access_log(), ["--pattern", "combined"]),
}


@pytest.fixture(scope="module")
def edits():
    with gzip.open(real_data(EDITS)) as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize("shuffled", [False, True])
def test_hourly_top_users_of_wikipedia(edits, shuffled):
    exact = defaultdict(Counter)
    for edit in edits:
        exact[edit["time"][:13] + ":00:00Z"][edit["user"]] += 1
    lines = "\n".join(map(json.dumps, random.Random(1).sample(edits, len(edits)))) if shuffled else None
    question = "--item", "user", "--time", "time", "--window", "1h", "--capacity", 200
    found = snapshots("-" if shuffled else real_data(EDITS), *question, input=lines)
    assert [snapshot["start"] for snapshot in found] == sorted(exact)
    for snapshot in found:
        assert len(snapshot["items"]) == 10
        assert_true_to(snapshot, exact[snapshot["start"]], capacity=200)


def test_hourly_top_pages_of_each_channel_by_what_was_added(edits):
    exact = defaultdict(Counter)
    for edit in edits:
        exact[edit["time"][:13] + ":00:00Z", edit["channel"]][edit["page"]] += edit["added"]
    question = "--item", "page", "--weight", "added", "--group-by", "channel", "--time", "time", "--window", "1h"
    found = snapshots(real_data(EDITS), *question, "--capacity", 100)
    assert sorted((snapshot["start"], snapshot["group"]["channel"]) for snapshot in found) == sorted(exact)
    for snapshot in found:
        assert_true_to(snapshot, exact[snapshot["start"], snapshot["group"]["channel"]], capacity=100)


def test_aircraft_models_by_cost_exactly():
    exact = Counter()
    with real_data("birdstrikes.csv").open(newline="") as file:
        for strike in csv.DictReader(file):
            exact[strike["Aircraft Make Model"]] += int(strike["Cost Total $"])
    [snapshot] = snapshots(real_data("birdstrikes.csv"), "--item", "Aircraft Make Model", "--weight", "Cost Total $")
    assert [(it["item"], it["lower"], it["error"]) for it in snapshot["items"]] == [
        (model, cost, 0) for model, cost in exact.most_common(10)
    ]
    assert (snapshot["total"], snapshot["start"], snapshot["end"]) == (exact.total(), None, None)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_plain_compressed_and_piped(name, tmp_path):
    content, options = FORMATS[name]
    plain, compressed = tmp_path / f"[*] {name}", tmp_path / f"{name}.gz"
    plain.write_bytes(content)
    compressed.write_bytes(gzip.compress(content))
    question = "--item", "url", "--weight", "bytes", "--where", "status!=404", *options
    assert counts(plain, compressed, "-", *question, input=gzip.compress(content)) == {"/A/1": 18, "/a/2": 21}


@pytest.mark.parametrize(
    ("conditions", "statuses"),
    [
        (["status=200"], [200]),
        (["status >= 500"], [500, 503]),
        (["status>200", "status<=500"], [404, 500]),
        (["method!=GET", "method!=PUT"], [500]),
        (["method=[POST, PUT]"], [404, 500]),
        (["url={prefix: /A}", "{status: {lt: 500}}"], [200]),
        (['{"client": {"cidr": "10.0.1.0/24"}}'], [404]),
        (["time>=2024-04-01"], [503]),
        (["url!=null", "url!=", "bytes==9"], [404]),
    ],
)
@pytest.mark.parametrize("content", [LINES, as_table(";")], ids=["json", "csv"])
def test_where(conditions, statuses, content):
    found = counts("-", "--item", "status", *(f"--where={it}" for it in conditions), input=content)
    assert found == dict.fromkeys(map(str, statuses), 1)


def test_derivations_and_products():
    assert counts("-", "--item", "{field: client, ip_prefix: [24, 64]}") == {"10.0.0.0/24": 3, "10.0.1.0/24": 1}
    assert counts("-", "--item", "{field: url, extract: '^/(.)', lower: true}", "-k", 1) == {"a": 3}
    assert counts("-", "--item=method", "--item=url", "--weight=bytes", "--weight=status", "-k1") == {
        "['PUT', '/b/1']": 9 * 404
    }


def test_the_time_zone_holds_for_times_and_for_days():
    found = snapshots("-", "--item", "url", "--time", "time", "--window", "1d", "--timezone", "Europe/Berlin")
    assert [(it["start"], it["end"], it["total"]) for it in found] == [
        ("2024-03-29T23:00:00Z", "2024-03-30T23:00:00Z", 1),
        ("2024-03-30T23:00:00Z", "2024-03-31T22:00:00Z", 2),
        ("2024-03-31T22:00:00Z", "2024-04-01T22:00:00Z", 1),
    ]


def test_hopping_windows():
    found = snapshots("-", "--item", "url", "--time", "time", "--window", "2d", "--step", "1d")
    assert [snapshot["total"] for snapshot in found] == [1, 3, 3, 1]


def test_a_date_with_two_readings_needs_its_format():
    question = "-", "--item", "a", "--time", "day", "--window", "1d"
    result = top(*question, input="a,day\nx,01/02/2024\n")
    assert result.exit_code == 1
    assert "its day or its month first" in result.stderr
    [snapshot] = snapshots(*question, "--time-format", "%d/%m/%Y", input="a,day\nx,01/02/2024\n")
    assert snapshot["start"] == "2024-02-01T00:00:00Z"


def test_the_table_and_the_last_line():
    bad = 'oops\n{"url": "/", "status": 200, "bytes": -1}\noops\n{"url": "/", "status": "OK"}'
    result = top("-", "--item", "url", "--weight", "bytes", "--where", "status<500", input=LINES + bad)
    assert result.exit_code == 0
    assert [line.split()[1] for line in result.stdout.splitlines()[1:]] == ["item", "/b/1", "/A/1"]
    assert result.stderr.splitlines() == [
        "standard input: some values meet no limit of --where: at line 8, status is not a number such as 1234.5",
        "8 records read, 6 left out: 3 filtered out; "
        "2 because the record is not a JSON object (first at standard input line 5); "
        "1 because the weight bytes is negative (at standard input line 6)",
    ]


@pytest.mark.parametrize(
    ("arguments", "content", "status", "message"),
    [
        ([], "", 0, "0 records read, none left out"),
        (["--where=status=1"], LINES, 0, "4 filtered out"),
        (["--format=json"], "oops", 1, "1 left out"),
        (["no such file"], LINES, 1, "no such file: No such file"),
        (["."], LINES, 1, ".: Is a directory"),
        ([], gzip.compress(LINES.encode())[:-9], 1, "standard input: the gzip data is cut short"),
        (["--weight=byte"], LINES, 1, "did you mean bytes?"),
        (["--window=1h"], LINES, 2, "--window: needs --time"),
        (["--time=time", "--window=1x"], LINES, 2, "--window: should be a duration"),
        (["--time=time", "--timezone=Europe/Berlni"], LINES, 2, "did you mean Europe/Berlin?"),
        (["-k0"], LINES, 2, "-k: should be greater"),
        (["--where=status"], LINES, 2, "--where: should be as"),
        (["--where=status>x"], LINES, 2, "--where status.gt: should be a number"),
        (["--where=a=1", "--where=a=2"], LINES, 2, "write a=[a, b]"),
        (["--item={field: a, lowr: true}"], LINES, 2, "--item lowr: unknown setting; did you mean lower?"),
        (["--item={field: a"], LINES, 2, "--item: expected"),
        (["--format=text"], LINES, 2, "needs --pattern"),
        (["--pattern=(?P<uri>.*)"], LINES, 2, "did you mean uri?"),
        (["--encoding=rot13"], LINES, 2, "--encoding: not an encoding"),
        (["--delimiter=ab"], LINES, 2, "--delimiter: should be one character"),
    ],
    ids=lambda value: "" if len(str(value)) > 40 else str(value),
)
def test_exit_statuses(arguments, content, status, message):
    result = top("-", "--item", "url", *arguments, input=content)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


@pytest.mark.parametrize("output", [[], ["--json"]])
def test_a_closed_pipe_ends_quietly(output):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*TOP, "-", "--item=a", "--group-by=a", *output], **pipes) as process:
        process.stdin.write(gzip.compress(b"a\n" + b"".join(b"%d\n" % number for number in range(5000))))
        process.stdin.close()
        assert b"top" in process.stdout.readline()
        process.stdout.close()
        assert process.wait() == 0
        assert [line for line in process.stderr if b"Compiling" not in line] == []


def test_the_longest_integer_can_lead_a_table():
    longest = "-" + "9" * 4300
    lines = f'{{"a": {longest}}}\n' * 2 + '{"a": "other"}\n'
    result = top("-", "--item=a", input=lines)
    assert (result.exit_code, "-999" in result.stdout, "other" in result.stdout) == (0, True, True)
    assert counts("-", "--item=a", input=lines) == {longest: 2, "other": 1}


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_ends_quietly():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*TOP, "-", "--item=url"], stdin=subprocess.PIPE, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        # Until it waits for input and only redraws: Python overlooks a signal that comes just before a read blocks.
        while shown.count(b"0 records") < 3:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
        assert process.wait() == 130
    os.close(ours)
    assert b"Traceback" not in shown


def test_a_ctrl_c_that_does_not_interrupt_the_read_is_noticed():
    """`interrupt_main` leaves the same state as a signal that comes just before a read blocks."""
    program = """if True:
        import _thread, io, sys, threading
        from topstream.app.cli.main import main

        class Input(io.BufferedReader):
            def read(self, size):
                threading.Timer(0.1, _thread.interrupt_main).start()
                return super().read(size)

        sys.stdin = io.TextIOWrapper(Input(io.FileIO(0)))
        main()"""
    with subprocess.Popen([sys.executable, "-c", program, "top", "-", "--item=url"], stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 130


def test_a_json_job_loads_neither_kafka_nor_what_other_formats_need():
    result = subprocess.run(
        [TOP[0], "-X", "importtime", *TOP[1:], "-", "--item=url"], input=LINES, capture_output=True, text=True
    )
    loaded = {line.rpartition("| ")[2].strip() for line in result.stderr.splitlines()}
    assert "numba" in loaded
    assert not loaded & {"faust", "confluent_kafka", "aiokafka", "duckdb", "pyarrow.parquet", "rich.progress"}
