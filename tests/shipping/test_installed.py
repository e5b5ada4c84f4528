"""The installed wheel, away from the checkout, run by a user who can't write to it.

It is installed once, by the Dockerfile's own steps. scripts/try-install names another installation instead.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
import urllib.request
from collections import Counter
from pathlib import Path

import pytest

from tests.shipping.charts import ROOT
from tests.shipping.image import Image, as_user
from tests.support.brokers import free_port, wait_until
from tests.support.workers import Worker

pytestmark = [pytest.mark.shipping, pytest.mark.xdist_group("installed"), pytest.mark.timeout(900)]


class Installation:
    def __init__(self, prefix, env, workdir, entry_point):
        self.env, self.workdir, self._prefix = env, workdir, prefix
        self.command = self.inside(*entry_point)
        self.package = Path(
            self.run("python", "-c", "import topstream.app as app; print(app.__path__[0])").stdout
        ).parent

    def inside(self, *command):
        return [*self._prefix, "sh", "-c", 'cd "$0" && exec "$@"', self.workdir, *command]

    def run(self, *command, **env):
        done = subprocess.run(self.inside(*command), env=self.env | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done


def from_dockerfile(folder):
    image = Image(folder).build()
    assert not image.user.startswith("0:")
    subprocess.run(["chmod", "-R", "a-w", *(set(image.root.iterdir()) - set(image.volumes))], check=True)
    return Installation(as_user(image.user), image.env | {"HOME": os.devnull}, image.workdir, image.entry_point)


def from_environment(environment, folder):
    """Nothing was compiled ahead, so the kernels go to the user's cache folder."""
    without_roots_rights = [shutil.which("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    env = {"PATH": f"{environment}/bin:{os.defpath}", "HOME": str(folder)}
    installation = Installation(without_roots_rights if os.geteuid() == 0 else [], env, folder, ["topstream"])
    assert "This happens once" in installation.run("python", "-m", "topstream.app.precompile").stderr
    return installation


@pytest.fixture(scope="module")
def installed():
    with tempfile.TemporaryDirectory(prefix="topstream-") as name:  # pytest's own folders are closed to other users
        Path(name).chmod(0o755)
        environment = os.environ.get("TOPSTREAM_TRY_INSTALL")
        yield from_environment(environment, Path(name)) if environment else from_dockerfile(Path(name))


def page_and_its_files(url):
    def get(path):
        with urllib.request.urlopen(f"{url}/{path.lstrip('/')}", timeout=30) as reply:
            return reply.read().decode()

    paths = re.findall(r'(?:src|href)="(/?page/[^"]+)"', get("/"))
    return paths and all(map(get, paths))


def test_the_user_can_not_write_to_the_package(installed):
    assert not installed.package.is_relative_to(ROOT)
    installed.run("test", "!", "-w", installed.package / "sketches")
    installed.run("test", "!", "-w", installed.package / "sketches/__pycache__")


def test_every_file_of_the_source_folders_is_installed(installed):
    def files(root):
        paths = [path for folder in ("agents", "app", "config", "sketches") for path in (root / folder).rglob("*")]
        return {path.relative_to(root) for path in paths if "__pycache__" not in path.parts}

    assert files(installed.package) == files(ROOT)


def test_version(installed):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert installed.run("topstream", "--version").stdout == f"topstream {version}\n"


def test_no_module_has_anything_left_to_compile(installed):
    paths = [path.relative_to(installed.package).with_suffix("") for path in installed.package.rglob("[!_]*.py")]
    imports = "\n".join(f"import topstream.{'.'.join(path.parts)}" for path in paths)
    done = installed.run("python", "-c", imports, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in done.stdout
    assert "Compiling" not in done.stderr


def test_top(installed):
    urls = [f"/{number}" for number in range(1, 6) for _ in range(number)]
    (installed.workdir / "visits.csv").write_text("url,bytes\n" + "".join(f"{url},1\n" for url in urls))
    done = installed.run("topstream", "top", "visits.csv", "--item", "url", "--json")
    assert {entry["item"]: entry["count"] for entry in json.loads(done.stdout)["items"]} == Counter(urls)


def test_completion(installed):
    home = str(installed.workdir)
    # The shell is told by the parent process, so bash must stay one.
    installed.run("bash", "-c", "topstream --install-completion && true", HOME=home)
    script = (
        "source ~/.bashrc; COMP_WORDS=(topstream de); COMP_CWORD=1; _topstream_completion topstream; echo $COMPREPLY"
    )
    assert installed.run("bash", "-c", script, HOME=home).stdout == "demo\n"


def test_demo(installed, tmp_path):
    address, output = f"127.0.0.1:{free_port()}", tmp_path / "output"
    with output.open("w") as file:
        command = [*installed.command, "demo", "--listen", address]
        demo = subprocess.Popen(command, env=installed.env, stdout=file, stderr=file)
    try:
        wait_until(lambda: demo.poll() is not None or "/search" in output.read_text(), 120)
        assert demo.poll() is None, output.read_text()
        assert page_and_its_files(f"http://{address}")
        demo.terminate()
        assert demo.wait(30) == 0, output.read_text()
    finally:
        demo.kill()


def test_run_counts_the_example_and_ends_on_sigterm(installed, broker, tmp_path):
    topic = broker.create_topic(f"installed-{free_port()}", 2)
    example = (installed.package / "config/examples/demo.yaml").read_text()
    config = installed.workdir / "settings.yaml"
    config.write_text(example.replace("id: demo", f"id: {topic}").replace("http.requests", topic))
    env = installed.env | {"KAFKA_BOOTSTRAP_SERVERS": broker.address}
    traffic = subprocess.Popen([*installed.command, "traffic", broker.address, "--topic", topic], env=env)
    worker = Worker(config, tmp_path / "log", command=installed.command, env=env)

    def leader():
        status, body = worker.get("/api/v1/rankings/top-urls/top?from=now-1h&group.country=de&k=1")
        return status == 200 and [entry["item"] for entry in json.loads(body)["items"]]

    try:
        worker.wait_until_ready()
        wait_until(lambda: leader() == ["/"])
        assert page_and_its_files(worker.url)
        assert json.loads(worker.get("/api/v1/openapi.json")[1])["openapi"]
        worker.stop()
        assert "Compiling" not in worker.log
        traffic.terminate()
        assert traffic.wait(30) == 0
    finally:
        traffic.kill()
        worker.kill()
