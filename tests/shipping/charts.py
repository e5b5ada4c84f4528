"""The chart as Helm renders it, and its pods as processes."""

import base64
import json
import os
import subprocess
from pathlib import Path

import yaml

from tests.support.workers import TOPSTREAM, Worker

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "helm"
SETTINGS = {
    "id": "shop",
    "kafka": {"bootstrap.servers": "kafka:9092"},
    "sources": {"requests": {"topics": ["http.requests"]}},
    "rankings": {"urls": {"source": "requests", "item": "url"}},
}


class HelmError(Exception):
    pass


class Helm:
    """Knows no cluster but that of `kubeconfig`, which is missing unless a test writes it."""

    def __init__(self, program, folder):
        self._program, self._folder, self.kubeconfig = program, folder, folder / "kubeconfig"

    def run(self, *arguments, values=None):
        env = {"PATH": os.environ["PATH"], "HOME": str(self._folder), "KUBECONFIG": str(self.kubeconfig)}
        command = [self._program, *arguments, *([] if values is None else ["--values", "-"])]
        text = values if isinstance(values, str) else json.dumps(values)
        done = subprocess.run(command, input=text, capture_output=True, text=True, env=env)
        if done.returncode:
            raise HelmError(done.stdout + done.stderr)
        return done.stdout

    def render(self, *arguments, release="shop", chart=CHART, **values):
        """Manifests by `kind/name`."""
        return by_name(self.run("template", release, chart, *arguments, values={"settings": SETTINGS} | values))


def by_name(text):
    manifests = [each for each in yaml.safe_load_all(text) if each]
    named = {f"{each['kind']}/{each['metadata']['name']}": each for each in manifests}
    assert len(named) == len(manifests)
    return named


def of_kind(manifests, *kinds):
    return [each for each in manifests.values() if each["kind"] in kinds]


def pods_of(manifests):
    """The template of each workload, by its component."""
    templates = [each["spec"]["template"] for each in of_kind(manifests, "Deployment", "StatefulSet")]
    return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each for each in templates}


def selected(manifests, selector):
    return {name for name, pod in pods_of(manifests).items() if selector.items() <= pod["metadata"]["labels"].items()}


def secret_value(manifests, reference):
    return base64.b64decode(manifests[f"Secret/{reference['name']}"]["data"][reference["key"]]).decode()


class Pod:
    """What a kubelet would make of a pod's template: its volumes as folders under `root`, and its variables."""

    def __init__(self, manifests, component, root):
        spec, self._root = pods_of(manifests)[component]["spec"], root
        (self.container,) = spec["containers"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            self.path(mount["mountPath"]).mkdir(parents=True)
            if source := volumes.get(mount["name"], {}).get("configMap"):
                for name, text in manifests[f"ConfigMap/{source['name']}"]["data"].items():
                    (self.path(mount["mountPath"]) / name).write_text(text, "utf-8")
        self.env = {
            each["name"]: each.get("value") or secret_value(manifests, each["valueFrom"]["secretKeyRef"])
            for each in self.container["env"] or []
        }
        command, config, *options = self.container["args"]
        assert command == "run"
        self.config, self._options = self.path(config), dict(option.split("=") for option in options)
        self.listen = self._options.pop("--listen")

    def path(self, inside):
        return self._root / inside.lstrip("/")

    def start(self):
        """On a free loopback port, in place of `listen`."""
        command = ("sh", "-c", 'cd "$0" && exec "$@"', self.path(self.container["workingDir"]), TOPSTREAM)
        options = map("=".join, self._options.items())
        return Worker(self.config, self._root / "log", *options, command=command, env=os.environ | self.env)
