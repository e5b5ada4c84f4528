"""What the chart renders. No cluster is involved."""

import json

import pytest
import yaml
from kubernetes_validate import ValidationError, validate

from tests.shipping.charts import CHART, ROOT, SETTINGS, HelmError, by_name, of_kind, pods_of, secret_value, selected
from tests.support.manual import blocks

pytestmark = pytest.mark.shipping

OPTIONAL = ("persistence", "serviceMonitor", "prometheusRule", "dashboard", "networkPolicy", "keda")
EVERYTHING = {name: {"enabled": True} for name in OPTIONAL} | {
    "persistence": {"enabled": True, "storageClass": "fast"},
    "networkPolicy": {"enabled": True, "egress": [{"ports": [{"port": 9093}]}]},
    "keda": {"enabled": True, "authenticationRef": {"name": "kafka"}, "metadata": {"tls": "enable"}},
    "image": {"pullSecrets": [{"name": "registry"}]},
    "service": {"annotations": {"a": "1"}},
    "env": [{"name": "A", "value": "1"}],
    "envFrom": [{"secretRef": {"name": "kafka"}}],
    "extraVolumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
    "extraVolumeMounts": [{"name": "tls", "mountPath": "/etc/tls"}],
    "host": "[::]",
    "serviceAccountName": "topstream",
    "podAnnotations": {"a": "1"},
    "podLabels": {"a": "1"},
    "nodeSelector": {"a": "1"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
    "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
}
LEAST = {"token": {"enabled": False}, "podDisruptionBudget": {"enabled": False}}
OPERATORS_KINDS = ("ServiceMonitor", "PrometheusRule", "ScaledObject")  # Kubernetes has no schemas for these
DOCUMENTED = blocks("docs/deployment.md", "yml")


def assert_valid(manifests, version="1.27"):
    for manifest in manifests.values():
        if manifest["kind"] not in OPERATORS_KINDS:
            validate(manifest, version, strict=True)


@pytest.mark.parametrize("values", [{}, {"settings": SETTINGS, "split": True} | EVERYTHING])
def test_lint(helm, values):
    assert "0 chart(s) failed" in helm.run("lint", "--strict", CHART, values=values)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize(("values", "version"), [({}, "1.37"), (LEAST, "1.27"), (EVERYTHING, "1.27")])
def test_manifests_fit_the_schemas_of_kubernetes(helm, split, values, version):
    manifests = helm.render(split=split, **values)
    assert pods_of(manifests).keys() == ({"count", "merge", "serve"} if split else {"worker"})
    assert_valid(manifests, version)


@pytest.mark.parametrize("broken", [{"securityContext": {"readOnly": True}}, {"env": [{"name": "A", "value": 1}]}])
def test_a_broken_manifest_does_not(helm, broken):
    with pytest.raises(ValidationError):
        assert_valid(helm.render(**broken))


def test_the_values_in_the_manual_render(helm):
    assert DOCUMENTED
    for block in DOCUMENTED:
        given = [] if "settings" in yaml.safe_load(block) else ["--set-json", f"settings={json.dumps(SETTINGS)}"]
        assert_valid(by_name(helm.run("template", CHART, *given, values=block)))


@pytest.mark.parametrize("values", [{"replicas": 2}, {"serve": {"maxReplicas": 2}}, {"logFormat": "xml"}])
def test_a_wrong_value_is_refused(helm, values):
    with pytest.raises(HelmError, match="schema"):
        helm.render(**values)


@pytest.mark.parametrize(("split", "serving"), [(False, "worker"), (True, "serve")])
def test_each_selector_finds_its_pods(helm, split, serving):
    manifests = helm.render(split=split, **EVERYTHING)
    everyone = pods_of(manifests).keys()
    assert selected(manifests, manifests["Service/shop-topstream"]["spec"]["selector"]) == {serving}
    for each in of_kind(manifests, "Deployment", "StatefulSet", "PodDisruptionBudget"):
        component = each["metadata"]["name"].removeprefix("shop-topstream-")
        assert selected(manifests, each["spec"]["selector"]["matchLabels"]) == {component}
    policy = manifests["NetworkPolicy/shop-topstream"]["spec"]
    assert selected(manifests, policy["podSelector"]["matchLabels"]) == everyone
    wanted = manifests["ServiceMonitor/shop-topstream"]["spec"]["selector"]["matchLabels"].items()
    (scraped,) = [
        each["spec"] for each in of_kind(manifests, "Service") if wanted <= each["metadata"]["labels"].items()
    ]
    assert scraped["publishNotReadyAddresses"]
    assert selected(manifests, scraped["selector"]) == everyone


def test_pods_meet_the_restricted_standard(helm):
    for pod in pods_of(helm.render(split=True)).values():
        context = pod["spec"]["securityContext"] | pod["spec"]["containers"][0]["securityContext"]
        assert context["runAsNonRoot"] and context["readOnlyRootFilesystem"]
        assert not context["allowPrivilegeEscalation"] and not pod["spec"]["automountServiceAccountToken"]
        assert (context["capabilities"], context["seccompProfile"]) == ({"drop": ["ALL"]}, {"type": "RuntimeDefault"})


def test_volumes_go_to_the_roles_that_keep_panes(helm):
    workloads = of_kind(helm.render(split=True, persistence={"enabled": True}), "Deployment", "StatefulSet")
    claims = {each["metadata"]["name"]: each["spec"].get("volumeClaimTemplates", []) for each in workloads}
    assert {name for name in claims if claims[name]} == {"shop-topstream-merge", "shop-topstream-serve"}
    for each in workloads:
        pod = each["spec"]["template"]["spec"]
        volumes = pod["volumes"] + [claim["metadata"] for claim in claims[each["metadata"]["name"]]]
        assert sorted(volume["name"] for volume in volumes) == ["data", "settings"]


def test_pods_restart_when_the_settings_change_and_only_then(helm):
    first = pods_of(helm.render(split=True))
    assert pods_of(helm.render(split=True)) == first
    changed = pods_of(helm.render(split=True, settings=SETTINGS | {"flush": "1s"}))
    assert all(changed[name] != first[name] for name in first)


def test_the_token_is_random_and_in_its_secret_alone(helm):
    reference = {"name": "shop-topstream-token", "key": "token"}
    manifests = helm.render(**EVERYTHING)
    token = secret_value(manifests, reference)
    assert len(token) >= 32 and token != secret_value(helm.render(), reference)
    assert token not in json.dumps(manifests)


def test_an_existing_secret_serves_pods_and_prometheus(helm):
    manifests = helm.render(token={"existingSecret": "ours", "key": "http"}, serviceMonitor={"enabled": True})
    (variable,) = pods_of(manifests)["worker"]["spec"]["containers"][0]["env"]
    (endpoint,) = manifests["ServiceMonitor/shop-topstream"]["spec"]["endpoints"]
    assert variable["valueFrom"]["secretKeyRef"] == {"name": "ours", "key": "http"}
    assert endpoint["authorization"]["credentials"] == {"name": "ours", "key": "http"}
    assert not of_kind(manifests, "Secret")


def test_a_policy_with_no_peers_admits_nobody(helm):
    (policy,) = of_kind(helm.render(networkPolicy={"enabled": True, "from": []}), "NetworkPolicy")
    assert policy["spec"]["policyTypes"] == ["Ingress"] and "ingress" not in policy["spec"]


def test_keda_alone_sets_the_replicas_of_what_it_scales(helm):
    manifests = helm.render(split=True, **EVERYTHING)
    references = [each["spec"]["scaleTargetRef"] for each in of_kind(manifests, "ScaledObject")]
    targets = {f"{each['kind']}/{each['name']}" for each in references}
    assert targets == {"Deployment/shop-topstream-count", "StatefulSet/shop-topstream-merge"}
    assert not any("replicas" in manifests[target]["spec"] for target in targets)
    assert manifests["StatefulSet/shop-topstream-serve"]["spec"]["replicas"] == 2
    (trigger,) = manifests["ScaledObject/shop-topstream-count"]["spec"]["triggers"]
    assert trigger["authenticationRef"] == {"name": "kafka"}
    assert {"lagThreshold": "2000000", "bootstrapServers": "kafka:9092", "tls": "enable"}.items() <= trigger[
        "metadata"
    ].items()


def test_keda_is_not_handed_a_variable(helm):
    with pytest.raises(HelmError, match=r"keda\.metadata\.bootstrapServers"):
        helm.render(keda={"enabled": True}, settings=SETTINGS | {"kafka": {"bootstrap.servers": "${BROKERS}"}})


def test_the_longest_release_names_fit_and_stay_apart(helm):
    first, second = (helm.render(release="a" * 52 + end, split=True, **EVERYTHING) for end in "bc")
    assert not first.keys() & second.keys()
    assert max(len(each["metadata"]["name"]) for each in first.values()) <= 63
    assert max(len(each["metadata"]["name"]) for each in of_kind(first, "StatefulSet")) <= 52


def test_the_packaged_chart_carries_the_dashboard_and_the_rules(helm, tmp_path):
    helm.run("package", CHART, "--destination", tmp_path)
    (package,) = tmp_path.glob("*.tgz")
    manifests, monitoring = helm.render(chart=package, **EVERYTHING), ROOT / "config/monitoring"
    dashboard = manifests["ConfigMap/shop-topstream-dashboard"]["data"]["topstream.json"]
    assert json.loads(dashboard) == json.loads((monitoring / "dashboard.json").read_bytes())
    assert manifests["PrometheusRule/shop-topstream"]["spec"] == yaml.safe_load(
        (monitoring / "rules.yaml").read_bytes()
    )
    assert all(path.is_symlink() for path in (CHART / "files").iterdir())
