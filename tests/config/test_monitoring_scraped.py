"""Prometheus scrapes two workers on Apache Kafka, with the settings that the docs give."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from contextlib import suppress

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.app.hostile import HOSTILE_ITEMS
from tests.config.test_monitoring import DASHBOARD, DOCS, RULES
from tests.support.brokers import free_port, wait_until
from tests.support.workers import Deployment, now_ms

TOKEN = {"Authorization": "Bearer sesame"}
RANKINGS = {
    "live": {"item": "url", "group_by": "country", "window": "2s", "alert": {"at_least": 5}},
    "odd": {"item": "odd", "group_by": "kind", "where": {"kind": {"exists": True}}, "window": "all", "k": 50},
}
METRICS = {"metrics": {"item_labels": True, "ranks": 50}}
VARIABLES = {"$namespace": "", "$job": "topstream", "$ranking": "live", "$__rate_interval": "1m"}


class Watched:
    def __init__(self, deployment, port):
        self.deployment, self._port = deployment, port

    def api(self, path, **parameters):
        url = f"http://127.0.0.1:{self._port}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=30) as reply:
            return json.load(reply)["data"]

    def query(self, expression, window="closed"):
        """The series that have a number, once the dashboard's variables are filled in."""
        for name, value in (VARIABLES | {"$window": window}).items():
            expression = expression.replace(name, value)
        return [each for each in self.api("query", query=expression)["result"] if each["value"][1] != "NaN"]

    def be_used(self):
        """Traffic with a bad record in it, and someone who asks."""
        events = [{"url": f"/{number % 3}", "country": f"c{number % 8}"} for number in range(240)]
        self.deployment.produce([*events, b"not JSON"], timestamp=now_ms())
        self.deployment.workers[0].get("/api/v1/rankings/live/top", TOKEN)

    def is_ready(self):
        with suppress(OSError):
            return len(self.query('topstream_owned_partitions{agent="merge"} == 1')) == 2


@pytest.fixture(scope="module")
def watched(program, broker, tmp_path_factory):
    prometheus, folder, port = program("prometheus"), tmp_path_factory.mktemp("watched"), free_port()
    rankings = {name: ranking | METRICS for name, ranking in RANKINGS.items()}
    with Deployment(broker, folder, rankings, http={"token": "sesame"}) as deployment:
        workers = [deployment.start(), deployment.start()]
        settings = yaml.safe_load(re.search(r"```yml\n(# prometheus.yml.*?)```", DOCS.read_text(), re.DOTALL)[1])
        settings["global"] = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
        settings["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{each.port}" for each in workers]}]
        (folder / "prometheus.yml").write_text(json.dumps(settings))
        (folder / "topstream-token").write_text("sesame\n")
        (folder / "rules.yaml").write_text(RULES.read_text())
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address=127.0.0.1:{port}"]
        with subprocess.Popen([prometheus, *options, "--log.level=warn"], cwd=folder) as process:
            try:
                watched = Watched(deployment, port)
                wait_until(watched.is_ready, 180)
                yield watched
            finally:
                process.kill()


def test_every_query_of_the_dashboard_returns_data(watched):
    dashboard = json.loads(DASHBOARD.read_text())
    targets = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    empty = {(expression, window) for expression in targets for window in ("open", "closed")}
    assert len(targets) > 20

    def all_have_returned():
        watched.be_used()
        empty.difference_update([each for each in empty if watched.query(*each)])
        return not empty

    with suppress(TimeoutError):
        wait_until(all_have_returned, 40)
    assert not empty

    variables = {each["name"]: each["query"] for each in dashboard["templating"]["list"] if each["type"] == "query"}
    for name, values in {"namespace": {None}, "job": {"topstream"}, "ranking": {"live", "odd"}}.items():
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variables[name]).groups()
        assert {each["metric"].get(label) for each in watched.query(series)} == values


def test_a_heavy_item_fires_the_rule_and_a_sound_pipeline_fires_no_other(watched):
    def firing():
        watched.be_used()
        return {each["metric"]["alertname"] for each in watched.query('ALERTS{alertstate="firing"}')}

    assert wait_until(firing) == {"TopstreamItemOverThreshold"}
    assert {rule["health"] for rule in watched.api("rules")["groups"][0]["rules"]} == {"ok"}


def test_hostile_items_leave_the_metrics_intact(watched, program):
    watched.deployment.produce(
        [{"odd": item, "kind": "items"} for item in HOSTILE_ITEMS]
        + [{"odd": 1, "kind": item} for item in HOSTILE_ITEMS]
    )
    groups = len(HOSTILE_ITEMS)  # a null is no `kind`, and "items" is one more
    wait_until(lambda: len(watched.query('topstream_top_lower{ranking="odd"}')) == len(HOSTILE_ITEMS) + groups - 1)

    items = {each["metric"]["item"] for each in watched.query('topstream_top_lower{ranking="odd", group="items"}')}
    assert len(items) == len(HOSTILE_ITEMS)
    assert items >= {"<script>alert(1)</script>", '"two\\nlines"', '"\\u001b[2J"', "200", '"200"', str(2**63 - 1)}
    assert len(watched.query("topstream_top_weight{ranking='odd'}")) == groups
    assert [each["value"][1] for each in watched.query("up")] == ["1", "1"]
    for worker in watched.deployment.workers:
        assert worker.get("/metrics")[0] == 401
        text = worker.get("/metrics", TOKEN)[1]
        (kafka_up,) = (each for each in text_string_to_metric_families(text) if each.name == "topstream_kafka_up")
        assert [sample.value for sample in kafka_up.samples] == [1]
        done = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, "")
