"""A ranking's rows are what it counts of a block: the events that pass its `where`, less those that it rejects."""

from functools import reduce
from typing import Any

import numpy as np

from ...config.ranking import Ranking, Term
from ...sketches.items.codec import compose
from ...sketches.items.format import NULL, OBJECT
from ...sketches.limits import MAX_WEIGHT
from ...sketches.native.column import Column, Floats, Ints, Mask
from .rows import Rows
from .typed_fields import ByReason, TypedFields

# Each element of an array repeats the event's other fields, so a small record could otherwise fill the memory.
MAX_REPEATED_BYTES = 4 * 2**20


class RankingRows:
    """This chooses one ranking's rows. A row is an event or, with `[]`, an element; a bad row rejects its event."""

    def __init__(self, ranking: Ranking, fields: TypedFields, has_valid_time: Mask) -> None:
        self.rejected: ByReason = {}  # events
        self._ranking, self._fields = ranking, fields
        array_paths = list(filter(self._has_elements, ranking.counted_paths))
        self._parents = fields.parents(array_paths[0]) if array_paths else None  # None: rows are events
        self._kept = self._by_row(has_valid_time)
        self._filter()
        self._check_terms("item", ranking.item)
        self._check_terms("group", ranking.group_by)
        self._check_repeats()
        self._weights = self._checked_weights()

    def counted_events(self) -> Mask:
        return self._fields.events_with(self._kept, self._parents)

    def kept_rows(self, times_ms: Ints) -> Rows:
        kept = None if self._kept.all() else np.flatnonzero(self._kept)  # None: no column needs to be copied
        events = kept if self._parents is None else _taken(self._parents, kept)

        def column(term: Term) -> Column:
            return _taken(self._fields.derived(term), kept if self._has_elements(term.field) else events)

        items = [column(term) for term in self._ranking.item]
        return Rows(
            compose(items) if len(items) > 1 else items[0],
            None if self._weights is None else _taken(self._weights, kept),
            compose([column(term) for term in self._ranking.group_by]) if self._ranking.group_by else None,
            _taken(times_ms, events),
        )

    def _filter(self) -> None:
        for path, condition in self._ranking.where.items():
            from .where import passing  # it loads Arrow, which most jobs don't need

            by_element = self._ranking.pairs_with(path)
            passed = passing(condition, path, self._fields, by_element)
            self._kept = self._kept & (passed if by_element else self._by_row(passed))
        if self._ranking.nulls == "skip":
            for term in self._ranking.item:
                self._kept = self._kept & ~self._has_tag(term, NULL)

    def _check_terms(self, role: str, terms: tuple[Term, ...]) -> None:
        """Rejects the rows whose item or group is of a type that can't be counted, or is too large."""
        for term in terms:
            cause = "not an IP address" if term.ip_prefix else "not text" if term.extract else "an object"
            self._reject(f"the {role} field {term.field} is {cause}", self._has_tag(term, OBJECT))
        if terms:
            sizes = reduce(np.add, (self._by_row(self._fields.derived(it).sizes(), it.field) for it in terms))
            names, limit = ", ".join(term.field for term in terms), self._ranking.max_item_bytes
            self._reject(f"the {role} ({names}) is larger than max_item_size, {limit:,} bytes", sizes > limit)

    def _check_repeats(self) -> None:
        terms = [it for it in (*self._ranking.item, *self._ranking.group_by) if not self._has_elements(it.field)]
        if terms and self._parents is not None:
            elements = np.bincount(self._parents, minlength=len(self._fields))
            repeated_bytes = elements * sum(self._fields.derived(term).sizes() for term in terms)
            reason = f"{terms[0].field}, repeated for each element of an array, takes more than 4 MiB"
            self._reject(reason, self._by_row(repeated_bytes > MAX_REPEATED_BYTES))

    def _checked_weights(self) -> Floats | None:
        """Each row's weight, which is the product of the `weight` fields. A blank field counts as 0."""
        product = None
        for path in self._ranking.weight:
            numbers, is_blank = self._fields.numbers(path)
            factor = self._by_row(np.where(is_blank, 0.0, numbers), path)
            self._reject(f"the weight {path} is not a number such as 1234.5", np.isnan(factor))
            self._reject(f"the weight {path} is negative", factor < 0)
            self._reject(f"the weight {path} is above 2^53", factor > MAX_WEIGHT)
            with np.errstate(all="ignore"):
                product = factor if product is None else product * factor
        if product is not None and len(self._ranking.weight) > 1:
            self._reject(f"the weight {' × '.join(self._ranking.weight)} is above 2^53", ~(product <= MAX_WEIGHT))
        return product

    def _reject(self, reason: str, rows: Mask) -> None:
        """Rejects the events of those of the rows that are still kept, so that each event gets one reason."""
        if rows.any() and (rows := rows & self._kept).any():
            self.rejected[reason] = events = self._fields.events_with(rows, self._parents)
            self._kept = self._kept & self._by_row(~events)

    def _has_tag(self, term: Term, tag: int) -> Mask:
        return self._by_row(self._fields.tags_of(self._fields.derived(term)) == tag, term.field)

    def _has_elements(self, path: str) -> bool:
        return self._fields.parents(path) is not None

    def _by_row(self, values: Any, path: str | None = None) -> Any:
        """Gives one value for each row, from one for each event or for each value of the field at `path`."""
        return values if path and self._has_elements(path) else _taken(values, self._parents)


def _taken(values: Any, positions: Ints | None) -> Any:
    return values if positions is None else values.take(positions)
