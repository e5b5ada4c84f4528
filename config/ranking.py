"""A ranking is one top-K question: which items to count, in which groups and windows, and how exactly."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ..sketches.limits import MAX_CAPACITY
from ..sketches.windows import DAY_MS, MINUTE_MS, Windows
from . import values
from .conditions import Condition
from .paths import array_of
from .patterns import extract_pattern
from .values import Count, Duration, FieldPath, Model, Number, OneOrMore, PositiveDuration, Size, Timezone, listed


def _prefix_lengths(value: Any) -> tuple[int, int]:
    lengths = [int(length) if str(length).isdecimal() else -1 for length in listed(value)]
    match lengths if len(lengths) > 1 else [*lengths, 64]:
        case [ipv4, ipv6] if 0 <= ipv4 <= 32 and 0 <= ipv6 <= 128:
            return ipv4, ipv6
    raise ValueError("should be a length for IPv4 (0 to 32), or a pair with one for IPv6 (0 to 128), as [24, 64]")


class Term(values.FieldModel):
    """A term is one field of an item or a group, with its derivations in the order in which they apply."""

    extract: Annotated[str, AfterValidator(extract_pattern)] | None = None
    lower: bool = False
    ip_prefix: Annotated[tuple[int, int], BeforeValidator(_prefix_lengths)] | None = None

    def meaning(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"name"})


class GroupTerm(Term):
    """A group term is a term of `group_by`, which may have a name."""

    name: str | None = Field(None, pattern=r"^[^$]")  # its key in a snapshot's `group`; the field's path by default


class Window(Model):
    """This is `window` as it is written. A ranking holds it as `Windows`, which does the arithmetic."""

    size_ms: PositiveDuration = Field(alias="size")
    step_ms: PositiveDuration | None = Field(None, alias="step")
    timezone: Timezone | None = None


class Metrics(Model):
    """This says how much of a ranking's top K appears in /metrics."""

    ranks: Count = Field(default=10, ge=0, le=1_000)
    item_labels: bool = False
    groups: Count = Field(default=50, ge=0, le=10_000)


class Alert(Model):
    """An alert fires for an item that passes all thresholds that are set: a share of the total, and a count."""

    share: Number | None = Field(None, gt=0, le=1)
    at_least: Number | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _has_threshold(self) -> Self:
        if self.share is None and self.at_least is None:
            raise ValueError("needs share, at_least or both")
        return self


class Ranking(Model):
    """These are the settings of one ranking. Their order matters: a validator sees the valid fields above its own."""

    source: str
    item: OneOrMore[Term]  # several make a list item
    weight: Annotated[tuple[FieldPath, ...], BeforeValidator(listed)] = ()  # multiplied
    group_by: Annotated[tuple[GroupTerm, ...], BeforeValidator(listed)] = ()
    where: dict[FieldPath, Condition] = Field(default_factory=dict)
    k: Count = Field(10, ge=1, le=MAX_CAPACITY)
    capacity: Count = Field(None, validate_default=True, ge=1, le=MAX_CAPACITY)  # pyright: ignore[reportAssignmentType]
    window: Annotated[Windows, GetPydanticSchema(lambda _, schema_of: schema_of(Window))] = Field(
        default_factory=lambda: Windows(MINUTE_MS, MINUTE_MS)
    )
    grace_ms: Duration = Field(5_000, alias="grace")
    history_ms: PositiveDuration = Field(7 * DAY_MS, alias="history")
    nulls: Literal["count", "skip"] = "count"
    max_groups: Count = Field(100_000, ge=1, le=100_000_000)
    max_item_bytes: Size = Field(8 * 1024, alias="max_item_size", ge=1, le=32 * 1024)
    metrics: Metrics = Field(default_factory=Metrics)
    alert: Alert | None = None

    @field_validator("item", "weight", "group_by")
    @classmethod
    def _one_array(cls, value: tuple[Any, ...], info: ValidationInfo) -> tuple[Any, ...]:
        terms = (*info.data.get("item", ()), *info.data.get("weight", ()), *value)
        if len({array_of(term if isinstance(term, str) else term.field) for term in terms} - {()}) > 1:
            raise ValueError("the [] paths of item, weight and group_by must all go over the same array")
        return value

    @field_validator("group_by")
    @classmethod
    def _distinct_names(cls, terms: tuple[GroupTerm, ...]) -> tuple[GroupTerm, ...]:
        names = {term.name or term.field for term in terms} - {"$overflow"}
        if len(names) < len(terms):
            example = "{field: url, extract: '^/[^/]*', name: section}"
            raise ValueError(f"each field needs a name of its own, as in {example}")
        return terms

    @field_validator("capacity", mode="wrap")
    @classmethod
    def _holds_k(cls, value: Any, validate: Callable[[Any], int], info: ValidationInfo) -> int:
        k = info.data.get("k", 1)
        capacity = min(max(1_000, 20 * k), MAX_CAPACITY) if value is None else validate(value)
        if capacity < k:
            raise ValueError("should be at least k")
        return capacity

    @field_validator("window", mode="wrap")
    @classmethod
    def _as_windows(cls, value: Any, validate: Callable[[Any], Window]) -> Windows:
        value = value if isinstance(value, Mapping) else {"size": value}
        if value == {"size": "all"}:
            return Windows()
        window = validate(value)
        return Windows(window.size_ms, window.step_ms or window.size_ms, window.timezone)

    @field_validator("alert")
    @classmethod
    def _can_be_judged(cls, alert: Alert | None, info: ValidationInfo) -> Alert | None:
        if alert and info.data.get("window") == Windows():
            raise ValueError("needs windows that close, to be resolved: it can't go with window: all")
        if alert and alert.share and alert.share <= 2 / info.data.get("capacity", math.inf):
            needed = math.floor(min(2 / alert.share, 1e18) + 1e-6) + 1
            raise ValueError(f"to be sure to see this share, capacity must be at least {needed:,}")
        return alert

    @property
    def group_names(self) -> tuple[str, ...]:
        return tuple(term.name or term.field for term in self.group_by)

    @property
    def counted_paths(self) -> tuple[str, ...]:
        """The fields that rows are made of."""
        return (*(term.field for term in self.item), *self.weight, *(term.field for term in self.group_by))

    def pairs_with(self, path: str) -> bool:
        """Whether a path goes over the array whose elements are this ranking's rows."""
        return bool(array := array_of(path)) and array in map(array_of, self.counted_paths)

    def meaning(self) -> dict[str, Any]:
        """This ranking's part of `Settings.meaning`."""
        window = self.window
        # Only weeks tell UTC from no time zone: they start on a Monday.
        timezone = None if window.timezone == "UTC" and window.step_ms % (7 * DAY_MS) else window.timezone
        meaning = {
            "source": self.source,
            "item": [term.meaning() for term in self.item],
            "weight": sorted(self.weight),
            "group_by": [term.meaning() for term in self.group_by],
            "where": {path: self.where[path].meaning() for path in sorted(self.where)},
            "nulls": self.nulls if self.nulls != "count" else None,
            "window": {"size_ms": window.size_ms, "step_ms": window.step_ms}
            | ({"timezone": timezone} if timezone else {}),
        }
        return {name: value for name, value in meaning.items() if value}
