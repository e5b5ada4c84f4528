"""These are the settings of a worker. `loading.py` makes them, and checks what involves more than one section."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from .ranking import Alert, Metrics, Ranking
from .source import Source, Time
from .values import Count, Model, Name, Number, PositiveDuration, Size

__all__ = ["Alert", "Cache", "Http", "Metrics", "Ranking", "Settings", "Source", "Time", "Topics"]


def _text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _host_and_port(listen: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+(?:%[\w.-]+)?)\]|([A-Za-z0-9._-]+)):([0-9]{1,5})", listen)
    if not match or int(match[3]) > 65_535:
        raise ValueError("should be HOST:PORT, such as 127.0.0.1:6066, 0.0.0.0:6066 or '[::1]:6066'")
    return match[1] or match[2], int(match[3])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Topics(Model):
    """This says how to create the topics that topstream writes."""

    create: bool = True
    partitions: Count = Field(default=8, ge=1, le=10_000)
    replication: Count | None = Field(default=None, ge=1, le=32_767)  # None: the broker's default


class Cache(Model):
    """This sizes the cache of query results."""

    policy: Literal["slru", "sieve", "lru"] = "slru"
    max_bytes: Size = Field(default=128 * 2**20, alias="max_size")
    max_entries: Count = Field(default=100_000, ge=0)  # 0: no limit
    protected_ratio: Number = Field(default=0.5, ge=0, lt=1)


class Http(Model):
    """This says where the HTTP server listens, and which token guards it."""

    listen: Annotated[str, BeforeValidator(_text)] = "127.0.0.1:6066"
    token: Annotated[SecretStr, BeforeValidator(_text)] | None = None
    allow_no_token: bool = False

    @field_validator("listen")
    @classmethod
    def _has_port(cls, listen: str) -> str:
        _host_and_port(listen)
        return listen

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and not re.fullmatch(r"[!-~]+", token.get_secret_value()):
            raise ValueError("should be printable ASCII, not empty, with no space or line end")
        return token

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not (self.token or self.allow_no_token or is_loopback(self.host)):
            raise ValueError("listening beyond loopback needs http.token, or http.allow_no_token: true")
        return self

    @property
    def host(self) -> str:
        return _host_and_port(self.listen)[0]

    @property
    def port(self) -> int:
        return _host_and_port(self.listen)[1]


class Settings(Model):
    """This is a whole settings file."""

    id: Name
    kafka: dict[str, Annotated[str, BeforeValidator(_text)]] = Field(repr=False)
    topics: Topics = Field(default_factory=Topics)
    registry: dict[str, Any] | None = Field(default=None, repr=False)
    data_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser())] = Path("topstream-data")
    flush_ms: PositiveDuration = Field(default=500, alias="flush")
    reader: Literal["blocks", "messages"] = "blocks"
    sources: dict[Name, Source] = Field(default_factory=dict)
    rankings: dict[Name, Ranking] = Field(default_factory=dict)
    cache: Cache = Field(default_factory=Cache)
    http: Http = Field(default_factory=Http)

    def rankings_of(self, source_name: str) -> dict[str, Ranking]:
        return {name: ranking for name, ranking in self.rankings.items() if ranking.source == source_name}

    def ranked_sources(self) -> dict[str, Source]:
        """The sources that have a ranking. No other is read."""
        return {name: source for name, source in self.sources.items() if self.rankings_of(name)}

    def meaning(self, ranking_name: str) -> dict[str, Any]:
        """All that decides what a ranking's counts mean, as JSON values, the same however it was spelled.

        Stored data is tied to its hash, so it must stay the same in every release: an option that is unset is left out.
        """
        ranking = self.rankings[ranking_name]
        return self.sources[ranking.source].meaning() | ranking.meaning()
