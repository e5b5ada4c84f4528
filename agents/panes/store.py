"""A pane store is a local copy of one partition of `<id>.panes`: its rows in SQLite, and its tails in memory.

SQLite notices damage to its own structures, but not to what they hold. Sketches and packed values carry their own
checksums. The store adds checksums for all that those leave out: keys, revisions, panes' headers, and its position.
"""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import astuple

from ...sketches.damage import DamagedError
from ..wire.keys import PaneKey
from ..wire.packing import unpack
from . import bulk
from .ledger import BEFORE_ALL, Ledger
from .rows import (
    LEDGER_KEY,
    PANE_HEADER_BYTES,
    Change,
    Delta,
    Key,
    Kind,
    Pane,
    RowHead,
    events_of,
    sketch_of,
    written_ms_of,
)
from .tail import Tail

ALL_NUMBERS = range(BEFORE_ALL, -BEFORE_ALL)
# What reading a damaged store raises: SQLite's errors, and those of our checksums. Any other error is a bug.
DAMAGE = (sqlite3.DatabaseError, DamagedError)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (
    kind INTEGER, ranking TEXT, number INTEGER, grp BLOB, revision INTEGER, checksum INTEGER, header_checksum INTEGER,
    value BLOB
);
CREATE UNIQUE INDEX IF NOT EXISTS by_key ON rows (kind, ranking, number, grp);
CREATE TABLE IF NOT EXISTS panes
    (ranking TEXT, number INTEGER, written_ms INTEGER, checksum INTEGER, PRIMARY KEY (ranking, number)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_age ON panes (ranking, written_ms);
CREATE TABLE IF NOT EXISTS position
    (only INTEGER PRIMARY KEY, topic_id TEXT, next_offset INTEGER, synced_ms INTEGER, checksum INTEGER);
"""
# The topic has every change too, so a store may lose its last ones. Each write to the disk costs several whole pages.
_WRITE_EVERY_MS, _WRITE_EVERY_BYTES = 10_000, 16 * 2**20
_VALUE = "revision, checksum, header_checksum, value"
_GROUPS_AHEAD = 256
_AFTER_ALL = b"\xff\xff"  # above any group
_KEY = "kind = ? AND ranking = ? AND number = ? AND grp = ?"
_RANGE = "ranking = ? AND number >= ? AND number < ?"

_NO_TAIL = Tail()

_encode = msgspec.msgpack.Encoder().encode


class PaneStore:
    def __init__(self, database: sqlite3.Connection, topic_id: str = "", partition: int = 0) -> None:
        self._database, self._topic_id = database, topic_id
        self._tails: defaultdict[str, Tail] | None = None
        self._is_committed, self._unwritten_bytes = True, 0
        self._phase_ms = partition * _WRITE_EVERY_MS * 3 // 8  # so that the stores don't all wait for the disk at once
        self._written_period: int | None = None
        database.executescript(_SCHEMA)

    def load_tails(self) -> None:
        """Call it once the store has caught up with its topic. Until then, panes are read without their deltas."""
        self._tails = defaultdict(Tail)
        for ranking in self.rankings_with(Kind.DELTA):
            self._load_tail(ranking)

    def tail(self, ranking: str) -> Tail:
        return _NO_TAIL if self._tails is None else self._tails[ranking]

    def get(self, key: Key) -> bytes | None:
        row = self._database.execute(f"SELECT {_VALUE} FROM rows WHERE {_KEY}", astuple(key)).fetchone()
        return row and _verified(*astuple(key), *row)

    def ledger(self) -> Ledger:
        stored = self.get(LEDGER_KEY)
        return unpack(stored, Ledger) if stored else Ledger()

    def panes(self, ranking: str, numbers: range, limit: int = -1) -> list[int]:
        """The panes that hold anything, in order."""
        query = f"SELECT number FROM panes WHERE {_RANGE} ORDER BY number LIMIT ?"
        return [row[0] for row in self._database.execute(query, (ranking, numbers.start, numbers.stop, limit))]

    def newest_pane(self, ranking: str, numbers: range = ALL_NUMBERS) -> int | None:
        query = f"SELECT max(number) FROM panes WHERE {_RANGE}"
        return self._database.execute(query, (ranking, numbers.start, numbers.stop)).fetchone()[0]

    def panes_written_before(self, ranking: str, time_ms: int, limit: int, below: int) -> list[int]:
        query = """SELECT number, written_ms, checksum FROM panes INDEXED BY by_age
            WHERE ranking = ? AND written_ms < ? AND number < ? LIMIT ?"""
        rows = self._database.execute(query, (ranking, time_ms, below, limit)).fetchall()
        if any(checksum != _checksum(ranking, number, written_ms) for number, written_ms, checksum in rows):
            raise DamagedError("the checksum of a pane's age does not match")
        return [row[0] for row in rows]

    def pane_keys(self, ranking: str, numbers: range) -> Iterator[tuple[int, bytes]]:
        """Each pane with each of its groups, in order."""
        return self._select("number, grp", Kind.PANE, ranking, numbers, "ORDER BY number, grp")

    def groups(self, ranking: str, numbers: range, first: bytes) -> Iterator[bytes]:
        """The groups of these panes in order, from the first on. It reads only so far ahead in each pane."""
        # Without the plus, SQLite would search the whole range again for each pane.
        in_pane = f"kind = {Kind.PANE:d} AND r.ranking = p.ranking AND r.number = +p.number AND grp >= :first"
        panes = "p.ranking = :ranking AND p.number >= :start AND p.number < :stop"
        ahead = f"""SELECT min((SELECT grp FROM rows r WHERE {in_pane} ORDER BY grp LIMIT 1 OFFSET {_GROUPS_AHEAD}))
            FROM panes p WHERE {panes}"""
        page = f"SELECT DISTINCT grp FROM panes p CROSS JOIN rows r ON {in_pane} AND grp <= :last WHERE {panes}"
        bounds = {"ranking": ranking, "start": numbers.start, "stop": numbers.stop, "first": first}
        while True:
            (last,) = self._database.execute(ahead, bounds).fetchone()
            yield from sorted(row[0] for row in self._database.execute(page, bounds | {"last": last or _AFTER_ALL}))
            if last is None:
                return
            bounds["first"] = last + b"\0"

    def heads(self, ranking: str, keys: Sequence[PaneKey]) -> dict[PaneKey, RowHead]:
        """The heads of those of these panes that have a row."""
        heads = {}
        rows = self._select_each("revision, length(value), checksum", ranking, keys)
        for key, (revision, size, checksum) in zip(keys, rows, strict=True):
            if (revision, size, checksum) != (None, None, None):
                _verify(checksum, Kind.PANE, ranking, key.pane, key.group, revision, size)
                heads[key] = RowHead(revision, size)
        return heads

    def values(self, ranking: str, keys: Sequence[PaneKey]) -> Iterator[Pane | None]:
        """The pane of each key. They are read only as they are taken."""
        for key, row in zip(keys, self._select_each(_VALUE, ranking, keys), strict=True):
            yield None if row == (None, None, None, None) else self._pane(ranking, key, row)

    def largest_groups(self, ranking: str, numbers: range, limit: int) -> list[bytes]:
        order = f"GROUP BY grp ORDER BY sum(length(value)) DESC LIMIT {limit:d}"
        return [row[0] for row in self._select("grp", Kind.PANE, ranking, numbers, order)]

    def count(self, kind: int, ranking: str, numbers: range) -> int:
        return self._select("count(*)", kind, ranking, numbers).fetchone()[0]

    def rankings_with(self, kind: int) -> list[str]:
        return [row[0] for row in self._database.execute("SELECT DISTINCT ranking FROM rows WHERE kind = ?", [kind])]

    def numbers(self, kind: int, ranking: str, numbers: range) -> list[int]:
        return [row[0] for row in self._select("DISTINCT number", kind, ranking, numbers)]

    def scan(self, ranking: str, numbers: range, group: bytes) -> Iterator[tuple[PaneKey, Pane]]:
        """One group's panes, oldest first."""
        query = """SELECT p.number, revision, r.checksum, header_checksum, value FROM panes p CROSS JOIN rows r
            ON kind = ? AND r.ranking = p.ranking AND r.number = p.number AND grp = ?
            WHERE p.ranking = ? AND p.number >= ? AND p.number < ? ORDER BY p.number"""
        for number, *row in self._database.execute(query, (Kind.PANE, group, ranking, numbers.start, numbers.stop)):
            yield (key := PaneKey(number, group)), self._pane(ranking, key, row)

    def count_up_to(self, ranking: str, numbers: range, limit: int) -> int:
        """How many sketches these panes hold, at a cost that `limit` bounds."""
        return len(self._select("1", Kind.PANE, ranking, numbers, f"LIMIT {limit:d}").fetchall())

    def rows(self, ranking: str, numbers: range, first_group: bytes) -> Iterator[tuple[PaneKey, Pane]]:
        """The panes of all groups, by number and then by group, from `first_group` of the first number on."""
        query = f"""SELECT number, grp, {_VALUE} FROM rows
            WHERE kind = ? AND ranking = ? AND (number, grp) >= (?, ?) AND number < ? ORDER BY number, grp"""
        rows = self._database.execute(query, (Kind.PANE, ranking, numbers.start, first_group, numbers.stop))
        for number, group, *row in rows:
            yield (key := PaneKey(number, group)), self._pane(ranking, key, row)

    def deletions(self, kind: int, ranking: str, numbers: range, limit: int = -1) -> list[Change]:
        """The changes that would delete these rows."""
        rows = self._select("number, grp, length(value)", kind, ranking, numbers, f"LIMIT {limit:d}")
        return [Change(Key(kind, ranking, number, group), None, size) for number, group, size in rows]

    def apply(self, changes: Sequence[Change]) -> None:
        for deletes, run in groupby(changes, lambda change: change.value is None):
            self._is_committed, alike = False, list(run)
            (self._delete if deletes else self._put)(alike)
            if self._tails is not None:
                self._update_tails(alike)

    @property
    def next_offset(self) -> int:
        """Where to go on reading the topic."""
        return self._position()[1]

    @cached_property
    def size_bytes(self) -> int:
        """The size of its file, as of the last write to the disk."""
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return self._database.execute(query).fetchone()[0]

    @property
    def has_current_schema(self) -> bool:
        """False for a store that another release made, and for one whose schema is damaged."""
        return _schema_of(self._database) == _current_schema()

    def can_catch_up(self, oldest_tombstone_ms: int) -> bool:
        """False for the copy of another topic, and for one so old that it may have missed tombstones."""
        topic_id, _, synced_ms = self._position()
        return topic_id == self._topic_id and (synced_ms is None or synced_ms >= oldest_tombstone_ms)

    def commit(self, next_offset: int, now_ms: int, *, at_end: bool) -> None:
        """Notes that the store is now a true copy of its topic up to this offset. That reaches the disk in time."""
        synced_ms = now_ms if at_end else self._position()[2] or now_ms
        position = (self._topic_id, next_offset, synced_ms)
        self._database.execute("REPLACE INTO position VALUES (0, ?, ?, ?, ?)", (*position, _checksum(*position)))
        period = (now_ms + self._phase_ms) // _WRITE_EVERY_MS
        if period != self._written_period or self._unwritten_bytes >= _WRITE_EVERY_BYTES:
            self._database.commit()
            self._written_period, self._unwritten_bytes = period, 0
            vars(self).pop("size_bytes", None)
        self._is_committed = True

    def rollback(self) -> None:
        """Goes back to a commit: the last one if nothing has changed since, or else the last that reached the disk."""
        (self._database.commit if self._is_committed else self._database.rollback)()
        self._tails, self._is_committed = None, True

    def close(self) -> None:
        with suppress(sqlite3.DatabaseError):  # the next start reads from the topic whatever is lost here
            self.rollback()
        self._database.close()

    def _load_tail(self, ranking: str) -> None:
        heads: dict[PaneKey, RowHead] = {}

        def heads_of(keys: list[PaneKey]) -> dict[PaneKey, RowHead]:
            heads.update(self.heads(ranking, [key for key in keys if key not in heads]))
            return heads

        for revision in sorted(self.numbers(Kind.DELTA, ranking, ALL_NUMBERS)):
            value = self.get(Key(Kind.DELTA, ranking, revision)) or b""
            self.tail(ranking).add(revision, len(value), unpack(value, Delta), heads_of)

    def _pane(self, ranking: str, key: PaneKey, row: Sequence[Any]) -> Pane:
        value = _verified(Kind.PANE, ranking, key.pane, key.group, *row)
        sketch, events, size = sketch_of(value), events_of(value), len(value)
        if pending := self.tail(ranking).pending.get(key):
            return Pane([sketch, bytes(pending.sketches)], events + pending.events, size + len(pending.sketches), size)
        return Pane([sketch], events, size, size)

    def _update_tails(self, changes: Iterable[Change]) -> None:
        for change in changes:
            key, value = change.key, change.value
            if key.kind == Kind.PANE:
                self.tail(key.ranking).drop(PaneKey(key.number, key.group))
            elif key.kind == Kind.DELTA and value is None:
                self.tail(key.ranking).delta_sizes.pop(key.number, None)
            elif key.kind == Kind.DELTA and value:
                heads_of = partial(self.heads, key.ranking)
                self.tail(key.ranking).add(key.number, len(value), unpack(value, Delta), heads_of)

    def _position(self) -> tuple[str, int, int | None]:
        row = self._database.execute("SELECT topic_id, next_offset, synced_ms, checksum FROM position").fetchone()
        if row is None:
            return self._topic_id, 0, None
        if row[3] != _checksum(*row[:3]):
            raise DamagedError("the checksum of the store's position does not match")
        return row[:3]

    def _put(self, changes: Iterable[Change]) -> None:
        rows, panes = [], {}
        for change in changes:
            key, value = change.key, change.value or b""
            head = (key.kind, key.ranking, key.number, key.group, change.revision)
            rows += (*head, _checksum(*head, len(value)), zlib.crc32(value[:PANE_HEADER_BYTES]), value)
            if key.kind == Kind.PANE:
                panes[key.ranking, key.number] = value
        query = f"""INSERT INTO rows VALUES {{}} ON CONFLICT DO UPDATE SET ({_VALUE}) =
            (excluded.revision, excluded.checksum, excluded.header_checksum, excluded.value)"""
        sizes = list(map(len, rows[7::8]))
        bulk.insert(self._database, query, 8, rows, row_bytes=max(sizes))
        self._unwritten_bytes += sum(sizes)
        ages = []
        for (ranking, number), value in panes.items():
            written_ms = written_ms_of(value)
            ages += (ranking, number, written_ms, _checksum(ranking, number, written_ms))
        bulk.insert(self._database, "REPLACE INTO panes VALUES {}", 4, ages)

    def _delete(self, changes: Iterable[Change]) -> None:
        keys = [change.key for change in changes]
        self._database.executemany(f"DELETE FROM rows WHERE {_KEY}", map(astuple, keys))
        self._database.executemany(
            f"""DELETE FROM panes WHERE ranking = ? AND number = ? AND NOT EXISTS
            (SELECT 1 FROM rows WHERE (kind, ranking, number) = ({Kind.PANE:d}, panes.ranking, panes.number))""",
            {(key.ranking, key.number) for key in keys if key.kind == Kind.PANE},
        )

    def _select_each(self, columns: str, ranking: str, keys: Sequence[PaneKey]) -> Iterator[Any]:
        """One result for each key, which is all null if the pane has no row."""
        query = f"""SELECT {columns} FROM (VALUES {{}}) LEFT JOIN rows
            ON kind = {Kind.PANE:d} AND ranking = ? AND number = column1 AND grp = column2"""
        return bulk.select(self._database, query, 2, [field for key in keys for field in astuple(key)], ranking)

    def _select(self, columns: str, kind: int, ranking: str, numbers: range, rest: str = "") -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM rows WHERE kind = ? AND {_RANGE} {rest}"
        return self._database.execute(query, (kind, ranking, numbers.start, numbers.stop))


def _checksum(*fields: Any) -> int:
    return zlib.crc32(_encode(fields))


def _verify(checksum: Any, *fields: Any) -> None:
    if checksum != _checksum(*fields):
        raise DamagedError("the checksum of a row does not match")


def _verified(kind: int, ranking: str, number: int, group: bytes, *columns: Any) -> bytes:
    """A row's value, from its key and the columns of `_VALUE`. Damage can change the type of a column too."""
    revision, checksum, header_checksum, value = columns
    if type(value) is not bytes or header_checksum != zlib.crc32(value[:PANE_HEADER_BYTES]):
        raise DamagedError("the checksum of a row's header does not match")
    _verify(checksum, kind, ranking, number, group, revision, len(value))
    return value


def _schema_of(database: sqlite3.Connection) -> list[Any]:
    return database.execute("SELECT sql FROM sqlite_master").fetchall()


@cache
def _current_schema() -> list[Any]:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        return _schema_of(database)
