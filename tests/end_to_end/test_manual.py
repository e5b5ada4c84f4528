"""The commands and programs of the README and the docs, as they are written there.

Others cover the rest: test_block_list.py the subscribers, and tests/shipping the commands that install and deploy.
"""

import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.brokers import wait_until
from tests.support.manual import PAGES, ROOT, blocks
from tests.support.workers import TOPSTREAM, Deployment, Worker, now_ms

LINES = [line.split(" #")[0].strip() for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
ENV = os.environ | {"PATH": f"{Path(TOPSTREAM).parent}:{os.environ['PATH']}"}


def lines(pattern):
    found = list(dict.fromkeys(line for line in LINES if re.match(pattern, line)))
    assert found, pattern
    return found


def shell(line, folder, **options):
    options = {"env": ENV, "capture_output": True, "text": True, "timeout": 120} | options
    done = subprocess.run(["sh", "-c", line], cwd=folder, **options)
    assert done.returncode == 0, (line, done.stderr)
    return done.stdout


@pytest.mark.parametrize("line", lines(r"topstream top |zcat "))
def test_top(line, tmp_path):
    event = {"user": "203.0.113.0", "tenant": "203.0.113.0", "time": "2027-01-02T10:00:00Z"}
    (tmp_path / "edits.json.gz").write_bytes(gzip.compress(json.dumps(event).encode()))
    (tmp_path / "orders.csv").write_text("product,price,quantity,country\n203.0.113.0,1.5,2,de\n")
    (tmp_path / "access.log").write_text(
        '203.0.113.0 - - [02/Jan/2027:10:00:00 +0000] "GET / HTTP/1.1" 503 5 "-" "-"\n'
    )
    (tmp_path / "export.json").write_text(json.dumps({"data": {"posts": [{"tags": ["203.0.113.0"]}]}}))
    assert "203.0.113.0" in shell(line, tmp_path)


def test_python():
    (program,) = blocks("docs/python.md", "python")
    exec(program, {})


def test_a_first_ranking(broker, program, tmp_path):
    program("curl"), program("kcat")
    with Deployment(broker, tmp_path, {}) as run:
        settings = blocks("README.md", "yaml")[0].replace("localhost:9092", broker.address)
        settings = settings.replace("http.requests", run.topic).replace("item: url", "item: url, group_by: country")
        (tmp_path / "shop.yaml").write_text(f"{settings}data_dir: {tmp_path}\n")
        run.produce([{"url": "/cart", "country": "de"}, b"oops"], timestamp=now_ms())
        for line in lines("topstream check "):
            assert "/cart" in shell(line, tmp_path)
        for line in lines("topstream run "):
            run.workers.append(
                Worker(str(tmp_path / "shop.yaml"), tmp_path / f"{len(run.workers)}.log", *line.split()[3:])
            )
        worker = run.workers[-1]
        wait_until(lambda: "/cart" in worker.get("/api/v1/rankings/top-urls/top")[1])
        for line in lines("topstream tail "):
            with subprocess.Popen(line.split(), cwd=tmp_path, env=ENV, stdout=subprocess.PIPE, text=True) as tail:
                assert any("/cart" in row for row in tail.stdout)
                tail.terminate()
        for line in lines("topstream query |curl "):
            output = shell(line.replace("localhost:6066", f"localhost:{worker.port}"), tmp_path)
            assert "top-urls" in output
            assert "/cart" in output or "--to" in line
        for line in lines(r"kcat .*\.rejects"):
            assert "reason=" in shell(line, tmp_path, env=ENV | {"BROKERS": broker.address, "ID": "shop"})
        for each in run.workers:
            each.stop()
        assert {json.loads(row)["level"] for row in worker.log.splitlines()} >= {"info"}
        for line in lines("topstream reset "):
            shell(line, tmp_path, input="y\n")


def test_every_make_target_exists():
    targets = {
        target for page in PAGES for target in re.findall(r"(?:`|^)make ([a-z-]+)", page.read_text("utf-8"), re.M)
    }
    assert {"demo", "test"} < targets <= set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.M))


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
