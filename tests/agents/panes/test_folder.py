import os

import pytest

from topstream.agents.failures import AbortedError, FatalError
from topstream.agents.panes.folder import StaleStoreError, StoreFolder
from topstream.agents.panes.rows import Change, Key, Kind, pane_value
from topstream.sketches.damage import DamagedError

KEY, VALUE = Key(Kind.PANE, "top", 7, b""), pane_value(5, 1, b"a sketch")
DAY_MS = 86_400_000


def fill(path):
    folder = StoreFolder(path, "topic id", DAY_MS)
    store = folder.keep([0], now_ms=1000)[0]
    store.apply([Change(KEY, VALUE)])
    store.commit(42, now_ms=1000, at_end=True)
    return folder, store


@pytest.mark.parametrize(
    ("topic_id", "now_ms", "expected"),
    [("topic id", DAY_MS, (VALUE, 42)), ("another", 2000, (None, 0)), ("topic id", DAY_MS + 1001, (None, 0))],
)
def test_a_store_is_kept_only_if_it_can_catch_up(tmp_path, topic_id, now_ms, expected):
    fill(tmp_path)[0].close()
    store = StoreFolder(tmp_path, topic_id, DAY_MS).keep([0], now_ms)[0]
    assert (store.get(KEY), store.next_offset) == expected


def test_what_was_not_committed_is_gone_at_the_next_start(tmp_path):
    folder, store = fill(tmp_path)
    store.apply([Change(KEY, None)])
    assert (store.get(KEY), store.panes("top", range(9))) == (None, [])
    store = folder.keep([0], 2000)[0]
    assert (store.get(KEY), store.panes("top", range(9))) == (VALUE, [7])


def test_workers_that_share_a_folder_get_stores_of_their_own(tmp_path):
    _folder, store = fill(tmp_path)
    assert StoreFolder(tmp_path, "topic id", DAY_MS).keep([0], 2000)[0].get(KEY) is None
    assert store.get(KEY) == VALUE


def test_a_folder_that_cannot_be_made_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FatalError, match="data_dir must be writable"):
        StoreFolder(tmp_path / "file" / "below", "topic id", DAY_MS).keep([0], 0)


def test_damage_costs_a_rebuild_until_three_in_a_row_were_in_vain(tmp_path):
    def damage(outcome, message):
        with pytest.raises(outcome, match=message), folder.rebuilding_on_damage("merge", "shop.panes"):
            raise DamagedError("a wrong checksum")

    folder, _ = fill(tmp_path)
    for _ in range(2):
        folder.note_success()
        for _ in range(3):
            damage(AbortedError, "a wrong checksum")
            assert folder.keep([0], 2000)[0].get(KEY) is None
    damage(FatalError, "merge can't use what it reads from shop.panes: a wrong checksum")


def test_an_error_that_is_no_damage_leaves_the_stores_alone(tmp_path):
    folder, _ = fill(tmp_path)
    with pytest.raises(ValueError, match="a bug"), folder.rebuilding_on_damage("merge", "shop.panes"):
        raise ValueError("a bug")
    assert folder.keep([0], 2000)[0].get(KEY) == VALUE


def test_a_stale_store_is_rebuilt(tmp_path):
    folder, _ = fill(tmp_path)
    with pytest.raises(AbortedError), folder.rebuilding_on_damage("merge", "shop.panes"):
        raise StaleStoreError("it is ahead of its topic")
    assert folder.keep([0], 2000)[0].get(KEY) is None


def test_a_large_scratch_file_lies_in_the_folder_without_a_name(tmp_path):
    folder = StoreFolder(tmp_path, "topic id", DAY_MS)
    with folder.scratch_file() as file:
        file.write(bytes(2**21))
        assert (os.fstat(file.fileno()).st_dev, list(tmp_path.iterdir())) == (tmp_path.stat().st_dev, [])


def test_a_folder_that_takes_no_scratch_file_is_named(tmp_path):
    folder = StoreFolder(tmp_path / "gone", "topic id", DAY_MS)
    with (
        pytest.raises(FatalError, match=r"gone.*data_dir must be writable"),
        folder.rebuilding_on_damage("merge", "panes"),
        folder.scratch_file() as file,
    ):
        file.write(bytes(2**21))
