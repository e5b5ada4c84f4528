"""Pane stores on disk: finding, checking, and throwing them away."""

import itertools
import logging
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from ...sketches.damage import DamagedError
from ..failures import AbortedError, FatalError
from ..runtime.heartbeat import Heartbeat
from .store import DAMAGE, PaneStore

logger = logging.getLogger(__name__)

_PRAGMAS = """
PRAGMA page_size = 16384; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
PRAGMA journal_size_limit = 33554432; BEGIN EXCLUSIVE; COMMIT;
"""
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
_REBUILDS_IN_VAIN = 3
_SLOWEST_CHECK_BYTES_PER_MS = 2000  # SQLite before 3.41 tells of no progress while it checks a file's pages


class StaleStoreError(Exception):
    """A store is intact, but reading on in its topic would not make it a true copy. It is rebuilt."""


_REASONS_TO_REBUILD = (*DAMAGE, StaleStoreError)


class StoreFolder:
    """One role's stores. Each file is locked while open, so workers that share a folder get files of their own."""

    def __init__(self, folder: Path, topic_id: str, tombstone_ms: int, heartbeat: Heartbeat | None = None) -> None:
        self._folder, self._topic_id, self._tombstone_ms = folder, topic_id, tombstone_ms
        self._open: dict[int, tuple[Path, PaneStore]] = {}
        self._heartbeat = heartbeat or Heartbeat()
        self._intact: set[Path] = set()
        self._rebuilds_since_success = 0

    def open_only(self, partitions: Collection[int], now_ms: int) -> dict[int, PaneStore]:
        """Opens or creates the stores of these partitions, as last committed, and closes all others."""
        for partition, (_, store) in list(self._open.items()):
            store.rollback()
            if partition not in partitions or not self._can_catch_up(store, now_ms):
                self._open.pop(partition)[1].close()
        for partition in set(partitions) - set(self._open):
            self._open[partition] = self._find(partition, now_ms)
        return {partition: store for partition, (_, store) in sorted(self._open.items())}

    @contextmanager
    def rebuilding_on_damage(self, role: str, topic: str, let_go: Callable[[], None] = lambda: None) -> Iterator[None]:
        """On damage, calls `let_go`, deletes the open stores and raises AbortedError. Go on from `open_only`."""
        try:
            yield
        except OSError as error:
            raise self._unusable(error) from None
        except _REASONS_TO_REBUILD as damage:
            let_go()
            self._rebuilds_since_success += 1
            if self._rebuilds_since_success > _REBUILDS_IN_VAIN:
                raise FatalError(f"{role} can't use what it reads from {topic}: {damage}") from damage
            self._discard(damage)
            raise AbortedError(str(damage)) from damage

    def scratch_file(self) -> IO[bytes]:
        """A file with no name, so that a crash leaves nothing behind."""
        self._folder.mkdir(parents=True, exist_ok=True)  # it may have been wiped under a running worker
        return TemporaryFile(dir=self._folder)

    def note_success(self) -> None:
        """The stores have served their purpose, so earlier rebuilds were not in vain."""
        self._rebuilds_since_success = 0

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].close()

    def _discard(self, damage: Exception) -> None:
        self._refuse_if_no_room(damage)
        logger.warning("A pane store in %s can't be used (%s): rebuilding from Kafka", self._folder, damage)
        for path, store in self._open.values():
            self._delete(path)
            store.close()
        self._open.clear()
        self._intact.clear()

    def _find(self, partition: int, now_ms: int) -> tuple[Path, PaneStore]:
        paths = (self._folder / f"{partition}.{copy}.sqlite" for copy in itertools.count())
        path = next(paths)
        while True:
            try:
                return path, self._checked(path, partition, now_ms)
            except OSError as error:
                raise self._unusable(error) from None
            except _REASONS_TO_REBUILD as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                    path = next(paths)
                    continue
                if not self._has_damaged_header(path, error):
                    self._refuse_if_no_room(error)
                if self._is_empty(path):
                    raise self._unusable(error) from None
                logger.warning("Rebuilding the pane store %s from Kafka: %s", path, error)
                self._delete(path)

    def _checked(self, path: Path, partition: int, now_ms: int) -> PaneStore:
        database = self._connect(path)
        try:
            try:
                database.executescript(_PRAGMAS)
                store = PaneStore(database, self._topic_id, partition)
            except UnicodeDecodeError:  # Python can't read SQLite's own error, which quotes the damaged bytes
                raise DamagedError("its schema is damaged") from None
            if not store.has_current_schema:
                raise StaleStoreError("another release of topstream made it, or its schema is damaged")
            if not self._can_catch_up(store, now_ms):
                raise StaleStoreError("it is too old, or belongs to another topic")
            # Once is enough. A long check can cost merge its place in the group, and each return would repeat it.
            if path not in self._intact:
                with self._heartbeat.allowing(store.size_bytes // _SLOWEST_CHECK_BYTES_PER_MS):
                    if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                        raise DamagedError("it is damaged")
                self._intact.add(path)
        except _REASONS_TO_REBUILD:
            database.close()
            raise
        return store

    def _connect(self, path: Path) -> sqlite3.Connection:
        self._folder.mkdir(parents=True, exist_ok=True)
        return sqlite3.connect(path, timeout=0, check_same_thread=False)

    def _is_empty(self, path: Path) -> bool:
        return not path.exists() or not path.stat().st_size

    def _delete(self, path: Path) -> None:
        for suffix in ("-wal", ""):
            path.with_name(path.name + suffix).unlink(missing_ok=True)

    def _has_damaged_header(self, path: Path, error: Exception) -> bool:
        """One byte of a file's header can make SQLite call it read-only, although we may write to it."""
        is_read_only = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY
        return is_read_only and os.access(path, os.W_OK) and os.access(self._folder, os.W_OK)

    def _can_catch_up(self, store: PaneStore, now_ms: int) -> bool:
        return store.can_catch_up(now_ms - self._tombstone_ms)

    def _refuse_if_no_room(self, error: Exception) -> None:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_ROOM:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> FatalError:
        return FatalError(
            f"can't keep pane stores in {self._folder} ({error}): data_dir must be writable and have room"
        )
