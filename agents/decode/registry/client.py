"""This fetches schemas from a Schema Registry, and decides what its failures mean. No message holds a credential."""

import logging
import re
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from ...failures import FatalError, UnavailableError

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
# Work that takes several requests. It pauses before each, so that the caller can attend to other things in between.
Requests = Generator[None, None, Result]

# The caller waits and tries again, so that a worker keeps its place in its group during an outage.
_DEFAULTS = {"max.retries": 0, "timeout": 3}
_CREDENTIALS = re.compile(r"(?<=//)([^,]*)@")
_OAUTH_REFUSALS = ("invalid_client", "invalid_grant", "invalid_scope", "unauthorized_client", "access_denied")
_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema. A bare 404 comes from a proxy or a wrong address.
_FORBIDDEN, _TOO_MANY_REQUESTS = 403, 429
_FAULTS = (400, 422, 500)  # these statuses may be about one schema, or about the whole registry
_FAULT_LASTS_S = 30.0  # a schema that fails for so long, while the registry answers otherwise, is given up
_REMEMBERED_FAULTS = 10_000
_MAX_REFERENCES = 1000
_PAGE_SIZE = 1000  # the most that Confluent's registry lists at once by default


class Schema(NamedTuple):
    """A schema comes with all the others that it refers to, so that it can be compiled with no further request."""

    kind: str  # AVRO, PROTOBUF or JSON
    text: str  # for Protobuf, a FileDescriptorProto in base64; empty if it has too many references to be used
    references: dict[str, str]  # the texts of all that it uses, directly or not, by name


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turns a failed import into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise FatalError(
            f'reading from a Schema Registry needs {error.name}: run pip install ".[{extra}]" in topstream\'s folder'
        ) from None


class Registry:
    """This is the client of one registry. An outage raises UnavailableError, and refused credentials FatalError."""

    def __init__(
        self, properties: Mapping[str, Any], extra: str = "avro", clock_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._clock_s = clock_s
        self._served_id: int | None = None  # the last one that the registry gave us a schema for
        self._failing_since_s: dict[int, float] = {}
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

    def schema(self, schema_id: int) -> Requests[Schema | None]:
        """Fetches a schema. Gives None if the registry lacks it or a reference, or works but won't serve this one."""
        try:
            return (yield from self._fetch(schema_id))
        except Exception as error:  # the client passes on whatever its HTTP, OAuth and JSON libraries raise
            failure, status = _failure(error), _status(error)
        if status != _FORBIDDEN and not (status in _FAULTS and self._has_failed_for_long(schema_id)):
            raise failure from None
        try:
            yield from self._check_health(status)
        except Exception as error:
            self._failing_since_s.clear()
            raise _failure(error) from None
        try:
            return (yield from self._fetch(schema_id))  # the registry may have recovered just before the check
        except Exception as error:
            if _status(error) != status:
                raise _failure(error) from None
        logger.warning(
            "The Schema Registry answers HTTP %d for schema %d alone: it counts as unknown", status, schema_id
        )
        return None

    def listed_ids(self) -> Requests[set[int] | None]:
        """The ids of all schemas, also soft-deleted ones, or None if this registry won't list them for us."""
        versions: set[tuple[str, int, int]] = set()
        offset = 0
        try:
            while True:
                yield
                query = {"deleted": True, "offset": offset, "limit": _PAGE_SIZE}
                page = self._client._rest_client.get("schemas", query)  # the client has no method for this
                listed = {(entry["subject"], entry["version"], int(entry["id"])) for entry in page}
                if listed <= versions:
                    # A full page with nothing new means that the registry ignores the offset, and has cut the list.
                    is_cut_short = len(page) == _PAGE_SIZE or not isinstance(page, list)
                    return None if is_cut_short else {schema_id for _, _, schema_id in versions}
                versions |= listed
                # With the overlap, versions that are deleted meanwhile push none of the others past us.
                offset += len(page) - len(page) // 10
        except Exception as error:
            if _status(error) == _TOO_MANY_REQUESTS:
                raise _failure(error) from None
            return None  # if the registry is down, the next request shows that

    def _fetch(self, schema_id: int) -> Requests[Schema | None]:
        try:
            schema = yield from self._with_references(schema_id)
        except Exception as error:
            if getattr(error, "error_code", None) not in _NOT_FOUND:
                raise
            schema = None
        finally:
            self._client.clear_caches()  # they have no bound
        self._failing_since_s.pop(schema_id, None)
        self._served_id = schema_id if schema else self._served_id
        return schema

    def _with_references(self, schema_id: int) -> Requests[Schema | None]:
        yield
        root: Any = self._client.get_schema(schema_id)
        kind = root.schema_type or "AVRO"
        form = "serialized" if kind == "PROTOBUF" else None
        if form:
            yield
            self._client.clear_caches()
            root = self._client.get_schema(schema_id, fmt=form)
        if not isinstance(root.schema_str, str):
            raise TypeError("the answer holds no schema")
        references: dict[str, str] = {}
        pending = list(root.references or ()) if kind != "JSON" else []
        while pending:
            reference = pending.pop()
            if reference.name in references:
                continue
            if len(references) == _MAX_REFERENCES:
                logger.warning("Schema %d refers to over %d others, and counts as invalid", schema_id, _MAX_REFERENCES)
                return Schema(kind, "", {})
            yield
            used: Any = self._client.get_version(reference.subject, reference.version, True, form).schema
            references[reference.name] = used.schema_str
            pending += used.references or ()
        return Schema(kind, root.schema_str, references)

    def _has_failed_for_long(self, schema_id: int) -> bool:
        if len(self._failing_since_s) > _REMEMBERED_FAULTS:
            self._failing_since_s.clear()
        return self._clock_s() >= self._failing_since_s.setdefault(schema_id, self._clock_s()) + _FAULT_LASTS_S

    def _check_health(self, status: int | None) -> Requests[None]:
        """Raises if a request that ought to work fails too: then the trouble does not lie with one schema."""
        if self._served_id is not None:
            yield from self._fetch(self._served_id)
            return
        yield
        if status == _FORBIDDEN:
            self._client.get_schema_types()  # needs valid credentials, but no right to any subject
        else:
            self._client.get_subjects(limit=1)  # needs the registry's store


def _status(error: Exception) -> int | None:
    return getattr(error, "http_status_code", None)


def _failure(error: Exception) -> Exception:
    """The error to raise for a failed request. It leaves out the original's words, which may quote a credential."""
    status = _status(error)
    if status in (401, 403):
        return FatalError(f"the Schema Registry refused our credentials (HTTP {status}): check the registry settings")
    if getattr(error.__context__, "error", None) in _OAUTH_REFUSALS:
        return FatalError("the Schema Registry's token issuer refused our credentials: check the registry settings")
    if status:
        return UnavailableError(f"the Schema Registry answers HTTP {status}")
    cause = error if type(error).__name__ == "ConnectError" else type(error).__name__
    return UnavailableError(f"the Schema Registry does not answer ({cause})")
