"""A condition is what `where` asks of one field."""

import ipaddress
import json
import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, Field, PlainValidator, model_validator

from .values import Model, OneOrMore

Scalar = str | int | float | bool | None


def number_in(text: str) -> int | float | None:
    """The number that a text spells as JSON would. Codes such as 010 and +49 spell none."""
    if len(text) > 300 or not re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?", text):
        return None
    number = json.loads(text)
    return number if math.isfinite(number) else None


def _scalar(value: Any) -> Scalar:
    if not isinstance(value, Scalar) or (isinstance(value, int | float) and not abs(value) < 1e300):
        raise ValueError("should be text, a number, true, false or null")
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _limit(value: Any) -> int | float | datetime:
    if isinstance(value, str) and re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", value):
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            raise ValueError("is not a valid ISO 8601 time") from None
    number = _scalar(number_in(value) if isinstance(value, str) else value)
    if not isinstance(number, int | float) or isinstance(number, bool):
        raise ValueError("should be a number, or a time such as 2024-01-02 or 2024-01-02T10:00:00Z")
    return number


def _prefix(value: Any) -> str:
    if type(value) not in (str, int, float) or value == "":
        raise ValueError("should be text that is not empty")
    return str(value)


def _network(text: str) -> str:
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError("should be a network such as 10.0.0.0/8 or 2001:db8::/32") from None
    if isinstance(network, ipaddress.IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return f"{mapped}/{network.prefixlen - 96}"
    return f"{network.network_address}/{network.prefixlen}"


Limit = Annotated[int | float | datetime, PlainValidator(_limit)]


class Condition(Model):
    """A value meets a condition if every operator that is set holds. Of an operator's list, any one entry will do."""

    one_of: OneOrMore[Annotated[Scalar, PlainValidator(_scalar)]] = Field((), validation_alias=AliasChoices("in", "eq"))
    lt: Limit | None = None
    le: Limit | None = None
    gt: Limit | None = None
    ge: Limit | None = None
    prefix: OneOrMore[Annotated[str, PlainValidator(_prefix)]] = ()
    cidr: OneOrMore[Annotated[str, AfterValidator(_network)]] = ()
    exists: bool | None = None
    negated: "Condition | None" = Field(None, alias="not")

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, value: Any) -> Any:
        """Expands the short forms: a bare value or list stands for `in`, and `not: null` for `not: [null]`."""
        if not isinstance(value, Mapping):
            return {"in": value}
        if not value or {"in", "eq"} <= value.keys():
            raise ValueError("takes eq or in, not both" if value else "needs a value or an operator")
        if empty := [name for name in ("lt", "le", "gt", "ge", "exists") if name in value and value[name] is None]:
            raise ValueError(f"{empty[0]} needs a value")
        return {**value, "not": [None]} if value.get("not", ...) is None else value

    def limits(self) -> dict[str, int | float | datetime]:
        given = {"lt": self.lt, "le": self.le, "gt": self.gt, "ge": self.ge}
        return {operator: limit for operator, limit in given.items() if limit is not None}

    def meaning(self) -> dict[str, Any]:
        """This condition's part of `Settings.meaning`."""
        meaning = {
            "in": [json.loads(text) for text in sorted(set(map(json.dumps, self.one_of)))],
            **{name: it.isoformat() if isinstance(it, datetime) else it for name, it in self.limits().items()},
            "prefix": sorted(set(self.prefix)),
            "cidr": sorted(set(self.cidr)),
            "exists": self.exists,
            "not": self.negated and self.negated.meaning(),
        }
        return {operator: operand for operator, operand in meaning.items() if operand not in (None, [])}
