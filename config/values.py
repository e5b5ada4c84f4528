"""These are the kinds of value that settings are made of. No message here repeats a value, which may be a secret."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..sketches.windows import DAY_MS, HOUR_MS, MINUTE_MS
from .paths import parse_path

Element = TypeVar("Element")

_UNITS_MS = {"ms": 1, "s": 1_000, "m": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS, "w": 7 * DAY_MS}
_MAX_DURATION_MS = 36_500 * DAY_MS
_UNITS_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_AMOUNT = r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?"


class Model(BaseModel):
    """A model is a section of the settings. It is built on first use, so that `topstream top` starts quickly."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )


def nearest(name: str, names: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest valid one, or else all if they are few."""
    by_lower = {valid.lower(): valid for valid in sorted(names)}
    if close := get_close_matches(name[:100].lower(), by_lower, 1):
        return f"; did you mean {by_lower[close[0]]}?"
    return f"; choose from {', '.join(by_lower.values())}" if 0 < len(by_lower) <= 20 else ""


def duration_ms(value: Any) -> int:
    text = "0s" if str(value) == "0" else str(value)
    part = _AMOUNT + "(ms|s|m|h|d|w) ?"
    if not re.fullmatch(f"(?:{part}){{1,6}}", text):
        raise ValueError("should be a duration with a unit, such as 500ms, 30s, 5m, 1h30m, 7d or 2w")
    total_ms = sum(Decimal(amount) * _UNITS_MS[unit] for amount, unit in re.findall(part, text))
    if total_ms % 1 or total_ms > _MAX_DURATION_MS:
        raise ValueError("should be a whole number of milliseconds, and at most 36500d")
    return int(total_ms)


def size_bytes(value: Any) -> int:
    match = re.fullmatch(_AMOUNT + "([a-z]*)", str(value).lower())
    if not match or match[2] not in _UNITS_BYTES:
        raise ValueError("should be a size such as 512B, 8KiB, 128MiB or 1GB")
    return int(Decimal(match[1]) * _UNITS_BYTES[match[2]])


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _positive(amount: int) -> int:
    if amount == 0:
        raise ValueError("should be more than 0")
    return amount


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", text):
        raise ValueError("a name has up to 100 letters, digits, '.', '_' and '-', and starts with a letter or digit")
    return text


def _path(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("should be the name of a field (in quotes, if it looks like a number)")
    parse_path(value)
    return value


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError(f"not a time zone such as Europe/Berlin{nearest(name, available_timezones())}") from None
    return name


Duration = Annotated[int, BeforeValidator(duration_ms)]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
Size = Annotated[int, BeforeValidator(size_bytes)]
Count = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Name = Annotated[str, AfterValidator(_name)]
FieldPath = Annotated[str, BeforeValidator(_path)]
Timezone = Annotated[str, AfterValidator(_timezone)]
OneOrMore = Annotated[tuple[Element, ...], Field(min_length=1), BeforeValidator(listed)]


class FieldModel(Model):
    """This is a section about one field. Its path alone is a short form: `item: url` means `item: {field: url}`."""

    field: FieldPath

    @model_validator(mode="before")
    @classmethod
    def _field_alone(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping) else {"field": value}
