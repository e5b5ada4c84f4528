"""What one ranking takes from a block: the rows that pass its `where`, less the events that it rejects."""

from functools import reduce
from typing import Any

import numpy as np

from ...config.ranking import Ranking, Term
from ...sketches.items.codec import compose
from ...sketches.items.format import NULL, OBJECT
from ...sketches.limits import MAX_WEIGHT
from ...sketches.native.column import Column, Floats, Ints, Mask
from .rows import Rows
from .typed_fields import Faults, Readings

# Each element of an array repeats the event's other fields, so a small record could otherwise fill the memory.
MAX_REPEATED_BYTES = 4 * 2**20


class Selection:
    """A row is an event or, with `[]` paths, an element. A fault in one row rejects its whole event."""

    def __init__(self, ranking: Ranking, readings: Readings, untimely: Mask | None) -> None:
        self.faults: Faults = {}
        self._ranking = ranking
        self._readings = readings
        elementwise = [path for path in ranking.counted_paths if readings.owners(path) is not None]
        self._owners = readings.owners(elementwise[0]) if elementwise else None
        self._kept: Mask | None = None  # by row; None while all are kept

        if untimely is not None:
            self._keep(self._by_row(~untimely))
        self._filter()
        self._check_terms("item", ranking.item)
        self._check_terms("group", ranking.group_by)
        self._check_repeats()
        self._weights = self._product()

    def counted_events(self) -> Mask | None:
        """None stands for all."""
        return self._kept if self._owners is None else self._events_of(self._kept)

    def rows(self, times_ms: Ints) -> Rows:
        kept = None if self._kept is None or self._kept.all() else np.flatnonzero(self._kept)
        events = kept if self._owners is None else _taken(self._owners, kept)

        def column(term: Term) -> Column:
            return _taken(self._readings.derived(term)[0], kept if self._has_elements(term.field) else events)

        items = [column(term) for term in self._ranking.item]
        return Rows(
            compose(items) if len(items) > 1 else items[0],
            None if self._weights is None else _taken(self._weights, kept),
            compose([column(term) for term in self._ranking.group_by]) if self._ranking.group_by else None,
            _taken(times_ms, events),
        )

    def _filter(self) -> None:
        if self._ranking.where:
            from .where import passing  # most jobs need none of what it imports

            for path, condition in self._ranking.where.items():
                by_element = self._ranking.pairs_with(path)
                passed = passing(condition, path, self._readings, by_element)
                self._keep(passed if by_element else self._by_row(passed))
        if self._ranking.nulls == "skip":
            for term in self._ranking.item:
                self._keep(self._by_row(self._readings.derived(term)[1] != NULL, term.field))

    def _check_terms(self, role: str, terms: tuple[Term, ...]) -> None:
        if not terms:
            return
        for term in terms:
            tags = self._readings.derived(term)[1]
            if tags.max(initial=0) == OBJECT:
                cause = "not an IP address" if term.ip_prefix else "not text" if term.extract else "an object"
                self._reject(f"the {role} field {term.field} is {cause}", self._by_row(tags == OBJECT, term.field))
        sizes = reduce(np.add, (self._by_row(self._readings.derived(it)[0].sizes(), it.field) for it in terms))
        if sizes.max(initial=0) > (limit := self._ranking.max_item_bytes):
            names = ", ".join(term.field for term in terms)
            self._reject(f"the {role} ({names}) is larger than max_item_size, {limit:,} bytes", sizes > limit)

    def _check_repeats(self) -> None:
        if self._owners is None:
            return
        terms = [it for it in (*self._ranking.item, *self._ranking.group_by) if not self._has_elements(it.field)]
        if terms:
            elements = np.bincount(self._owners, minlength=len(self._readings))
            repeated = elements * sum(self._readings.derived(term)[0].sizes() for term in terms)
            reason = f"{terms[0].field}, repeated for each element of an array, takes more than 4 MiB"
            self._reject(reason, self._by_row(repeated > MAX_REPEATED_BYTES))

    def _product(self) -> Floats | None:
        product = None
        for path in self._ranking.weight:
            factor, blank = (self._by_row(part, path) for part in self._readings.numbers(path))
            if not _are_weights(factor):
                factor = np.where(blank, 0.0, factor)
                self._reject(f"the weight {path} is not a number such as 1234.5", np.isnan(factor))
                self._reject(f"the weight {path} is negative", factor < 0)
                self._reject(f"the weight {path} is above 2^53", factor > MAX_WEIGHT)
            with np.errstate(all="ignore"):
                product = factor if product is None else product * factor
        if product is not None and len(self._ranking.weight) > 1 and not _are_weights(product):
            self._reject(f"the weight {' × '.join(self._ranking.weight)} is above 2^53", ~(product <= MAX_WEIGHT))
        return product

    def _keep(self, rows: Mask) -> None:
        self._kept = rows if self._kept is None else self._kept & rows

    def _reject(self, reason: str, rows: Mask) -> None:
        rows = rows if self._kept is None else rows & self._kept
        if rows.any():
            self.faults[reason] = events = self._events_of(rows)
            self._keep(self._by_row(~events))

    def _has_elements(self, path: str) -> bool:
        return self._readings.owners(path) is not None

    def _by_row(self, values: Any, path: str | None = None) -> Any:
        """One value a row, from one for each event or for each value of a field."""
        return values if path and self._has_elements(path) else _taken(values, self._owners)

    def _events_of(self, rows: Any) -> Mask:
        if self._owners is None:
            return rows
        return self._readings.events_with(self._owners if rows is None else self._owners.compress(rows))


def _taken(values: Any, positions: Ints | None) -> Any:
    return values if positions is None else values.take(positions)


def _are_weights(numbers: Floats) -> bool:
    return numbers.min(initial=0) >= 0 and numbers.max(initial=0) <= MAX_WEIGHT
