import re
import subprocess
import sys
from pathlib import Path

import yaml

from topstream.app.worker.roles import ROLES

HELPERS = Path(__file__).parents[3] / "helm" / "templates" / "_helpers.tpl"


def test_the_chart_runs_every_role_whether_split_or_not():
    workloads = re.search(r'define "topstream.workloads"(.*?){{- end }}', HELPERS.read_text(), re.DOTALL)[1]
    split, together = map(yaml.safe_load, re.findall(r"^{\w.*", workloads, re.MULTILINE))
    assert split == {role: [role] for role in ROLES}
    assert together == {"worker": list(ROLES)}


def test_help_names_the_roles_and_loads_no_agent():
    program = "from topstream.app.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", program, "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("| ")[2].strip() for line in result.stderr.splitlines()}
    assert ",".join(ROLES) in result.stdout
    assert "typer" in loaded and not loaded & {"confluent_kafka", "faust", "numba"}
