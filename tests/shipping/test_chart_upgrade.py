"""Helm against a stand-in for the Kubernetes API, which holds one Secret."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.shipping.charts import CHART, SETTINGS, by_name, secret_value

pytestmark = pytest.mark.shipping


def resources(*kinds):
    return {"resources": [{"name": f"{kind.lower()}s", "kind": kind, "namespaced": True} for kind in kinds]}


ANSWERS = {
    "/version": {"gitVersion": "v1.33.0", "major": "1", "minor": "33"},
    "/api": {"versions": ["v1"]},
    "/api/v1": resources("Secret", "ConfigMap", "Service"),
    "/apis": {"groups": [{"name": "apps", "versions": [{"groupVersion": "apps/v1", "version": "v1"}]}]},
    "/apis/apps/v1": resources("Deployment"),
    "/api/v1/namespaces/default/secrets/shop-topstream-token": {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "default"},
        },
        "data": {"token": base64.b64encode(b"installed").decode()},
    },
}


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = ANSWERS.get(self.path.partition("?")[0])
        self.send_response(200 if answer else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer or {}).encode())


@pytest.fixture
def install(helm):
    def dry_run(name):
        options = ("--dry-run=server", "--disable-openapi-validation", "--output=json")
        values = {"settings": SETTINGS, "podDisruptionBudget": {"enabled": False}}
        release = json.loads(helm.run("install", name, CHART, *options, values=values))
        token = secret_value(by_name(release["manifest"]), {"name": f"{name}-topstream-token", "key": "token"})
        return token, release["info"]["notes"]

    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        config = {
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "current-context": "test",
        }
        helm.kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=server.serve_forever).start()
        yield dry_run
        server.shutdown()


def test_an_installed_token_is_kept(install):
    assert install("shop")[0] == "installed"


def test_the_notes_say_how_to_get_a_new_token_but_do_not_show_it(install):
    token, notes = install("other")
    assert token != "installed" and token not in notes
    assert """get secret other-topstream-token --output go-template='{{index .data "token" | base64decode}}'""" in notes
