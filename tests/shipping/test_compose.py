"""The compose file, as far as it can be checked with no Docker engine."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.shipping.charts import ROOT
from topstream.app.demo.traffic import Traffic
from topstream.config.loading import load_settings

pytestmark = pytest.mark.shipping


@pytest.fixture(scope="module")
def services(program):
    """As Compose itself reads them, after checking them against its schema."""
    command = [program("docker-compose"), "--file", ROOT / "compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command))["services"]


def mounted(service):
    return {volume["target"]: Path(volume["source"]) for volume in service.get("volumes", [])}


def address(services, name):
    return f"{name}:{services[name]['ports'][0]['target']}"


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert all(path.is_file() for each in services.values() for path in mounted(each).values())


def test_the_worker_counts_the_traffic_of_this_broker(services):
    settings = load_settings(mounted(services["topstream"])[services["topstream"]["command"][1]])
    brokers = settings.kafka["bootstrap.servers"]
    assert f"://{brokers}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert services["traffic"]["command"] == ["traffic", brokers]
    assert address(services, "topstream") == f"topstream:{settings.http.port}"
    fields = json.loads(Traffic().events(0, 0, 1)[0]).keys()
    assert all(set(ranking.counted_paths) <= fields for ranking in settings.rankings.values())


def test_prometheus_scrapes_the_worker_and_has_our_rules(services, program, tmp_path):
    for target, source in mounted(services["prometheus"]).items():
        shutil.copy(source, tmp_path / Path(target).relative_to("/etc/prometheus"))
    config = tmp_path / "prometheus.yml"
    assert "1 rule files found" in subprocess.check_output([program("promtool"), "check", "config", config], text=True)
    (job,) = yaml.safe_load(config.read_bytes())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [address(services, "topstream")]}]


def test_grafana_finds_prometheus_and_our_dashboard(services):
    files = mounted(services["grafana"])
    sources, dashboards = (
        yaml.safe_load(files[f"/etc/grafana/provisioning/{kind}/topstream.yaml"].read_bytes())
        for kind in ("datasources", "dashboards")
    )
    assert sources["datasources"][0]["url"] == f"http://{address(services, 'prometheus')}"
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert files[home] == ROOT / "config/monitoring/dashboard.json"
    assert str(Path(home).parent) == dashboards["providers"][0]["options"]["path"]
