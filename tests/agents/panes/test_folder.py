import os
import sqlite3
from contextlib import closing

import pytest

from topstream.agents.failures import AbortedError, FatalError
from topstream.agents.panes.folder import StaleStoreError, StoreFolder
from topstream.agents.panes.rows import Change, Key, Kind, pane_value
from topstream.agents.panes.store import ALL_NUMBERS
from topstream.agents.wire.keys import PaneKey
from topstream.sketches.damage import DamagedError

KEY, VALUE = Key(Kind.PANE, "top", 7, b""), pane_value(5, 1, b"a sketch")
DAY_MS = 86_400_000
WRITE_VERSION_AT = 18  # in the header of an SQLite file


def fill(path):
    folder = StoreFolder(path, "topic id", DAY_MS)
    store = folder.open_only([0], now_ms=1000)[0]
    store.apply([Change(KEY, VALUE)])
    store.commit(42, now_ms=1000, at_end=True)
    return folder, store


@pytest.mark.parametrize(
    ("topic_id", "now_ms", "expected"),
    [("topic id", DAY_MS, (VALUE, 42)), ("another", 2000, (None, 0)), ("topic id", DAY_MS + 1001, (None, 0))],
)
def test_a_store_is_kept_only_if_it_can_catch_up(tmp_path, topic_id, now_ms, expected):
    fill(tmp_path)[0].close()
    store = StoreFolder(tmp_path, topic_id, DAY_MS).open_only([0], now_ms)[0]
    assert (store.get(KEY), store.next_offset) == expected


def test_what_was_not_committed_is_gone_at_the_next_start(tmp_path):
    folder, store = fill(tmp_path)
    store.apply([Change(KEY, None)])
    assert (store.get(KEY), store.panes("top", range(9))) == (None, [])
    store = folder.open_only([0], 2000)[0]
    assert (store.get(KEY), store.panes("top", range(9))) == (VALUE, [7])


def test_workers_that_share_a_folder_get_stores_of_their_own(tmp_path):
    _folder, store = fill(tmp_path)
    assert StoreFolder(tmp_path, "topic id", DAY_MS).open_only([0], 2000)[0].get(KEY) is None
    assert store.get(KEY) == VALUE


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FatalError, match="data_dir must be writable"):
        StoreFolder(tmp_path / "file" / "below", "topic id", DAY_MS).open_only([0], 0)


def test_damage_costs_a_rebuild_until_three_in_a_row_were_in_vain(tmp_path):
    def damage(outcome, message):
        with pytest.raises(outcome, match=message), folder.rebuilding_on_damage("merge", "shop.panes"):
            raise DamagedError("a wrong checksum")

    folder, _ = fill(tmp_path)
    for _ in range(2):
        folder.note_success()
        for _ in range(3):
            damage(AbortedError, "a wrong checksum")
            assert folder.open_only([0], 2000)[0].get(KEY) is None
    damage(FatalError, "merge can't use what it reads from shop.panes: a wrong checksum")


def test_an_error_that_is_no_damage_leaves_the_stores_alone(tmp_path):
    folder, _ = fill(tmp_path)
    with pytest.raises(ValueError, match="a bug"), folder.rebuilding_on_damage("merge", "shop.panes"):
        raise ValueError("a bug")
    assert folder.open_only([0], 2000)[0].get(KEY) == VALUE


def test_a_stale_store_is_rebuilt(tmp_path):
    folder, _ = fill(tmp_path)
    with pytest.raises(AbortedError), folder.rebuilding_on_damage("merge", "shop.panes"):
        raise StaleStoreError("it is ahead of its topic")
    assert folder.open_only([0], 2000)[0].get(KEY) is None


READS = {
    "get": lambda store: store.get(KEY),
    "values": lambda store: list(store.values("top", [PaneKey(7, b"")])),
    "scan": lambda store: list(store.scan("top", ALL_NUMBERS, b"")),
    "rows": lambda store: list(store.rows("top", ALL_NUMBERS, b"")),
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("value", [pane_value(5, 2, b"a sketch"), b"", None, 7, "text"])
def test_no_read_gives_a_damaged_pane_header(tmp_path, read, value):
    fill(tmp_path)[0].close()
    with closing(sqlite3.connect(tmp_path / "0.0.sqlite")) as database, database:
        database.execute("UPDATE rows SET value = ?", [value])
    store = StoreFolder(tmp_path, "topic id", DAY_MS).open_only([0], 2000)[0]
    with pytest.raises(DamagedError):
        READS[read](store)


def test_a_flipped_bit_in_a_file_is_harmless_or_costs_a_rebuild(tmp_path):
    def contents(store):
        ages = [store.panes_written_before("top", time_ms, 9, 9) for time_ms in (5, 6)]
        return [read(store) for read in READS.values()], ages, store.next_offset

    folder, store = fill(tmp_path)
    whole, empty = contents(store), contents(folder.open_only([1], 2000)[1])
    folder.close()
    path = tmp_path / "0.0.sqlite"
    intact = path.read_bytes()
    sketch = range(start := intact.index(b"a sketch"), start + 8)  # which has a checksum of its own
    places = [at for at, byte in enumerate(intact) if byte and at not in sketch]
    flips = [(at, 1 << at % 8) for at in places[::7]]
    flips += [(WRITE_VERSION_AT, 4), (intact.index(b"CREATE TABLE") + 8, 0x80)]  # read-only, and an error in no UTF-8
    for at, bit in flips:
        path.write_bytes(intact[:at] + bytes([intact[at] ^ bit]) + intact[at + 1 :])
        with closing(StoreFolder(tmp_path, "topic id", DAY_MS)) as folder:
            try:
                with folder.rebuilding_on_damage("merge", "panes"):
                    assert contents(folder.open_only([0], 2000)[0]) in (whole, empty), at
            except AbortedError:
                assert contents(folder.open_only([0], 2000)[0]) == empty, at


def test_a_scratch_file_lies_in_the_folder_without_a_name(tmp_path):
    folder = StoreFolder(tmp_path, "topic id", DAY_MS)
    with folder.scratch_file() as file:
        file.write(bytes(2**21))
        assert (os.fstat(file.fileno()).st_dev, list(tmp_path.iterdir())) == (tmp_path.stat().st_dev, [])


def test_a_folder_that_was_wiped_still_takes_a_scratch_file(tmp_path):
    with StoreFolder(tmp_path / "wiped", "topic id", DAY_MS).scratch_file() as file:
        assert file.write(bytes(2**21)) == 2**21


def test_a_folder_that_takes_no_scratch_file_is_named(tmp_path):
    (tmp_path / "gone").touch()
    folder = StoreFolder(tmp_path / "gone", "topic id", DAY_MS)
    with (
        pytest.raises(FatalError, match=r"gone.*data_dir must be writable"),
        folder.rebuilding_on_damage("merge", "panes"),
        folder.scratch_file() as file,
    ):
        file.write(bytes(2**21))
