"""A broker that asks who you are and checks what you may do."""

import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from tests.support.brokers import Broker, free_port, wait_until

MECHANISMS = ("TLS", "MTLS", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
PLAIN_USERS = ("alice", "bob")
PASSWORD = "correct-horse-battery"
_MODULES = "org.apache.kafka.common.security"


class SecureBroker(Broker):
    """`address` stays plain text. Clients that are anonymous, there or over bare TLS, may do anything.

    Every named user may do only what `allow` has granted.
    """

    def __init__(self, dir, properties=None):
        super().__init__(dir)
        self.dir.mkdir(parents=True, exist_ok=True)
        self.authority = trustme.CA()
        self.ca_file = self._write("ca.pem", self.authority.cert_pem)
        identity = self.authority.issue_cert("127.0.0.1", "localhost")
        self.ports = {name: free_port() for name in ("CONTROLLER", "TLS", "MTLS", "SASL")} | {"PLAINTEXT": self.port}
        passwords = " ".join(f'user_{user}="{PASSWORD}"' for user in PLAIN_USERS)
        logins = {
            "plain": f"plain.PlainLoginModule required {passwords}",
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
        }
        self.properties = {
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()),
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,TLS:SSL,MTLS:SSL,SASL:SASL_SSL",
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._write("broker.pem", _pkcs8_key(identity), *identity.cert_chain_pems),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.mtls.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/,DEFAULT",
            "sasl.enabled.mechanisms": ",".join(logins).upper(),
            **{f"listener.name.sasl.{name}.sasl.jaas.config": f"{_MODULES}.{login};" for name, login in logins.items()},
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            **(properties or {}),
        }

    def client_properties(self, mechanism, user="alice"):
        """The `kafka:` settings with which `user` connects. PLAIN knows only PLAIN_USERS; the others take any name."""
        listener = mechanism if mechanism in ("TLS", "MTLS") else "SASL"
        properties = {
            "bootstrap.servers": f"127.0.0.1:{self.ports[listener]}",
            "security.protocol": "SASL_SSL" if listener == "SASL" else "SSL",
            "ssl.ca.location": self.ca_file,
        }
        if mechanism == "TLS":
            return properties
        if mechanism == "MTLS":
            identity = self.authority.issue_cert(f"{user}.test", common_name=user)
            return properties | {
                "ssl.certificate.location": self._write(f"{user}.pem", *identity.cert_chain_pems),
                "ssl.key.location": self._write(f"{user}.key", identity.private_key_pem),
            }
        properties["sasl.mechanism"] = mechanism
        if mechanism == "OAUTHBEARER":
            unsigned = {"enable.sasl.oauthbearer.unsecure.jwt": "true", "sasl.oauthbearer.config": f"principal={user}"}
            return properties | unsigned
        if mechanism.startswith("SCRAM"):
            self._add_scram_user(user, ScramMechanism[mechanism.replace("-", "_")])
        return properties | {"sasl.username": user, "sasl.password": PASSWORD}

    def allow(self, user, operations, resource_type, name, pattern="LITERAL"):
        """For example `allow("alice", ["READ", "DESCRIBE"], "TOPIC", "shop.", "PREFIXED")`."""
        admin = self.admin()
        for operation in operations:
            acl = AclBinding(resource_type, name, pattern, f"User:{user}", "*", operation, "ALLOW")
            admin.create_acls([acl])[acl].result()
            wait_until(lambda acl=acl: admin.describe_acls(AclBindingFilter(*acl._to_tuple())).result())

    def _add_scram_user(self, user, mechanism):
        admin = self.admin()
        credential = UserScramCredentialUpsertion(user, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
        admin.alter_user_scram_credentials([credential])[user].result()

        def is_known():
            known = admin.describe_user_scram_credentials([user])[user].result().scram_credential_infos
            return any(info.mechanism == mechanism for info in known)

        wait_until(is_known)

    def _write(self, name, *blobs):
        (self.dir / name).write_bytes(b"".join(blob.bytes() for blob in blobs))
        return str(self.dir / name)


def _pkcs8_key(identity):
    """The only form of key that Kafka reads."""
    key = load_pem_private_key(identity.private_key_pem.bytes(), None)
    return trustme.Blob(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
