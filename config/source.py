"""A source says which topics to read, how to decode them, and where an event's time is."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from .paths import array_of
from .patterns import COMBINED, line_pattern
from .values import FieldModel, Model, OneOrMore, PositiveDuration, Timezone, nearest

EPOCH_UNITS_NS = {"epoch_s": 10**9, "epoch_ms": 10**6, "epoch_us": 10**3, "epoch_ns": 1}
_DIRECTIVES = "YymdjbBaAHIpMSfzZ%"
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M", "%D": "%m/%d/%y", "%e": "%d", "%h": "%b"}


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("a topic's name has up to 249 letters, digits, '.', '_' and '-'; patterns are not supported")
    return name


def _time_format(text: str) -> str:
    if text in EPOCH_UNITS_NS:
        return text
    if text == "%s":
        return "epoch_s"
    if "%" not in text:
        raise ValueError(f"should be a strptime format such as %d/%m/%Y, or a unit{nearest(text, EPOCH_UNITS_NS)}")
    text = re.sub("%.", lambda directive: _SHORTHANDS.get(directive[0], directive[0]), text)
    used = set(re.findall("%(.?)", text, re.DOTALL))
    if not used <= set(_DIRECTIVES):
        raise ValueError(f"has a directive other than {' '.join('%' + letter for letter in _DIRECTIVES)}")
    if not used & {"Y", "y"}:
        raise ValueError("needs a year: %Y or %y")
    if ("I" in used) != ("p" in used):
        raise ValueError("%I and %p go together")
    return text


class Time(FieldModel):
    """This says which field holds an event's time, and how it is written."""

    format: Annotated[str, AfterValidator(_time_format)] | None = None
    timezone: Timezone | None = None  # of the times that name none; UTC by default

    @field_validator("field")
    @classmethod
    def _single(cls, path: str) -> str:
        if array_of(path):
            raise ValueError("an event has one time, so this path can't have []")
        return path


class Source(Model):
    """A source is one or more topics whose records are read in the same way."""

    topics: OneOrMore[Annotated[str, AfterValidator(_topic)]]
    format: Literal["json", "avro", "protobuf", "text"] = "json"
    pattern: Annotated[str, AfterValidator(line_pattern)] | None = Field(None, validate_default=True)
    time: Time | None = None  # None: the record's timestamp
    start: Literal["earliest", "latest"] = "earliest"
    idle_ms: PositiveDuration = Field(5_000, alias="idle")

    @model_validator(mode="before")
    @classmethod
    def _pattern_means_text(cls, value: Any) -> Any:
        return {"format": "text", **value} if isinstance(value, Mapping) and value.get("pattern") else value

    @field_validator("topics")
    @classmethod
    def _each_once(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(topics))

    @field_validator("pattern")
    @classmethod
    def _for_text(cls, pattern: str | None, info: ValidationInfo) -> str | None:
        if "format" in info.data and (pattern is None) == (info.data["format"] == "text"):
            raise ValueError("is only for format: text" if pattern else "text needs a pattern, such as combined")
        return pattern

    def meaning(self) -> dict[str, Any]:
        """This source's part of `Settings.meaning`."""
        meaning: dict[str, Any] = {"format": self.format}
        if self.pattern:
            # By name, so that a release may mend the expression.
            meaning["pattern"] = "combined" if self.pattern == COMBINED else self.pattern
        if self.time:
            defaults = {"timezone"} if self.time.timezone == "UTC" else None
            meaning["time"] = self.time.model_dump(exclude_none=True, exclude=defaults)
        return meaning


class FileSource(Source):
    """A file source is what `topstream top` reads. It has no topics."""

    topics: tuple[str, ...] = ()
