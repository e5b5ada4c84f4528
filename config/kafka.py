"""This checks the librdkafka properties under `kafka:`. Each refusal gives its reason, or what to use instead."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .values import nearest

_OURS = "topstream sets this itself: "
_REFUSED = {
    r"group\.id|transactional\.id": _OURS + "groups and transactions are named after id",
    r"isolation\.level": _OURS + "aborted records must not be counted",
    r"enable\.auto\.(commit|offset\.store)|auto\.commit\..*|offset\.store\..*": (
        _OURS + "offsets are committed in the same transaction as the counts"
    ),
    r"auto\.offset\.reset": _OURS + "a silent reset would lose or double events; use a source's start",
    r"(request\.required\.)?acks|enable\.(idempotence|gapless\.guarantee)|(message\.send\.max\.)?retries"
    r"|max\.in\.flight.*|(message|delivery)\.timeout\.ms|delivery\.report\.only\.error": (
        _OURS + "every write must arrive once and in order"
    ),
    r"partition\.assignment\.strategy|group\.(instance\.id|protocol.*|remote\.assignor)": (
        _OURS + "a partition must have one owner, and a former owner must be fenced"
    ),
    r"(session|transaction)\.timeout\.ms|(heartbeat|max\.poll)\.interval\.ms": (
        _OURS + "it decides how long a dead worker holds up the others"
    ),
    r"check\.crcs": _OURS + "a damaged record must not be counted",
    r"partitioner": _OURS + "the records of one group must stay on one partition",
    r"enable\.partition\.eof": _OURS + "it tells an idle partition from a backlog",
    r"allow\.auto\.create\.topics": _OURS + "its topics need their own configuration; use topics.create",
    r"sasl\.jaas\.config": "is for Java clients; use sasl.username and sasl.password, or sasl.oauthbearer.*",
    r"sasl\..*\.class": "is for Java clients; for OAUTHBEARER use sasl.oauthbearer.method: oidc",
    r"ssl\.truststore\..*": "is for Java clients; use ssl.ca.location, with a PEM file",
    r"ssl\.keystore\.(type|key|certificate\.chain)": (
        "is for Java clients; use ssl.certificate.location and ssl.key.location, with PEM files"
    ),
    r"(key|value)\.(de)?serializer": "is for Java clients; use a source's format",
    r"max\.poll\.records": "is for Java clients; leave it out",
    r"schema\.registry\..*|basic\.auth\..*": "belongs under registry, as url and basic.auth.user.info",
    r".*[^a-z0-9._].*": "a property is written in lower case with dots, then a colon, a space and its value",
    r"sasl\.kerberos\..*": "Kerberos (GSSAPI) is not supported; use SCRAM, PLAIN, OAUTHBEARER or mutual TLS",
}
_COMMON = """
    bootstrap.servers client.id client.rack compression.type debug linger.ms message.max.bytes security.protocol
    sasl.mechanism sasl.username sasl.password sasl.oauthbearer.method sasl.oauthbearer.client.id
    sasl.oauthbearer.client.secret sasl.oauthbearer.token.endpoint.url sasl.oauthbearer.scope ssl.ca.location
    ssl.ca.pem ssl.certificate.location ssl.key.location ssl.key.password ssl.endpoint.identification.algorithm
    enable.ssl.certificate.verification
""".split()  # noqa: SIM905
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")


def kafka_problems(properties: Mapping[Any, Any]) -> Iterator[tuple[str, str]]:
    """Each property that is wrong or missing, with the reason."""
    if not properties.get("bootstrap.servers"):
        yield "bootstrap.servers", "is required"
    for name in map(str, properties):
        # librdkafka takes a topic's property with or without this prefix.
        bare = name.removeprefix("topic.")
        reasons = [reason for pattern, reason in _REFUSED.items() if re.fullmatch(pattern, bare)]
        if not reasons and not _librdkafka_knows(name):
            reasons = [f"is no property of librdkafka{nearest(name, _COMMON)}"]
        yield from ((name, reason) for reason in reasons)
    name = "sasl.mechanisms" if "sasl.mechanisms" in properties else "sasl.mechanism"
    uses_sasl = str(properties.get("security.protocol")).lower().startswith("sasl")
    if (uses_sasl or name in properties) and properties.get(name) not in _MECHANISMS:
        yield name, f"should be one of {', '.join(_MECHANISMS)}; GSSAPI (Kerberos), Kafka's default, is not supported"
    elif name in properties and not uses_sasl:
        yield "security.protocol", "should be SASL_SSL or SASL_PLAINTEXT, or the SASL settings have no effect"


def _librdkafka_knows(name: str) -> bool:
    """Whether librdkafka has this property. It has no list of them, but its error names the first that it lacks."""
    from confluent_kafka import KafkaException, Producer  # `topstream top` has no use for it

    try:
        Producer({name: "", "no.client.is.wanted": ""})  # the second is unknown, so no client ever starts
    except KafkaException as error:
        return f'No such configuration property: "{name}"' not in str(error.args[0].str())
    except (TypeError, ValueError):  # a name for one of the Python client's callbacks
        pass
    return False
