"""Schemas from a Schema Registry, and what each of its failures means. No message here can hold a credential."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..failures import FatalError, UnavailableError

# The caller waits and tries again, so that a worker keeps its place in its group during an outage.
_DEFAULTS = {"max.retries": 0, "timeout": 3}
_CREDENTIALS = re.compile(r"(?<=//)([^,]*)@")
_OAUTH_REFUSALS = ("invalid_client", "invalid_grant", "invalid_scope", "unauthorized_client", "access_denied")
_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema. A bare 404 comes from a proxy or a wrong address.


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str  # for Protobuf, a FileDescriptorProto in base64
    references: dict[str, str]  # the texts of all that it uses, directly or not, by name


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise FatalError(
            f'reading from a Schema Registry needs {error.name}: run pip install ".[{extra}]" in topstream\'s folder'
        ) from None


class Registry:
    def __init__(self, properties: Mapping[str, Any], extra: str = "avro") -> None:
        with needing_extra(extra):
            from confluent_kafka.schema_registry import SchemaRegistryClient

        # The HTTP client logs addresses, so they must hold no password.
        url = str(properties.get("url", ""))
        found = _CREDENTIALS.search(url)
        credentials = {"basic.auth.user.info": unquote(found[1])} if found else {}
        try:
            settings = {**_DEFAULTS, **credentials, **properties, "url": _CREDENTIALS.sub("", url)}
            self._client = SchemaRegistryClient(settings | {"timeout": float(settings["timeout"])})
        except (OSError, TypeError, ValueError) as error:
            cause = "url must start with http:// or https://" if "Invalid url" in str(error) else error
            raise FatalError(f"registry: {cause}") from None

    def schema(self, schema_id: int) -> Schema | None:
        """None if the registry says that it has no such schema, or not all that it refers to."""
        try:
            return self._fetch(schema_id)
        except Exception as error:  # the client passes on whatever its HTTP, OAuth and JSON libraries raise
            if getattr(error, "error_code", None) in _NOT_FOUND:
                return None
            raise _failure(error) from None
        finally:
            self._client.clear_caches()  # they have no bound

    def _fetch(self, schema_id: int) -> Schema:
        root: Any = self._client.get_schema(schema_id)
        kind = root.schema_type or "AVRO"
        form = "serialized" if kind == "PROTOBUF" else None
        if form:
            self._client.clear_caches()
            root = self._client.get_schema(schema_id, fmt=form)
        references: dict[str, str] = {}
        pending = list(root.references or ()) if kind != "JSON" else []
        while pending:
            reference = pending.pop()
            if reference.name not in references:
                used: Any = self._client.get_version(reference.subject, reference.version, True, form).schema
                references[reference.name] = used.schema_str
                pending += used.references or ()
        if not isinstance(root.schema_str, str):
            raise TypeError("the answer holds no schema")
        return Schema(kind, root.schema_str, references)


def _failure(error: Exception) -> Exception:
    """Leaves out the words of servers and libraries, which may quote the request."""
    status = getattr(error, "http_status_code", None)
    if status in (401, 403):
        return FatalError(f"the Schema Registry refused our credentials (HTTP {status}): check the registry settings")
    if getattr(error.__context__, "error", None) in _OAUTH_REFUSALS:
        return FatalError("the Schema Registry's token issuer refused our credentials: check the registry settings")
    if status:
        return UnavailableError(f"the Schema Registry answers HTTP {status}")
    cause = error if type(error).__name__ == "ConnectError" else type(error).__name__
    return UnavailableError(f"the Schema Registry does not answer ({cause})")
