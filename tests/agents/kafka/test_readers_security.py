import base64
import json
import logging
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.agents.kafka.reading import Writer, numbered, open_reader, read_until, records_in
from tests.support.brokers import free_port, wait_until
from tests.support.secure_broker import MECHANISMS, PASSWORD
from topstream.agents.failures import FatalError
from topstream.agents.kafka.fetch.block_reader import BlockReader
from topstream.agents.wire.blocks import Partition

ALLOWED, DESCRIBED, HIDDEN = (Partition(f"readers-{name}", 0) for name in ("allowed", "described", "hidden"))
both_kinds = pytest.mark.parametrize("kind", ["blocks", "messages"])


@pytest.fixture(scope="module")
def written(secure_broker):
    """Alice may read one topic, and nothing else: no group, and nothing on the cluster."""
    for partition in (ALLOWED, DESCRIBED, HIDDEN):
        secure_broker.create_topic(partition.topic)
    secure_broker.allow("alice", ["READ"], "TOPIC", ALLOWED.topic)
    secure_broker.allow("alice", ["DESCRIBE"], "TOPIC", DESCRIBED.topic)
    return Writer(secure_broker.address, {"compression.type": "none"}).write(ALLOWED, numbered(500, bytes(1000)))


def read(kind, kafka, partition=ALLOWED):
    with closing(open_reader(kind, kafka)) as reader:
        reader.assign({partition: 0})
        return records_in(read_until(reader, {partition: 500}, timeout_s=15))


@both_kinds
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_each_mechanism(secure_broker, written, kind, mechanism, caplog):
    kafka = secure_broker.client_properties(mechanism)
    caplog.set_level(logging.DEBUG)
    assert read(kind, kafka) == written
    assert PASSWORD not in caplog.text
    assert ("slower" in caplog.text) == (kind == "blocks" and mechanism == "OAUTHBEARER")


@both_kinds
def test_a_key_with_a_password_and_an_authority_as_text(secure_broker, written, kind, tmp_path):
    kafka = secure_broker.client_properties("MTLS")
    key = serialization.load_pem_private_key(Path(kafka["ssl.key.location"]).read_bytes(), None)
    encryption = serialization.BestAvailableEncryption(PASSWORD.encode())
    file = tmp_path / "key.pem"
    file.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption))
    kafka |= {"ssl.key.location": str(file), "ssl.ca.pem": Path(kafka.pop("ssl.ca.location")).read_text()}
    assert read(kind, kafka | {"ssl.key.password": PASSWORD}) == written
    with pytest.raises(FatalError, match=r"ssl\."):
        read(kind, kafka | {"ssl.key.password": "wrong"})


def test_oauth_tokens_from_an_identity_provider(secure_broker, written):
    class TokenEndpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            parts = {"alg": "none"}, {"sub": "alice", "iat": int(time.time()) - 5, "exp": int(time.time()) + 600}
            token = "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().strip("=") + "." for p in parts)
            is_known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"topstream:secret").decode()
            self.send_response(200 if is_known else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token} if is_known else {"error": "invalid_client"}).encode())

    with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        kafka = {
            name: value for name, value in secure_broker.client_properties("OAUTHBEARER").items() if "oauth" not in name
        }
        kafka |= {
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.client.id": "topstream",
            "sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{server.server_port}/token",
        }
        try:
            assert read("blocks", kafka | {"sasl.oauthbearer.client.secret": "secret"}) == written
            with pytest.raises(FatalError, match="Authentication"):
                read("blocks", kafka | {"sasl.oauthbearer.client.secret": "wrong"})
        finally:
            server.shutdown()


def test_an_identity_provider_that_is_down_means_waiting(caplog):
    kafka = {
        "bootstrap.servers": f"127.0.0.1:{free_port()}",
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.client.id": "topstream",
        "sasl.oauthbearer.client.secret": "secret",
        "sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{free_port()}/token",
    }
    with closing(open_reader("messages", kafka)) as reader:
        reader.assign({ALLOWED: 0})
        wait_until(lambda: reader.read(0.05) == [] and "trying again" in caplog.text, timeout_s=15)


@both_kinds
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_fatal_and_stays_secret(secure_broker, written, kind, mechanism):
    with pytest.raises(FatalError, match="Authentication with Kafka failed") as raised:
        read(kind, secure_broker.client_properties(mechanism) | {"sasl.password": "hunter2"})
    assert "hunter2" not in str(raised.value)


@both_kinds
def test_a_broker_that_another_authority_signed_is_refused(secure_broker, written, kind):
    with trustme.CA().cert_pem.tempfile() as stranger, pytest.raises(FatalError, match="certificate verify failed"):
        read(kind, secure_broker.client_properties("TLS") | {"ssl.ca.location": stranger})


@both_kinds
def test_a_missing_client_certificate_is_fatal(secure_broker, written, kind):
    kafka = secure_broker.client_properties("MTLS")
    del kafka["ssl.certificate.location"], kafka["ssl.key.location"]
    with pytest.raises(FatalError, match="certificate"):
        read(kind, kafka)


@both_kinds
@pytest.mark.parametrize("partition", [DESCRIBED, HIDDEN])
def test_a_missing_permission_is_fatal(secure_broker, written, kind, partition):
    with pytest.raises(FatalError, match=f"Not authorized to read topic {partition.topic}"):
        read(kind, secure_broker.client_properties("PLAIN"), partition)


@pytest.mark.parametrize(
    ("name", "value", "reads_blocks"),
    [
        ("client.id", "mine", True),
        ("linger.ms", "20", True),
        ("socket.keepalive.enable", "true", True),
        ("ssl.endpoint.identification.algorithm", "none", True),
        ("client.rack", "a", False),
        ("ssl.cipher.suites", "HIGH", False),
        ("ssl.ca.location", "probe", False),
        ("enable.ssl.certificate.verification", "false", False),
        ("broker.address.family", "v4", False),
    ],
)
def test_which_settings_make_librdkafka_read(name, value, reads_blocks, caplog):
    with closing(open_reader("blocks", {"bootstrap.servers": "127.0.0.1:9092", name: value})) as reader:
        assert isinstance(reader, BlockReader) == reads_blocks
    assert [name in message for message in caplog.messages] == ([] if reads_blocks else [True])
