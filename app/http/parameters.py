"""A request's parameters as panes, groups and items. Whatever can't be meant is refused with its cause."""

import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from ...agents.serve.status import RankingStatus
from ...agents.wire.keys import NO_GROUP, OVERFLOW_GROUP
from ...config.values import duration_ms, nearest
from ...sketches.items.codec import compose, encode_item
from ...sketches.native.column import Column
from ...sketches.windows import DAY_MS, MAX_TIME_MS, MIN_TIME_MS

MAX_K = 10_000
MAX_STEPS = 1_000
MAX_RANGE_DAYS = 73_000
_MAX_GROUP_CHOICES = 1024
_OVERFLOW = "group.$overflow"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class BadRequestError(Exception):
    """The message names the parameter and the cause."""


def checked(pairs: Iterable[tuple[str, str]], names: Collection[str]) -> dict[str, str]:
    """The parameters by name. Each must be among `names`, given once, and UTF-8."""
    values = {}
    for name, value in pairs:
        if name not in names:
            raise BadRequestError(f"{name!r} is not a parameter here{nearest(name, names)}")
        if name in values:
            raise BadRequestError(f"{name} is given more than once")
        if value != value.encode(errors="replace").decode():
            raise BadRequestError(f"{name} is not UTF-8")
        values[name] = value
    return values


def time_ms(text: str, now_ms: int, timezone: str | None) -> int:
    """Parses epoch ms, `now-1h` or ISO 8601, or raises ValueError. An unescaped `+` in a URL arrives as a space."""
    is_compact_date = re.fullmatch("(19|20)[0-9]{2}[01][0-9][0-3][0-9]", text)
    if re.fullmatch("-?[0-9]{1,25}", text) and not is_compact_date:
        if 10**9 <= int(text) < 10**10:
            raise ValueError("looks like epoch seconds: give milliseconds")
        return int(text)
    if relative := re.fullmatch("now(?:([-+ ])(.*))?", text):
        return now_ms + duration_ms(relative[2] if relative[1] else 0) * (-1 if relative[1] == "-" else 1)
    try:
        moment = datetime.fromisoformat(re.sub(r"(:[0-9.]+) ([0-9:]+)$", r"\1+\2", text.upper()))
    except ValueError:
        raise ValueError("should be a time such as 2027-01-02T10:00:00Z, 1798884000000, now or now-1h") from None
    return (moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone or "UTC")) - _EPOCH) // timedelta(milliseconds=1)


def interpretations(text: str, *, of_one_field: bool = False) -> tuple[bytes, ...]:
    """The items that a user may mean: the JSON value, if it is one, and then the text itself."""
    try:
        value = json.loads(text)  # msgspec refuses the longest integers that count accepts
        # An answer repeats the item. This raises for what no answer can hold: NaN, infinity and lone surrogates.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return (text.encode(),)
    too_deep_for_a_group = of_one_field and encode_item([value]) is None
    item = None if too_deep_for_a_group else encode_item(value)
    return (text.encode(),) if item is None else (item, text.encode())


class Parameters:
    """The parameters of one request about one ranking. Each method reads one, or raises BadRequestError."""

    def __init__(
        self, pairs: Iterable[tuple[str, str]], names: Collection[str], status: RankingStatus, now_ms: int
    ) -> None:
        """In `names`, "group" stands for the parameters of the ranking's group fields."""
        self._status, self._definition, self._now_ms = status, status.definition, now_ms
        self._fields = [f"group.{name}" for name in self._definition.group_names]
        of_groups = [*self._fields, _OVERFLOW] if self._fields and "group" in names else []
        self._values = checked(pairs, {*names, *of_groups} - {"group"})

    def k(self, default: int) -> int:
        return self._count("k", min(default, MAX_K), MAX_K)

    def steps(self) -> int:
        return self._count("steps", 100, MAX_STEPS)

    def item(self) -> tuple[bytes, ...]:
        if "item" not in self._values:
            raise BadRequestError("item is required")
        return interpretations(self._values["item"])

    def groups(self) -> tuple[bytes | None, ...]:
        """The groups that the request may mean, since a value may be JSON or text. None stands for all groups."""
        given = [name for name in self._values if name.startswith("group.")]
        if not given:
            return (None,) if self._fields else (NO_GROUP,)
        if _OVERFLOW in given:
            if given[1:] or self._values[_OVERFLOW] != "true":
                raise BadRequestError(f"{_OVERFLOW} can only be true, and goes with no other group field")
            return (OVERFLOW_GROUP,)
        if missing := [name for name in self._fields if name not in given]:
            raise BadRequestError(f"{', '.join(missing)} must be given too: name every field of a group, or none")
        choices = itertools.product(*(interpretations(self._values[name], of_one_field=True) for name in self._fields))
        rows = list(itertools.islice(choices, _MAX_GROUP_CHOICES + 1))
        if len(rows) > _MAX_GROUP_CHOICES:
            raise BadRequestError("at most 10 values of a group may read both as JSON and as text")
        return tuple(compose([Column.of(column) for column in zip(*rows, strict=True)]).to_list())

    def panes(self, default: Callable[[RankingStatus, int], range] = RankingStatus.newest_window) -> range:
        """The panes that `from` and `to` touch. `to` defaults to now, and `from` to one window before it."""
        windows, start_ms, end_ms = self._definition.windows, self._time_ms("from"), self._time_ms("to")
        if start_ms is None and end_ms is None:
            return default(self._status, self._now_ms)
        if windows.endless:
            raise BadRequestError(f"{self._definition.name} has one window over all time: leave out from and to")
        if end_ms is None:
            end_ms = max(self._now_ms, start_ms or 0)
        stop = windows.pane_at(end_ms - 1) + 1
        if start_ms is None:
            return range(stop - len(windows.panes_of(0)), stop)
        if start_ms > end_ms:
            raise BadRequestError("from is later than to")
        if end_ms - start_ms > MAX_RANGE_DAYS * DAY_MS:
            raise BadRequestError(f"from and to may be at most {MAX_RANGE_DAYS} days apart")
        return range(start := windows.pane_at(start_ms), stop if start_ms < end_ms else start)

    def baseline(self, panes: range) -> range:
        """The range to compare `panes` with: the one just before them, or the one `baseline` earlier."""
        windows, shift = self._definition.windows, len(panes)
        if windows.endless:
            raise BadRequestError(f"{self._definition.name} has one window over all time, and none to compare it with")
        if "baseline" in self._values:
            try:
                shift, rest_ms = divmod(duration_ms(self._values["baseline"]), windows.pane_ms)
            except ValueError as error:
                raise BadRequestError(f"baseline {error}") from None
            if rest_ms or not shift:
                raise BadRequestError(f"baseline should be one or more whole panes of {windows.pane_ms}ms")
        return range(panes.start - shift, panes.stop - shift)

    def _count(self, name: str, default: int, most: int) -> int:
        text = self._values.get(name, str(default))
        if not (re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= most):
            raise BadRequestError(f"{name} should be a whole number from 1 to {most}")
        return int(text)

    def _time_ms(self, name: str) -> int | None:
        if name not in self._values:
            return None
        try:
            found_ms = time_ms(self._values[name], self._now_ms, self._definition.windows.timezone)
        except ValueError as error:
            raise BadRequestError(f"{name} {error}") from None
        if not MIN_TIME_MS <= found_ms <= MAX_TIME_MS:
            raise BadRequestError(f"{name} should lie in the years 1000 to 8999; a number is epoch milliseconds")
        return found_ms
