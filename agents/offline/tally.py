"""The tally says what became of a job's records, for the last line that `topstream top` prints."""

from collections import Counter

from ..extract.rows import Extraction
from .source import EventBlock


class Tally:
    """A tally counts records by outcome, and remembers where each reject reason first came up."""

    def __init__(self) -> None:
        self.counted = self.filtered = self.rejected = 0
        self._reasons: Counter[str] = Counter()
        self._first_locations: dict[str, str] = {}

    @property
    def read(self) -> int:
        return self.counted + self.filtered + self.rejected

    def add(self, name: str, block: EventBlock, extraction: Extraction) -> None:
        self.counted += extraction.counted
        self.filtered += extraction.filtered
        self.rejected += extraction.rejected
        for reject in extraction.rejects:
            self._reasons[reject.reason] += len(reject.records)
            self._first_locations.setdefault(reject.reason, f"{name} {block.location(reject.records[0])}")

    def summary(self) -> str:
        causes = [f"{self.filtered:,} filtered out"] if self.filtered else []
        causes += [
            f"{count:,} because {reason} ({'first ' * (count > 1)}at {self._first_locations[reason]})"
            for reason, count in self._reasons.most_common()
        ]
        left_out = f"{self.filtered + self.rejected:,} left out: {'; '.join(causes)}" if causes else "none left out"
        return f"{self.read:,} record{'s' * (self.read != 1)} read, {left_out}"
