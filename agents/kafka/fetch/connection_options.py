"""How the block reader connects: the part of librdkafka's properties that it can honour."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from ...failures import FatalError
from ..properties import CONSUMER_ONLY, PRODUCER_ONLY

# Each property that is honoured, with a pattern for its values.
_HONOURED = {
    "bootstrap.servers": ".+",
    "client.id": ".*",
    "security.protocol": "(?i)plaintext|ssl|sasl_plaintext|sasl_ssl",
    "sasl.mechanism": "PLAIN|SCRAM-SHA-256|SCRAM-SHA-512",
    "sasl.mechanisms": "PLAIN|SCRAM-SHA-256|SCRAM-SHA-512",
    "sasl.username": ".+",
    "sasl.password": ".+",
    "ssl.ca.location": "(?!probe$).+",
    "ssl.ca.pem": ".+",
    "ssl.certificate.location": ".+",
    "ssl.key.location": ".+",
    "ssl.key.password": ".*",
    "ssl.endpoint.identification.algorithm": "(?i)https|none",
    "enable.ssl.certificate.verification": "(?i)true",
}
# These tune librdkafka's clients. They don't decide whom we talk to, or how safely.
_TUNING = re.compile(
    r"debug|log[._].*|(socket|reconnect|retry|connections|statistics|topic\.metadata)\..*|metadata\.max\.age\.ms"
    r"|receive\.message\.max\.bytes|enable\.metrics\.push"
)


class Address(NamedTuple):
    host: str
    port: int


def unsupported_properties(kafka: Mapping[str, str]) -> list[str]:
    """The properties that the block reader can't honour, either at all or with the value that they have."""
    return [
        name
        for name, value in kafka.items()
        if not any(others.fullmatch(name) for others in (_TUNING, CONSUMER_ONLY, PRODUCER_ONLY))
        and not (name in _HONOURED and re.fullmatch(_HONOURED[name], value, re.DOTALL))
    ]


@dataclass(frozen=True, slots=True)
class ConnectionOptions:
    """The brokers, TLS context and SASL login that the properties under `kafka:` describe."""

    bootstrap: list[Address]
    client_id: str
    security_protocol: str
    tls: ssl.SSLContext | None
    sasl_mechanism: str | None
    username: str | None
    password: str | None = field(repr=False)

    @classmethod
    def of(cls, kafka: Mapping[str, str]) -> Self:
        protocol = kafka.get("security.protocol", "plaintext").upper()
        mechanism = kafka.get("sasl.mechanisms", kafka.get("sasl.mechanism"))
        login = mechanism, kafka.get("sasl.username"), kafka.get("sasl.password")
        if protocol.startswith("SASL") and not all(login):
            raise FatalError(f"{protocol} needs sasl.mechanism, sasl.username and sasl.password under kafka")
        try:
            bootstrap = [_address(server) for server in re.findall(r"[^,\s]+", kafka["bootstrap.servers"])]
        except ValueError as error:
            raise FatalError(f"bootstrap.servers under kafka is not a list of host:port: {error}") from None
        try:
            tls = _tls_context(kafka) if protocol.endswith("SSL") else None
        except (OSError, ValueError) as error:
            raise FatalError(f"The certificates or the key in the ssl.* settings can't be loaded: {error}") from None
        return cls(bootstrap, kafka.get("client.id", "topstream"), protocol, tls, *login)


def _address(server: str) -> Address:
    parts = urlsplit("//" + server.split("://")[-1])
    return Address(parts.hostname or "localhost", parts.port or 9092)


def _tls_context(kafka: Mapping[str, str]) -> ssl.SSLContext:
    location = kafka.get("ssl.ca.location")
    is_folder = location is not None and Path(location).is_dir()
    context = ssl.create_default_context(
        cafile=None if is_folder else location, capath=location if is_folder else None, cadata=kafka.get("ssl.ca.pem")
    )
    # Python 3.13 adds checks that librdkafka doesn't make. Both must accept the same certificates.
    context.verify_flags &= ~(ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN)
    context.check_hostname = kafka.get("ssl.endpoint.identification.algorithm", "https").lower() != "none"
    if certificate := kafka.get("ssl.certificate.location"):
        # With no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, kafka.get("ssl.key.location"), kafka.get("ssl.key.password", ""))
    return context
