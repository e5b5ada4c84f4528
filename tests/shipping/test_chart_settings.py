"""Settings reach a worker as they were written, or the chart refuses them."""

import json
from importlib.metadata import version

import pytest
import yaml

from tests.shipping.charts import CHART, ROOT, SETTINGS, HelmError, Pod, by_name
from topstream.config.loading import load_settings, parse_settings

pytestmark = pytest.mark.shipping

TRICKY = """\
id: shop
kafka: {bootstrap.servers: "kafka:9092"}
sources:
  requests: {topics: [http.requests]}
rankings:
  urls:
    source: requests
    item: url
    where: {country: NO, user: 9007199254740993, version: 1.10, name: "Zoë {{ .Values }}"}  # no line end"""


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    def load(manifests):
        pod = Pod(manifests, "worker", tmp_path / "pod")
        for name, value in pod.env.items():
            monkeypatch.setenv(name, value)
        settings = load_settings(pod.config, listen=pod.listen)
        assert (settings.http.host, settings.http.port) == ("0.0.0.0", pod.container["ports"][0]["containerPort"])
        return settings

    return load


def apart_from_http(settings):
    return settings.model_copy(update={"http": None})


@pytest.mark.parametrize("text", [TRICKY, f"---\n{TRICKY}\n", "\ufeff" + TRICKY.replace("\n", "\r\n") + "\r\n"])
def test_a_file_is_passed_on_as_it_is(helm, loaded, tmp_path, text):
    path = tmp_path / "shop.yaml"
    path.write_bytes(text.encode())
    settings = loaded(by_name(helm.run("template", CHART, "--set-file", f"settings={path}")))
    assert apart_from_http(settings) == apart_from_http(load_settings(path))
    assert settings.http.token


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/examples/*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_accepted(helm, path):
    assert "ConfigMap/shop-topstream" in helm.render(settings=path.read_text("utf-8"))


def test_large_integers_in_a_mapping_stay_integers(helm, loaded):
    ranking = {"source": "requests", "item": "url", "capacity": 16_777_215, "where": {"user": 999_999_999_999_999}}
    kafka = SETTINGS["kafka"] | {"fetch.max.bytes": 52_428_800}
    written = SETTINGS | {"kafka": kafka, "rankings": {"urls": ranking}, "cache": {"max_size": 2**30}}
    settings = loaded(helm.render(settings=written))
    assert settings.kafka["fetch.max.bytes"] == "52428800"
    assert apart_from_http(settings) == apart_from_http(parse_settings(written))


def test_the_token_can_be_turned_off(helm, loaded):
    assert loaded(helm.render(token={"enabled": False})).http.token is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (None, "settings is required"),
        (yaml.safe_load(TRICKY), "Helm rounds numbers"),
        (json.dumps(SETTINGS), "one YAML document"),
        ("id: [", "one YAML document"),
        (SETTINGS | {"data_dir": "/var"}, "leave out data_dir"),
        (SETTINGS | {"http": {"token": "hunter2"}}, "leave out http"),
        (SETTINGS | {"kafka": {"sasl.password": "hunter2"}}, "kafka.sasl.password would put a secret"),
        ("kafka: {ssl.key.pem: hunter2}", "kafka.ssl.key.pem would put a secret"),
        (SETTINGS | {"registry": {"basic.auth.user.info": "${USER}:hunter2"}}, "would put a secret"),
        (SETTINGS | {"registry": {"url": "https://me:hunter2@registry"}}, "registry.url would put a secret"),
    ],
)
def test_what_is_refused(helm, settings, message):
    with pytest.raises(HelmError, match=message) as refusal:
        helm.render(settings=settings)
    assert "hunter2" not in str(refusal.value)


def test_the_chart_names_this_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_bytes())["appVersion"] == version("topstream")
