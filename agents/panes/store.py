"""A local copy of one partition of `<id>.panes`, in SQLite. Writes stand only after `commit`."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter

from msgspec.structs import astuple

from ...sketches.damage import DamagedError
from ..packing import unpack
from . import bulk
from .ledger import BEFORE_ALL, Ledger
from .rows import LEDGER_KEY, Change, Key, Kind, written_ms_of

ALL_NUMBERS = range(BEFORE_ALL, -BEFORE_ALL)
# What reading a damaged store raises: SQLite's errors, and those of our checksums. Any other error is a bug.
DAMAGE = (sqlite3.DatabaseError, DamagedError)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (kind INTEGER, ranking TEXT, number INTEGER, grp BLOB, value BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS by_key ON rows (kind, ranking, number, grp);
CREATE TABLE IF NOT EXISTS panes (ranking TEXT, number INTEGER, written_ms INTEGER, PRIMARY KEY (ranking, number))
    WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_age ON panes (ranking, written_ms);
CREATE TABLE IF NOT EXISTS position (only INTEGER PRIMARY KEY, topic_id TEXT, next_offset INTEGER, synced_ms INTEGER);
"""
_GROUPS_AHEAD = 256
_AFTER_ALL = b"\xff\xff"  # above any group
_KEY = "kind = ? AND ranking = ? AND number = ? AND grp = ?"
_RANGE = "ranking = ? AND number >= ? AND number < ?"


class PaneStore:
    def __init__(self, database: sqlite3.Connection, topic_id: str = "") -> None:
        self._database, self._topic_id = database, topic_id
        database.executescript(_SCHEMA)

    def get(self, key: Key) -> bytes | None:
        row = self._database.execute(f"SELECT value FROM rows WHERE {_KEY}", astuple(key)).fetchone()
        return row and row[0]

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
        query = "SELECT number FROM panes INDEXED BY by_age WHERE ranking = ? AND written_ms < ? AND number < ? LIMIT ?"
        return [row[0] for row in self._database.execute(query, (ranking, time_ms, below, limit))]

    def places(self, ranking: str, numbers: range) -> Iterator[tuple[int, bytes]]:
        """The number and group of each pane, in order."""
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

    def values(self, ranking: str, places: Sequence[tuple[int, bytes]]) -> Iterator[bytes | None]:
        """The pane of each number and group."""
        query = f"""SELECT value FROM (VALUES {{}}) LEFT JOIN rows
            ON kind = {Kind.PANE:d} AND ranking = ? AND number = column1 AND grp = column2"""
        return map(itemgetter(0), bulk.select(self._database, query, 2, list(chain.from_iterable(places)), ranking))

    def largest_groups(self, ranking: str, numbers: range, limit: int) -> list[bytes]:
        order = f"GROUP BY grp ORDER BY sum(length(value)) DESC LIMIT {limit:d}"
        return [row[0] for row in self._select("grp", Kind.PANE, ranking, numbers, order)]

    def count(self, kind: int, ranking: str, numbers: range) -> int:
        return self._select("count(*)", kind, ranking, numbers).fetchone()[0]

    def numbers(self, kind: int, ranking: str, numbers: range) -> list[int]:
        return [row[0] for row in self._select("DISTINCT number", kind, ranking, numbers)]

    def scan(self, ranking: str, numbers: range, group: bytes) -> Iterator[tuple[int, bytes]]:
        """The number and value of one group's panes, oldest first."""
        query = """SELECT p.number, value FROM panes p CROSS JOIN rows r
            ON kind = ? AND r.ranking = p.ranking AND r.number = p.number AND grp = ?
            WHERE p.ranking = ? AND p.number >= ? AND p.number < ? ORDER BY p.number"""
        return self._database.execute(query, (Kind.PANE, group, ranking, numbers.start, numbers.stop))

    def count_up_to(self, ranking: str, numbers: range, limit: int) -> int:
        """How many sketches these panes hold, at a cost that `limit` bounds."""
        return len(self._select("1", Kind.PANE, ranking, numbers, f"LIMIT {limit:d}").fetchall())

    def rows(self, ranking: str, numbers: range, first_group: bytes) -> Iterator[tuple[int, bytes, bytes]]:
        """The number, group and value of panes in that order, from `first_group` of the first one on."""
        query = """SELECT number, grp, value FROM rows
            WHERE kind = ? AND ranking = ? AND (number, grp) >= (?, ?) AND number < ? ORDER BY number, grp"""
        return self._database.execute(query, (Kind.PANE, ranking, numbers.start, first_group, numbers.stop))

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

    def can_catch_up(self, oldest_tombstone_ms: int) -> bool:
        """False for the copy of another topic, and for one so old that it may have missed tombstones."""
        topic_id, _, synced_ms = self._position()
        return topic_id == self._topic_id and (synced_ms is None or synced_ms >= oldest_tombstone_ms)

    def commit(self, next_offset: int, now_ms: int, *, at_end: bool) -> None:
        synced_ms = now_ms if at_end else self._position()[2] or now_ms
        self._database.execute("REPLACE INTO position VALUES (0, ?, ?, ?)", (self._topic_id, next_offset, synced_ms))
        self._database.commit()

    def rollback(self) -> None:
        self._database.rollback()

    def close(self) -> None:
        self._database.close()

    def _position(self) -> tuple[str, int, int | None]:
        row = self._database.execute("SELECT topic_id, next_offset, synced_ms FROM position").fetchone()
        return row or (self._topic_id, 0, None)

    def _put(self, changes: Iterable[Change]) -> None:
        rows, panes = [], {}
        for change in changes:
            key, value = change.key, change.value or b""
            rows += (key.kind, key.ranking, key.number, key.group, value)
            if key.kind == Kind.PANE:
                panes[key.ranking, key.number] = (key.ranking, key.number, written_ms_of(value))
        query = "INSERT INTO rows VALUES {} ON CONFLICT DO UPDATE SET value = excluded.value"
        bulk.insert(self._database, query, 5, rows, row_bytes=max(map(len, rows[4::5])))
        bulk.insert(self._database, "REPLACE INTO panes VALUES {}", 3, list(chain.from_iterable(panes.values())))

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
