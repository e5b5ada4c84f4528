"""Alerts: an item fires when its lower bound in a window passes, and resolves when a later window closes below."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, pairwise
from typing import Literal, NamedTuple

from ...sketches.items.codec import decode
from ...sketches.native.column import Column
from ...sketches.space_saving.bulk import bound_runs, rank_runs, top_runs
from ...sketches.space_saving.ranked import plain, tidy
from ...sketches.windows import iso_time
from ..panes.ledger import RankingState
from ..panes.rows import Change, Key, Kind
from ..panes.views import View, batches, edges_of, group_fields, views
from ..wire.keys import OVERFLOW_GROUP, WindowKey
from ..wire.packing import pack, unpack
from ..wire.records import Record
from ..wire.snapshots import VERSION, Alert
from .headroom import Headroom
from .output import Output

Firing = dict[bytes, int]  # for each item, the newest window in which it passed

_FEWEST_EVENTS = 20
_EVENTS_IN_A_SHARE = 5
_ROUNDING_MARGIN = 1 - 1e-9


class _Passing(NamedTuple):
    """The items of a view that are over the threshold, and what the view must gain before another can be."""

    items: list[bytes]
    weight_left: float
    events_left: float


class Alerts:
    """One ranking's alerts for one flush."""

    def __init__(self, output: Output, state: RankingState) -> None:
        self._output, self._state, self._definition = output, state, state.definition
        self._closed_below = state.closed_below
        self._passed_before: dict[WindowKey, set[bytes]] = {}
        self._told: defaultdict[bytes, set[bytes]] = defaultdict(set)

    def remember(self, amended: Iterable[View]) -> None:
        """Call it before late events reach the store: only what they push over the line is news."""
        for batch in batches(filter(self._is_past, amended)) if self._definition.alert else ():
            for view, passing in zip(batch, self._passing(batch), strict=True):
                self._passed_before[view.key] = set(passing.items)

    def judge(self, batch: list[View], first_open: int, headroom: Headroom) -> Iterator[Record]:
        """Fires and resolves the alerts of these views, and notes the headroom that the open ones have left."""
        if not (self._definition.alert or self._state.firing):
            return
        for view, passing in zip(batch, self._passing(batch), strict=True):
            closed = view.window < first_open
            if passing.items or (closed and self._state.firing):
                yield from self._judge(view, passing.items, closed)
            if not closed:
                headroom.note(view.key, passing.weight_left, passing.events_left)

    def resolve_all(self, group: bytes) -> Iterator[Record]:
        """For a ranking that is being deleted."""
        firing, old_size = self._load(group)
        nothing = View(max(firing.values()) + 1, group, [])
        yield from self._announce("resolved", nothing, list(firing))
        yield from self._save(group, {}, old_size)

    def _judge(self, view: View, passing: list[bytes], closed: bool) -> Iterator[Record]:
        old, old_size = self._load(view.group)
        fired = [item for item in passing if item not in old]
        if self._is_past(view):  # the window that would resolve it has closed already
            told = self._told[view.group]  # once for all the hopping windows that the same events amend
            told.update(self._passed_before.get(view.key, ()))
            fired = [item for item in fired if item not in told]
            told.update(fired)
            yield from self._announce("firing", view, fired)
            if fired:
                newest_closed = self._closed_below.window - (view.group >= self._closed_below.group)
                later = next(views(self._output.store, self._state, [WindowKey(newest_closed, view.group)]))
                yield from self._announce("resolved", later, fired)
            return
        firing = old | {item: max(view.window, old.get(item, view.window)) for item in passing}
        resolved = [item for item, window in firing.items() if closed and window < view.window]
        yield from self._announce("firing", view, fired)
        yield from self._announce("resolved", view, resolved)
        for item in resolved:
            del firing[item]
        if firing != old:
            self._state.firing += len(firing) - len(old)
            yield from self._save(view.group, firing, old_size)

    def _is_past(self, view: View) -> bool:
        return WindowKey(view.window + 1, view.group) < self._closed_below

    def _passing(self, batch: list[View]) -> list[_Passing]:
        if not self._definition.alert:
            return [_Passing([], math.inf, 0) for _ in batch]
        at_least, share = self._definition.alert
        fewest = max(_FEWEST_EVENTS, _EVENTS_IN_A_SHARE / share) if share else 0
        # The overflow group adds up many groups, so its counts are nobody's.
        runs = [view.sketches if view.events >= fewest and view.group != OVERFLOW_GROUP else [] for view in batch]
        capacity, results = self._definition.capacity, []
        tops = top_runs(runs, capacity, 2 * capacity + 64, at_least, share)
        items, were_seen = tops.items.to_list(), (tops.lowers > 0).tolist()
        for at, (start, stop) in enumerate(pairwise(tops.runs.tolist())):
            threshold = max(at_least, share * tops.totals[at]) * _ROUNDING_MARGIN
            weight_left = threshold - tops.unlisted_max[at] if runs[at] else 0
            passed = list(compress(items[start:stop], were_seen[start:stop]))
            results.append(_Passing(passed, weight_left, fewest - batch[at].events))
        return results

    def _announce(self, status: Literal["firing", "resolved"], view: View, items: list[bytes]) -> Iterator[Record]:
        if not items:
            return
        definition = self._definition
        (lower,), (upper,) = bound_runs([view.sketches], definition.capacity, Column.of(items))
        total = rank_runs([view.sketches], definition.capacity, 0)[0].total
        start, end = edges_of(definition.windows, [view.window])[view.window]
        for item, count, error, least in zip(
            items, plain(upper), plain(tidy(upper - lower, upper)), plain(lower), strict=True
        ):
            yield self._output.alert(
                Alert(
                    version=VERSION,
                    ranking=definition.name,
                    group=group_fields(definition, view.group),
                    item=decode(item),
                    status=status,
                    start=start,
                    end=end,
                    published_at=iso_time(self._output.now_ms),
                    count=count,
                    error=error,
                    lower=least,
                    total=total,
                )
            )

    def _load(self, group: bytes) -> tuple[Firing, int]:
        stored = self._output.store.get(Key(Kind.FIRING, self._definition.name, 0, group))
        return (unpack(stored, Firing), len(stored)) if stored else ({}, 0)

    def _save(self, group: bytes, firing: Mapping[bytes, int], old_size: int) -> Iterator[Record]:
        key = Key(Kind.FIRING, self._definition.name, 0, group)
        return self._output.write([Change(key, pack(firing) if firing else None, old_size)])
