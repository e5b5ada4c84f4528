import pytest

from tests.agents.serve.rig import Rig

DATA_PATHS = ["/api/v1/rankings", "/api/v1/rankings/top/top", "/api/v1/openapi.json", "/metrics"]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), http={"token": "s3cret"}) as rig:
        yield rig


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.mark.parametrize("path", DATA_PATHS)
def test_data_needs_the_token(guarded, path):
    for given in ["", "Bearer", "Bearer s3cre", "Bearer s3crets", "Basic s3cret", "s3cret", "Bearer é"]:
        reply = guarded.request(path, {"Authorization": given} if given else {})
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert "s3cre" not in reply.body["error"]
    for given in ["Bearer s3cret", "bearer  s3cret"]:
        assert guarded.request(path, {"Authorization": given, "Host": "topstream.example"}).status == 200


def test_a_malformed_request_is_refused_and_not_logged(guarded, caplog):
    assert guarded.request("/metrics", {"Authorization": "Bearer s3cret" + "x" * 9000}).status == 400
    assert not caplog.records


def test_probes_and_the_files_of_the_page_need_none(guarded):
    statuses = {path: guarded.request(path).status for path in ["/healthz", "/readyz", "/", "/page/x", "/pages"]}
    assert statuses == {"/healthz": 200, "/readyz": 200, "/": 404, "/page/x": 404, "/pages": 401}  # no page is added


@pytest.mark.parametrize("path", ["/page/../metrics", "/page/%2e%2e/metrics", "/page%2f../metrics", "//metrics"])
def test_the_page_is_no_way_round_the_token(guarded, path):
    assert guarded.request(path).status in (401, 404)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:6066", "127.0.0.1:1", "127.8.0.1", "[::1]:6066"])
def test_without_a_token_loopback_names_are_served(local, host):
    assert local.request("/api/v1/rankings", {"Host": host}).status == 200


@pytest.mark.parametrize("host", ["site.example", "localhost.site.example", "127.0.0.1.site.example:6066", "[", ""])
def test_without_a_token_other_names_get_only_the_probes(local, host):
    assert {local.request(path, {"Host": host}).status for path in [*DATA_PATHS, "/"]} == {403}
    assert local.request("/healthz", {"Host": host}).status == 200


def test_a_worker_that_is_open_on_purpose_takes_any_name(tmp_path):
    with Rig(tmp_path, http={"listen": "0.0.0.0:6066", "allow_no_token": True}) as rig:  # the rig stays on loopback
        assert rig.request("/metrics", {"Host": "topstream.example"}).status == 200


@pytest.mark.parametrize("path", [*DATA_PATHS, "/api/nothing", "/nothing"])
def test_no_reply_is_sniffed_stored_or_shared_with_other_origins(local, path):
    headers = local.request(path, {"Origin": "https://site.example"}).headers
    assert (headers["X-Content-Type-Options"], headers["Cache-Control"]) == ("nosniff", "no-store")
    assert not [name for name in headers if name.lower().startswith("access-control")]
