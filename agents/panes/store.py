"""A local copy of one partition of `<id>.panes`, in SQLite. Writes stand only after `commit`.

SQLite notices damage to its own structures, but not to what they hold. Sketches and packed values carry their own
checksums. Each row here has one more, for all that those leave out: its key, a pane's header, and the position.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import chain, groupby
from typing import Any

import msgspec
from msgspec.structs import astuple

from ...sketches.damage import DamagedError
from ..wire.packing import unpack
from . import bulk
from .ledger import BEFORE_ALL, Ledger
from .rows import LEDGER_KEY, PANE_HEADER_BYTES, Change, Key, Kind, written_ms_of

ALL_NUMBERS = range(BEFORE_ALL, -BEFORE_ALL)
# What reading a damaged store raises: SQLite's errors, and those of our checksums. Any other error is a bug.
DAMAGE = (sqlite3.DatabaseError, DamagedError)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (kind INTEGER, ranking TEXT, number INTEGER, grp BLOB, checksum INTEGER, value BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS by_key ON rows (kind, ranking, number, grp);
CREATE TABLE IF NOT EXISTS panes
    (ranking TEXT, number INTEGER, written_ms INTEGER, checksum INTEGER, PRIMARY KEY (ranking, number)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_age ON panes (ranking, written_ms);
CREATE TABLE IF NOT EXISTS position
    (only INTEGER PRIMARY KEY, topic_id TEXT, next_offset INTEGER, synced_ms INTEGER, checksum INTEGER);
"""
_GROUPS_AHEAD = 256
_AFTER_ALL = b"\xff\xff"  # above any group
_KEY = "kind = ? AND ranking = ? AND number = ? AND grp = ?"
_RANGE = "ranking = ? AND number >= ? AND number < ?"

_encode = msgspec.msgpack.Encoder().encode


class PaneStore:
    def __init__(self, database: sqlite3.Connection, topic_id: str = "") -> None:
        self._database, self._topic_id = database, topic_id
        database.executescript(_SCHEMA)

    def get(self, key: Key) -> bytes | None:
        row = self._database.execute(f"SELECT checksum, value FROM rows WHERE {_KEY}", astuple(key)).fetchone()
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

    def values(self, ranking: str, keys: Sequence[tuple[int, bytes]]) -> Iterator[bytes | None]:
        """The pane of each number and group."""
        query = f"""SELECT checksum, value FROM (VALUES {{}}) LEFT JOIN rows
            ON kind = {Kind.PANE:d} AND ranking = ? AND number = column1 AND grp = column2"""
        rows = bulk.select(self._database, query, 2, list(chain.from_iterable(keys)), ranking)
        for (number, group), (checksum, value) in zip(keys, rows, strict=True):
            is_absent = checksum is None and value is None
            yield None if is_absent else _verified(Kind.PANE, ranking, number, group, checksum, value)

    def largest_groups(self, ranking: str, numbers: range, limit: int) -> list[bytes]:
        order = f"GROUP BY grp ORDER BY sum(length(value)) DESC LIMIT {limit:d}"
        return [row[0] for row in self._select("grp", Kind.PANE, ranking, numbers, order)]

    def count(self, kind: int, ranking: str, numbers: range) -> int:
        return self._select("count(*)", kind, ranking, numbers).fetchone()[0]

    def numbers(self, kind: int, ranking: str, numbers: range) -> list[int]:
        return [row[0] for row in self._select("DISTINCT number", kind, ranking, numbers)]

    def scan(self, ranking: str, numbers: range, group: bytes) -> Iterator[tuple[int, bytes]]:
        """The number and value of one group's panes, oldest first."""
        query = """SELECT p.number, r.checksum, value FROM panes p CROSS JOIN rows r
            ON kind = ? AND r.ranking = p.ranking AND r.number = p.number AND grp = ?
            WHERE p.ranking = ? AND p.number >= ? AND p.number < ? ORDER BY p.number"""
        rows = self._database.execute(query, (Kind.PANE, group, ranking, numbers.start, numbers.stop))
        for number, checksum, value in rows:
            yield number, _verified(Kind.PANE, ranking, number, group, checksum, value)

    def count_up_to(self, ranking: str, numbers: range, limit: int) -> int:
        """How many sketches these panes hold, at a cost that `limit` bounds."""
        return len(self._select("1", Kind.PANE, ranking, numbers, f"LIMIT {limit:d}").fetchall())

    def rows(self, ranking: str, numbers: range, first_group: bytes) -> Iterator[tuple[int, bytes, bytes]]:
        """The number, group and value of panes in that order, from `first_group` of the first one on."""
        query = """SELECT number, grp, checksum, value FROM rows
            WHERE kind = ? AND ranking = ? AND (number, grp) >= (?, ?) AND number < ? ORDER BY number, grp"""
        rows = self._database.execute(query, (Kind.PANE, ranking, numbers.start, first_group, numbers.stop))
        for number, group, checksum, value in rows:
            yield number, group, _verified(Kind.PANE, ranking, number, group, checksum, value)

    def deletions(self, kind: int, ranking: str, numbers: range, limit: int = -1) -> list[Change]:
        """The changes that would delete these rows."""
        rows = self._select("number, grp, length(value)", kind, ranking, numbers, f"LIMIT {limit:d}")
        return [Change(Key(kind, ranking, number, group), None, size) for number, group, size in rows]

    def apply(self, changes: Sequence[Change]) -> None:
        for deletes, run in groupby(changes, lambda change: change.value is None):
            (self._delete if deletes else self._put)(run)

    @property
    def next_offset(self) -> int:
        """Where to go on reading the topic."""
        return self._position()[1]

    @property
    def size_bytes(self) -> int:
        return self._database.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]

    @property
    def has_current_schema(self) -> bool:
        """False for a store that another release made, and for one whose schema is damaged."""
        return _schema_of(self._database) == _current_schema()

    def can_catch_up(self, oldest_tombstone_ms: int) -> bool:
        """False for the copy of another topic, and for one so old that it may have missed tombstones."""
        topic_id, _, synced_ms = self._position()
        return topic_id == self._topic_id and (synced_ms is None or synced_ms >= oldest_tombstone_ms)

    def commit(self, next_offset: int, now_ms: int, *, at_end: bool) -> None:
        synced_ms = now_ms if at_end else self._position()[2] or now_ms
        position = (self._topic_id, next_offset, synced_ms)
        self._database.execute("REPLACE INTO position VALUES (0, ?, ?, ?, ?)", (*position, _checksum(*position)))
        self._database.commit()

    def rollback(self) -> None:
        self._database.rollback()

    def close(self) -> None:
        self._database.close()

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
            checksum = _row_checksum(key.kind, key.ranking, key.number, key.group, value)
            rows += (key.kind, key.ranking, key.number, key.group, checksum, value)
            if key.kind == Kind.PANE:
                panes[key.ranking, key.number] = value
        query = (
            "INSERT INTO rows VALUES {} ON CONFLICT DO UPDATE SET checksum = excluded.checksum, value = excluded.value"
        )
        bulk.insert(self._database, query, 6, rows, row_bytes=max(map(len, rows[5::6])))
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

    def _select(self, columns: str, kind: int, ranking: str, numbers: range, rest: str = "") -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM rows WHERE kind = ? AND {_RANGE} {rest}"
        return self._database.execute(query, (kind, ranking, numbers.start, numbers.stop))


def _checksum(*fields: Any) -> int:
    return zlib.crc32(_encode(fields))


def _row_checksum(kind: int, ranking: str, number: int, group: bytes, value: bytes) -> int:
    return zlib.crc32(_encode((kind, ranking, number, group, value[:PANE_HEADER_BYTES])))


def _verified(kind: int, ranking: str, number: int, group: bytes, checksum: Any, value: Any) -> bytes:
    """A row's value. Damage can change the type of a column too."""
    if type(value) is not bytes or checksum != _row_checksum(kind, ranking, number, group, value):
        raise DamagedError("the checksum of a row does not match")
    return value


def _schema_of(database: sqlite3.Connection) -> list[Any]:
    return database.execute("SELECT sql FROM sqlite_master").fetchall()


@cache
def _current_schema() -> list[Any]:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        return _schema_of(database)
