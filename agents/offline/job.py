"""An offline job runs one ranking over bounded sources: it extracts, counts and merges as workers do."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from ...config.conditions import Condition
from ...config.paths import MAX_SEGMENTS
from ...config.settings import Ranking, Source
from ...config.values import nearest
from ...sketches.native.column import Column
from ..extract.extractor import Extractor
from ..extract.typed_fields import TypedFields
from ..failures import FatalError
from ..wire.snapshots import Encoded
from .ranking import OfflineRanking
from .source import EventBlock
from .tally import Tally

RANKING = "top"
_SAMPLE_RECORDS = 100


class OfflineJob:
    """A job reads any number of sources, one after another, and then gives the snapshots of them all."""

    def __init__(self, source: Source, ranking: Ranking) -> None:
        self.source, self.ranking, self.tally = source, ranking, Tally()
        self.notes: dict[str, None] = {}  # in order, and each once
        self._extractor = Extractor(source, {RANKING: ranking})
        self._offline = OfflineRanking(RANKING, ranking)
        self._json_sample: Column | None = None

    def read(self, name: str, blocks: Iterable[EventBlock]) -> Iterator[int]:
        """Counts one source, which messages call `name`. After each block it yields the records read so far."""
        unreported = dict(self.ranking.where)
        try:
            for block in blocks:
                extraction = self._extractor.extract(block.events, None)
                self._offline.add(extraction.rows[RANKING])
                self.tally.add(name, block, extraction)
                notes = [*block.notes, *self._comparison_notes(block, unreported)]
                self.notes |= dict.fromkeys(f"{name}: {note}" for note in notes)
                if self._json_sample is None and block.json_records and len(block.events.records):
                    self._json_sample = block.json_records.take(block.events.records[:_SAMPLE_RECORDS])
                yield self.tally.read
        except FatalError as error:
            raise FatalError(f"{name}: {error}") from None

    def snapshots(self, now_ms: int) -> Iterator[Encoded]:
        """The snapshots of all that was read. Raises FatalError if no JSON record had one of the wanted fields."""
        if self._json_sample and (unseen := self._extractor.unseen_paths()):
            names: set[str] = set()
            for record in self._json_sample.to_list():
                with suppress(ValueError):
                    names.update(_paths_in(json.loads(record.decode(errors="replace")), ""))
            if absent := [path for path in unseen if path not in names]:
                raise FatalError("\n".join(_no_field(path, names) for path in absent))
        return self._offline.snapshots(now_ms)

    def _comparison_notes(self, block: EventBlock, unreported: dict[str, Condition]) -> Iterator[str]:
        """Says once for each field that `where` has dropped a value that it can't compare, such as $12."""
        fields = TypedFields(block.events, self.source.time)
        for path, condition in list(unreported.items()):
            limits = condition.limits() or (condition.negated.limits() if condition.negated else {})
            if not limits:
                continue
            if isinstance(next(iter(limits.values())), datetime):
                unreadable = {cause: mask for cause, mask in fields.times(path)[1].items() if cause != "is missing"}
            else:
                numbers, is_blank = fields.numbers(path)
                unreadable = {"is not a number such as 1234.5": np.isnan(numbers) & ~is_blank}
            for cause, mask in unreadable.items():
                if mask.any() and unreported.pop(path, None):
                    first = block.events.records[fields.events_with(mask, fields.parents(path)).argmax()]
                    yield f"some values meet no limit of --where: at {block.location(first)}, {path} {cause}"


def _paths_in(value: Any, path: str) -> Iterator[str]:
    """Every path that leads to something in a JSON value, so that we can suggest one."""
    if path:
        yield path
    if path.count(".") >= MAX_SEGMENTS or path.endswith("[][]"):
        return
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _paths_in(member, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for element in value[:_SAMPLE_RECORDS] or [None]:
            yield from _paths_in(element, f"{path}[]")


def _no_field(path: str, names: set[str]) -> str:
    arrays = sorted(name.removesuffix(f"[].{path}") for name in names if name.endswith(f"[].{path}"))
    hint = f"; did you mean {arrays[0]}[].{path}, or --records {arrays[0]}?" if arrays else nearest(path, names)
    return f"no record has a value for the field {path}{hint}"
