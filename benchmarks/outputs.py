"""The two forms in which contestants publish their results. Each class gathers a workload's, and then checks them."""

from datetime import datetime

import msgspec

from .exact import Answer, Listed, Top
from .workload import Workload


class Snapshot(msgspec.Struct, gc=False):
    ranking: str  # the first is `top-0`
    group: dict[str, str]
    start: datetime | None
    status: str
    total: float
    items: msgspec.Raw  # decoded after the run, if at all, to leave the cores to the contestant

    @property
    def start_ms(self) -> int:
        return int(self.start.timestamp()) * 1_000 if self.start else 0

    @property
    def tenant(self) -> int:
        return int(self.group.get("tenant", "t0")[1:])


decode_snapshot = msgspec.json.Decoder(Snapshot).decode


class Snapshots:
    """A record for each window and group, as topstream writes them. There is an answer for each ranking."""

    def __init__(self, workload: Workload, *answers: Answer) -> None:
        self._end_ms, self._answers = workload.end_ms, answers
        self._expected = sum(len(answer.cells) for answer in answers)
        self._closed: dict[tuple[str, int, int], Snapshot] = {}

    def take(self, value: bytes) -> bool:
        """Returns whether the results are complete."""
        snapshot = decode_snapshot(value)
        if snapshot.status == "closed" and snapshot.total and snapshot.start_ms < self._end_ms:
            self._closed[snapshot.ranking, snapshot.start_ms, snapshot.tenant] = snapshot
        return len(self._closed) == self._expected

    def check(self) -> float | None:
        """Returns the lowest recall of any ranking."""
        recalls = [answer.check(self._tops(f"top-{number}")) for number, answer in enumerate(self._answers)]
        return min((recall for recall in recalls if recall is not None), default=None)

    def _tops(self, ranking: str) -> list[Top]:
        return [
            Top(start_ms, tenant, snapshot.total, msgspec.json.decode(snapshot.items, type=list[Listed]))
            for (name, start_ms, tenant), snapshot in self._closed.items()
            if name == ranking
        ]


class _Row(Listed, kw_only=True):
    start_ms: int
    total: float | None = None


class Rows:
    """A record for each of a closed minute's top 100, without groups."""

    def __init__(self, workload: Workload, answer: Answer) -> None:
        self._end_ms, self._answer = workload.end_ms, answer
        self._rows: list[_Row] = []

    def take(self, value: bytes) -> bool:
        """Returns whether the results are complete."""
        row = msgspec.json.decode(value, type=_Row)
        if row.start_ms < self._end_ms:
            self._rows.append(row)
        return len(self._rows) == self._answer.lengths.sum()

    def check(self) -> float | None:
        """Returns the recall."""
        tops: dict[int, Top] = {}
        for row in self._rows:
            tops.setdefault(row.start_ms, Top(row.start_ms, 0, row.total, [])).items.append(row)
        return self._answer.check(list(tops.values()))
