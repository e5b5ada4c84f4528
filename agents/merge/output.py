"""One flush of one merge partition, as records. What goes to `<id>.panes` goes to the pane store too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ..panes.changelog import records_of
from ..panes.ledger import RankingState
from ..panes.rows import Change, Key, Kind
from ..panes.store import PaneStore
from ..panes.views import View
from ..wire.blocks import Partition
from ..wire.names import Names
from ..wire.packing import pack, unpack
from ..wire.records import Record
from ..wire.snapshots import Alert, Encoded, Snapshot, read_snapshot

_encode = msgspec.json.Encoder().encode


@dataclass
class Output:
    names: Names
    partition: int
    store: PaneStore
    revision: int
    now_ms: int
    value_bytes: int  # the most for one record
    least_chunk_bytes: int

    def write(self, changes: Sequence[Change]) -> Iterator[Record]:
        for change in changes:
            change.revision = self.revision
        self.store.apply(changes)
        partition = Partition(self.names.panes, self.partition)
        return records_of(changes, partition, self.revision, self.value_bytes, self.least_chunk_bytes)

    def snapshots(self, state: RankingState, batch: list[View], snapshots: list[Encoded]) -> Iterator[Record]:
        """The records of some snapshots. One that is too large for a record goes in parts."""
        for view, snapshot in zip(batch, snapshots, strict=True):
            group_and_start, values = (snapshot.group, snapshot.start), [snapshot.json]
            if len(snapshot.json) > self.value_bytes:
                values = [_encode(part) for part in _parts(read_snapshot(snapshot.json), self.value_bytes)]
                state.has_parts = True
            yield from self.snapshot_values(state, view.window, view.group, group_and_start, values)

    def snapshot_values(
        self,
        state: RankingState,
        window: int,
        group: bytes,
        group_and_start: tuple[Any, Any],
        values: Sequence[bytes | None],
    ) -> Iterator[Record]:
        """Parts that an earlier revision had beyond these get tombstones."""
        name = state.definition.name
        if state.has_parts:
            key = Key(Kind.PARTS, name, window, group)
            stored = self.store.get(key)
            old_parts = unpack(stored, int) if stored else 1
            if old_parts != len(values):
                yield from self.write([Change(key, pack(len(values)) if values[1:] else None, len(stored or b""))])
            values = [*values, *[None] * (old_parts - len(values))]
        for part, value in enumerate(values, start=1):
            yield Record(self.names.snapshots, self.partition, _encode((name, *group_and_start, part)), value)

    def alert(self, alert: Alert) -> Record:
        key = _encode((alert.ranking, alert.group, alert.item))
        return Record(self.names.alerts, self.partition, key, _encode(alert))


def _parts(snapshot: Snapshot, most_bytes: int) -> list[Snapshot]:
    lists, room = [], 0
    for entry in snapshot.items:
        size = len(_encode(entry)) + 1
        if size > room:
            lists.append([])
            room = most_bytes
        lists[-1].append(entry)
        room -= size
    lists = lists or [[]]
    return [
        msgspec.structs.replace(snapshot, part=part, parts=len(lists), items=items)
        for part, items in enumerate(lists, start=1)
    ]
