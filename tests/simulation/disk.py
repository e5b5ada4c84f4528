"""The real `StoreFolder` over files that are kept in memory, and the damage that a bad disk does to them."""

import io
import sqlite3
from pathlib import Path

from topstream.agents.panes.folder import StoreFolder
from topstream.agents.panes.rows import PANE_HEADER_BYTES, Kind

_FOREVER_MS = 2**60
_MOST_DAMAGE = 3  # with more, a worker may rightly give up on its disk
_ROW_DAMAGE = {
    "a damaged pane header": (f"kind = {Kind.PANE}", slice(PANE_HEADER_BYTES)),
    "a damaged sketch": (f"kind = {Kind.PANE}", slice(PANE_HEADER_BYTES, None)),
    "another damaged row": (f"kind != {Kind.PANE}", slice(None)),
}
_NUMBER_DAMAGE = {"a damaged position": ("position", "next_offset"), "a damaged age": ("panes", "written_ms")}


class _File(sqlite3.Connection):
    """Like a file, it keeps what was committed when it is closed."""

    def close(self):
        self.set_progress_handler(None, 0)
        self.rollback()

    def fail_once(self):
        """SQLite gives up on one of the next statements with an error of its own."""
        answers = iter([True])
        self.set_progress_handler(lambda: next(answers, False), 20)


class Disk(StoreFolder):
    def __init__(self):
        super().__init__(Path("disk"), "", _FOREVER_MS)
        self._files, self._damages = {}, 0

    def scratch_file(self):
        return io.BytesIO()

    def restart(self, after_a_crash=False):
        """Another process takes the files over. A crash loses what had not reached the disk."""
        for file in self._files.values() if after_a_crash else ():
            file.close()
        self.close()
        super().__init__(Path("disk"), "", _FOREVER_MS)

    def put_file(self, name, content):
        self._delete(self._folder / name)
        self._connect(self._folder / name).deserialize(content)

    def damage_a_file(self, dice):
        """Flips a bit anywhere in a closed file, except in its empty space. Returns whether it did."""
        if not self._files or self._damages == _MOST_DAMAGE:
            return False
        path = dice.choice(sorted(self._files))
        try:
            content = self._files[path].serialize()
        except (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError):  # it is damaged already
            return False
        while not content[at := dice.randrange(len(content))]:
            pass
        self.put_file(path.name, _flipped(content, at, dice))
        self._damages += 1
        return True

    def damage_an_open_store(self, dice):
        """Returns what it did, or None."""
        if not self._open or self._damages == _MOST_DAMAGE:
            return None
        file = self._files[self._open[dice.choice(sorted(self._open))][0]]
        file.set_progress_handler(None, 0)
        what, was_writing = dice.choice([*_ROW_DAMAGE, *_NUMBER_DAMAGE, "an error of SQLite"]), file.in_transaction
        if what in _ROW_DAMAGE:
            condition, part = _ROW_DAMAGE[what]
            if not (rows := file.execute(f"SELECT rowid, value FROM rows WHERE {condition}").fetchall()):
                return None
            row, value = dice.choice(rows)
            damaged = _flipped(value, dice.choice(range(len(value))[part]), dice)
            file.execute("UPDATE rows SET value = ? WHERE rowid = ?", (damaged, row))
        elif what in _NUMBER_DAMAGE:
            table, column = _NUMBER_DAMAGE[what]
            bit = 1 << dice.choice([0, 1, 2, 3, 40])
            file.execute(f"UPDATE {table} SET {column} = ({column} | {bit}) - ({column} & {bit})")
        else:
            file.fail_once()
        if not was_writing:
            file.commit()
        self._damages += 1
        return what

    def _connect(self, path):
        if path not in self._files:
            self._files[path] = sqlite3.connect(":memory:", factory=_File, check_same_thread=False)
            self._files[path].executescript("PRAGMA page_size = 1024; PRAGMA user_version = 0")
        return self._files[path]

    def _is_empty(self, path):
        return False

    def _delete(self, path):
        self._files.pop(path, None)


def _flipped(data, at, dice):
    return data[:at] + bytes([data[at] ^ 1 << dice.randrange(8)]) + data[at + 1 :]
