"""Carries out the Dockerfile with no Docker engine: a folder stands for `/`, and a local Python for the base image."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from string import Template

from tests.shipping.charts import ROOT

_USABLE = "import ensurepip, sys; assert sys.version_info >= (3, 11)"


def as_user(user):
    """What to put before a command to run it as `uid:gid`. Anybody but root stays who they are."""
    uid, gid = user.split(":")
    return [shutil.which("setpriv"), f"--reuid={uid}", f"--regid={gid}", "--clear-groups"] if os.geteuid() == 0 else []


def python_for(user):
    """The first python3 on PATH that this user can run, and that can make an environment with pip."""
    for folder in os.get_exec_path():
        python = (Path(folder) / "python3").resolve()
        if not subprocess.run([*as_user(user), "env", python, "-I", "-c", _USABLE], capture_output=True).returncode:
            return python
    raise LookupError(f"PATH has no Python 3.11 or newer, with venv, that the user {user} can run")


def instructions():
    text = re.sub(r"\\\n|^#.*\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
    return [line.split(maxsplit=1) for line in text.splitlines() if line]


def copy_context(target):
    """Our .dockerignore shuts out everything, and then lets single names in."""
    first, *rules = (ROOT / ".dockerignore").read_text().split()
    assert first == "*"
    ignored = shutil.ignore_patterns(*(rule.removeprefix("**/") for rule in rules if not rule.startswith("!")))
    target.mkdir()
    for name in (rule[1:] for rule in rules if rule.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=ignored)
        else:
            shutil.copy(ROOT / name, target)


class Image:
    """After `build`, `root` holds the last stage alone, and the attributes are what that stage has set."""

    def __init__(self, folder):
        self._folder, self.root = folder, folder / "root"
        self.user = dict(instructions())["USER"]
        self.volumes, self.entry_point = [], []

    def build(self):
        copy_context(self._folder / "context")
        subprocess.run([python_for(self.user), "-m", "venv", self._folder / "base"], check=True)
        for name, arguments in instructions():
            if name not in ("USER", "EXPOSE", "CMD"):
                getattr(self, f"_{name.lower()}")(re.sub(r"(^|[\s=])/", rf"\1{self.root}/", arguments))
        return self

    def _from(self, arguments):
        assert re.match(r"python:3", arguments)
        if self.root.exists():
            self.root.rename(self._folder / self._stage)
        self.root.mkdir()
        self._stage, self.workdir = arguments.split()[-1], self.root
        self.env = {"PATH": f"{self._folder}/base/bin:{os.defpath}"}

    def _env(self, arguments):
        self.env |= dict(pair.split("=", 1) for pair in Template(arguments).substitute(self.env).split())

    def _workdir(self, arguments):
        self.workdir /= arguments
        self.workdir.mkdir(parents=True, exist_ok=True)

    def _copy(self, arguments):
        *option, source, target = arguments.split()
        if option:
            stage = self._folder / option[0].removeprefix("--from=")
            os.renames(stage / Path(source).relative_to(self.root), self.workdir / target)
        else:
            subprocess.run(["cp", "-R", source, self.workdir / target], cwd=self._folder / "context", check=True)

    def _run(self, arguments):
        """With the caller's way to a package index, but not its way of running Python or Numba."""
        env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA"))}
        subprocess.run(arguments, shell=True, cwd=self.workdir, env=env | self.env, check=True, umask=0o022)

    def _volume(self, arguments):
        self.volumes.append(Path(arguments))

    def _entrypoint(self, arguments):
        self.entry_point = json.loads(arguments)  # only this form passes signals on
