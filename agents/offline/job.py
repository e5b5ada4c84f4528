"""One ranking over files: the decoding, counting and merging of a worker, with no broker."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, BinaryIO

import numpy as np

from ...config.conditions import Condition
from ...config.paths import MAX_STEPS
from ...config.settings import Ranking, Source
from ...config.values import nearest
from ...sketches.native.column import Column
from ..extract.extractor import Extractor
from ..extract.typed_fields import Readings
from ..failures import FatalError
from ..wire.snapshots import Encoded
from .files.batches import Batch, FileOptions
from .files.formats import batches_of
from .ranking import OfflineRanking
from .tally import Tally

RANKING = "top"
_SAMPLE_RECORDS = 100


class FileJob:
    def __init__(self, source: Source, ranking: Ranking, options: FileOptions) -> None:
        self.tally = Tally()
        self.notes: dict[str, None] = {}  # in order, and each once
        self._source, self._ranking, self._options = source, ranking, options
        self._extractor = Extractor(source, {RANKING: ranking})
        self._offline = OfflineRanking(RANKING, ranking)
        self._json_sample: Column | None = None

    def read(self, name: str, file: BinaryIO) -> Iterator[int]:
        """Counts a file. Gives the number of records so far after each batch, for a progress bar."""
        unjudged = dict(self._ranking.where)
        try:
            for batch in batches_of(name, file, self._extractor.paths, self._source, self._ranking, self._options):
                extraction = self._extractor.extract(batch.events, None)
                self._offline.add(extraction.rows[RANKING])
                self.tally.add(name, batch, extraction)
                notes = [*batch.notes, *self._comparison_notes(batch, unjudged)]
                self.notes |= dict.fromkeys(f"{name}: {note}" for note in notes)
                if self._json_sample is None and batch.json_records and len(batch.events.records):
                    self._json_sample = batch.json_records.take(batch.events.records[:_SAMPLE_RECORDS])
                yield self.tally.read
        except FatalError as error:
            raise FatalError(f"{name}: {error}") from None

    def snapshots(self, now_ms: int) -> Iterator[Encoded]:
        """Raises FatalError for a field that no record has. Other formats than JSON know that from the start."""
        if self._json_sample and (unseen := self._extractor.unseen_paths()):
            names: set[str] = set()
            for record in self._json_sample.to_list():
                with suppress(ValueError):
                    names.update(_paths_in(json.loads(record.decode(errors="replace")), ""))
            if absent := [path for path in unseen if path not in names]:
                raise FatalError("\n".join(_no_field(path, names) for path in absent))
        return self._offline.snapshots(now_ms)

    def _comparison_notes(self, batch: Batch, unjudged: dict[str, Condition]) -> Iterator[str]:
        """A value such as $12 meets no limit. That filters its record out, but it should not go unsaid."""
        readings = Readings(batch.events, self._source.time)
        for path, condition in list(unjudged.items()):
            limits = condition.limits() or (condition.negated.limits() if condition.negated else {})
            if not limits:
                continue
            if isinstance(next(iter(limits.values())), datetime):
                faults = {cause: mask for cause, mask in readings.times(path)[1].items() if cause != "is missing"}
            else:
                numbers, blank = readings.numbers(path)
                faults = {"is not a number such as 1234.5": np.isnan(numbers) & ~blank}
            for cause, mask in faults.items():
                if mask.any() and unjudged.pop(path, None):
                    owners, first = readings.owners(path), mask.argmax()
                    place = batch.places[batch.events.records[first if owners is None else owners[first]]]
                    yield f"some values meet no limit of --where: at {batch.unit} {place:,}, {path} {cause}"


def _paths_in(value: Any, path: str) -> Iterator[str]:
    if path:
        yield path
    if path.count(".") >= MAX_STEPS or path.endswith("[][]"):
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
