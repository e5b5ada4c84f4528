import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.agents.serve.rig import MINUTE, T0, Rig
from tests.support.brokers import free_port
from topstream.app.cli.main import cli
from topstream.app.http.api import add_api

HOSTILE = "\x1b[2J[bold]\n"


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), {"group_by": "country"}, http={"token": "s3cret"}) as rig:
        rig.add([(T0, "/cart", 2000, ("de",)), (T0, "/a b&c", 5, ("fr",))])
        rig.add([(T0 + MINUTE, "/cart", 800, ("de",)), (T0 + MINUTE, HOSTILE, 30, ("de",))])
        yield rig


def query(rig, *arguments, url=None, ranking="top", token="s3cret"):
    url = url or f"localhost:{rig.port}"
    return CliRunner().invoke(cli, ["query", url, ranking, *arguments], env={"TOPSTREAM_TOKEN": token})


def rows(result):
    assert result.exit_code == 0, result.output
    assert "\x1b" not in result.stdout
    return [" ".join(line.replace("█", "").split()) for line in result.stdout.splitlines()]


def test_top(rig):
    assert rows(query(rig, "--from", "2023-11-15", "--to", str(T0 + 2 * MINUTE), "--group", "country=de"))[:4] == [
        "top country=de 2023-11-15T00:00:00Z to 2023-11-15T00:02:00Z open total 2,830",
        "# item count error",
        "1 /cart 2,800 0 ✓",
        r'2 "\u001b[2J[bold]\n" 30 0 ✓',
    ]


@pytest.mark.parametrize("option", [["--movers"], ["--baseline", "1m"]])
def test_movers(rig, option):
    assert rows(query(rig, *option, "--to", str(T0 + 2 * MINUTE), "-k", "1"))[1:6] == [
        "against 2023-11-15T00:00:00Z to 2023-11-15T00:01:00Z total 2,005",
        "rising change before now certain",
        r'"\u001b[2J[bold]\n" +30 0 30 yes',
        "falling change before now certain",
        "/cart -1,200 2,000 800 no",  # the rest of its minute is yet to be read
    ]


def test_movers_leave_out_a_window_that_has_just_begun(rig):
    assert rows(query(rig, "--movers"))[0].startswith("top 2023-11-15T00:00:00Z to 2023-11-15T00:01:00Z")


def test_item(rig):
    assert rows(query(rig, "--item", "/a b&c", "--from", str(T0), "--to", str(T0 + 9 * MINUTE)))[1:5] == [
        "/a b&c: 5",
        "from count of total",
        "2023-11-15T00:00:00Z 5 2,005",
        "2023-11-15T00:01:00Z 0 830",
    ]


def test_json_from_the_address_of_the_page(rig):
    result = query(rig, "--json", "--token", "s3cret", url=f"http://localhost:{rig.port}/?k=1#top", token=None)
    assert (result.stdout.count("\n"), json.loads(result.stdout)["total"]) == (1, 830)


@pytest.mark.parametrize(
    ("arguments", "options", "status", "message"),
    [
        (["--from", "yesterday"], {}, 2, "from should be a time"),
        (["--group", "de"], {}, 2, "FIELD=VALUE"),
        (["--item", "a", "--movers"], {}, 2, "goes with neither"),
        ([], {"ranking": "tops"}, 2, "did you mean top?"),
        ([], {"ranking": "serve role"}, 2, "there is no ranking"),
        ([], {"url": "file:///top"}, 2, "should be like"),
        ([], {"url": "localhost:port"}, 2, "should be like"),
        ([], {"url": "http://me:s3cret@localhost"}, 2, "no user or password"),
        ([], {"token": "s3cret\nmore"}, 2, "printable ASCII"),
        ([], {"token": None}, 1, "needs a token"),
        ([], {"token": "s3cret2"}, 1, "needs another token"),
    ],
)
def test_failures_name_their_cause_and_no_secret(rig, arguments, options, status, message):
    result = query(rig, *arguments, **options)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert "s3cret" not in result.stderr


def test_a_worker_that_is_down_elsewhere_or_not_ready(rig, monkeypatch):
    down, elsewhere = query(rig, url=f"127.0.0.1:{free_port()}"), query(rig, url=f"localhost:{rig.port}/other")
    monkeypatch.setattr(rig.replica, "ready", False)
    for result, message in (down, "can't reach"), (elsewhere, "HTTP status 404"), (query(rig), "catching up"):
        assert (result.exit_code, message in result.stderr) == (1, True)


def test_a_worker_without_the_serve_role_is_no_fault_of_usage(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tests.agents.serve.rig.add_api", lambda application, _, *rest: add_api(application, None, *rest)
    )
    with Rig(tmp_path) as writer:
        result = query(writer)
        assert writer.reply("top").body["code"] == "no_serve_role"
    assert (result.exit_code, "does not have the serve role" in result.stderr) == (1, True)


def test_it_loads_no_numba(rig):
    code = (
        "import sys; from topstream.app.cli.main import cli; cli(standalone_mode=False); print('numba' in sys.modules)"
    )
    arguments = ["query", f"localhost:{rig.port}", "top", "--token", "s3cret"]
    lines = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).splitlines()
    assert ("/cart" in lines[2], lines[-1]) == (True, "False")
