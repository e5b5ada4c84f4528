"""The rendered settings, variables and arguments start real workers."""

import base64
import json
from collections import Counter

import pytest

from tests.shipping.charts import Pod, of_kind, pods_of, secret_value, selected
from tests.support.brokers import wait_until
from tests.support.workers import Deployment

pytestmark = pytest.mark.shipping

URLS = [f"/{number}" for number in range(1, 6) for _ in range(10 * number)]


@pytest.mark.parametrize("split", [False, True], ids=["one workload", "split"])
def test_pods_pass_their_probes_and_count(helm, broker, tmp_path, split):
    with Deployment(broker, tmp_path, {"urls": {"item": "url", "window": "all"}}) as deployment:
        settings = deployment.settings | {"kafka": {"bootstrap.servers": "${BROKERS}"}}
        del settings["data_dir"]
        manifests = helm.render(
            split=split,
            settings=settings,
            env=[{"name": "BROKERS", "valueFrom": {"secretKeyRef": {"name": "kafka", "key": "brokers"}}}],
            serviceMonitor={"enabled": True},
            keda={"enabled": True, "metadata": {"bootstrapServers": broker.address}},
        )
        manifests["Secret/kafka"] = {"kind": "Secret", "data": {"brokers": base64.b64encode(broker.address.encode())}}
        pods = {name: Pod(manifests, name, tmp_path / name) for name in pods_of(manifests)}
        workers = {name: pod.start() for name, pod in pods.items()}
        deployment.workers += workers.values()
        deployment.produce({"url": url} for url in URLS)

        (scrape,) = manifests["ServiceMonitor/shop-topstream"]["spec"]["endpoints"]
        token = {"Authorization": f"Bearer {secret_value(manifests, scrape['authorization']['credentials'])}"}
        for name, worker in workers.items():
            for probe in ("readinessProbe", "livenessProbe"):
                path = pods[name].container[probe]["httpGet"]["path"]
                wait_until(lambda worker=worker, path=path: worker.get(path)[0] == 200, 120)
            assert (worker.get(scrape["path"])[0], worker.get(scrape["path"], token)[0]) == (401, 200)

        (serving,) = selected(manifests, manifests["Service/shop-topstream"]["spec"]["selector"])

        def top():
            return json.loads(workers[serving].get("/api/v1/rankings/urls/top", token)[1])

        wait_until(lambda: top().get("total") == len(URLS))
        assert {entry["item"]: entry["count"] for entry in top()["items"]} == Counter(URLS)
        assert list(pods[serving].path("/data").rglob("*.sqlite"))

        admin = broker.admin()
        groups = {each.group_id for each in admin.list_consumer_groups().result().valid}
        triggers = [trigger for each in of_kind(manifests, "ScaledObject") for trigger in each["spec"]["triggers"]]
        watched = {trigger["metadata"]["consumerGroup"] for trigger in triggers}
        assert watched == {group for group in groups if group.startswith(deployment.id)}

        for worker in workers.values():
            worker.stop()
            assert all(json.loads(line)["message"] for line in worker.log.splitlines())
