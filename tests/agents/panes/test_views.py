import sqlite3
from itertools import islice, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from topstream.agents.panes.ledger import RankingState
from topstream.agents.panes.rows import Change, Key, Kind, pane_value
from topstream.agents.panes.store import PaneStore
from topstream.agents.panes.views import views
from topstream.agents.panes.window_keys import held_keys
from topstream.agents.wire.definition import define
from topstream.agents.wire.keys import PaneKey, WindowKey
from topstream.config.loading import parse_job

GROUPS = [b"", b"a", b"b"]
PLACES = st.tuples(st.integers(-6, 12), st.sampled_from(GROUPS))
SHAPES = st.sampled_from([(1, 1), (3, 1), (3, 2), (5, 3)])  # panes in a window, and in a step


def definition_of(size, step):
    window = {"size": f"{size}s", "step": f"{step}s"}
    return define("top", parse_job({"time": "ts"}, {"item": "item", "group_by": "group", "window": window})[1], None)


def store_of(places, full=()):
    store = PaneStore(sqlite3.connect(":memory:"))
    store.apply([Change(Key(Kind.PANE, "top", *place), pane_value(0, 1, repr(place).encode())) for place in places])
    store.apply([Change(Key(Kind.FULL, "top", pane), b"\x01") for pane in full])
    store.apply([Change(Key(Kind.PANE, "other", 0, b"a"), pane_value(0, 1, b"other"))])
    return store


@given(st.sets(PLACES), SHAPES, PLACES, st.integers(-9, 15), st.booleans())
def test_a_window_is_listed_with_the_groups_that_it_or_the_one_before_holds(places, shape, start, stop, quiet):
    size, step = shape
    expected = [
        WindowKey(window, group)
        for window in range(start[0], stop)
        for group in GROUPS
        if (window, group) >= start
        and any((pane, group) in places for pane in range((window - quiet) * step, window * step + size))
    ]
    assert (
        list(held_keys(store_of(places), definition_of(*shape), WindowKey(*start), stop, with_quiet=quiet)) == expected
    )


@pytest.mark.parametrize(("size", "start"), [(5, WindowKey(0)), (1, WindowKey(0, b"00100"))])
def test_the_next_groups_of_a_window_take_no_more_steps_when_more_follow(size, start):
    def steps(groups):
        store, taken = store_of(product(range(5), (b"%05d" % group for group in range(groups)))), []
        store._database.set_progress_handler(lambda: taken.append(1), 100)
        places = held_keys(store, definition_of(size, 1), start, 1, with_quiet=False)
        assert len(list(views(store, RankingState(definition_of(size, 1)), islice(places, 10)))) == 10
        return len(taken)

    assert 0 < steps(5000) <= 1.1 * steps(500)


def test_many_groups_of_a_hopping_window_come_once_each_and_in_order():
    places = {(pane, b"%d" % group) for pane in range(3) for group in range(0, 2000, pane + 2)} | {(1, b"\xff")}
    found = held_keys(store_of(places), definition_of(3, 1), WindowKey(0, b"11"), 1, with_quiet=False)
    assert list(found) == sorted({WindowKey(0, group) for _, group in places if group >= b"11"})


@given(st.sets(PLACES), st.sets(st.integers(0, 12), max_size=2), SHAPES, st.integers(0, 120))
def test_a_view_holds_its_own_panes_however_many_are_asked_for(places, full, shape, windows):
    size, step = shape
    asked = [WindowKey(window, group) for window in range(12 - windows, 12) for group in GROUPS]
    found = views(store_of(places, full), RankingState(definition_of(*shape)), asked)
    for (window, group), view in zip(map(astuple, asked), found, strict=True):
        panes = range(window * step, window * step + size)
        sketches = [repr((pane, group)).encode() for pane in panes if (pane, group) in places]
        assert (view.window, view.group, view.sketches, view.events) == (window, group, sketches, len(sketches))
        assert view.incomplete == any(pane in full and (pane, group) not in places for pane in panes)


def test_panes_of_any_size_are_stored_together():
    store, values = store_of([]), [pane_value(0, 1, bytes(size)) for size in [0] * 70 + [10**6] + [5000] * 70]
    for some in (range(70), range(141), range(71, 141)):
        store.apply([Change(Key(Kind.PANE, "top", pane), values[pane]) for pane in some])
    assert [store.get(Key(Kind.PANE, "top", pane)) for pane in range(141)] == values
    found = store.values("top", [PaneKey(pane, b"") for pane in range(142)])
    assert [pane and pane.size for pane in found] == [*map(len, values), None]


@given(st.lists(st.tuples(PLACES, st.booleans()), max_size=200))
def test_of_several_changes_to_one_pane_the_last_stands(edits):
    store = store_of([])
    changes = [
        Change(Key(Kind.PANE, "top", *place), pane_value(number, 1, b"") if writes else None)
        for number, (place, writes) in enumerate(edits)
    ]
    store.apply(changes)
    last = {place: change.value for (place, _), change in zip(edits, changes, strict=True)}
    assert [store.get(Key(Kind.PANE, "top", *place)) for place in last] == list(last.values())
    assert store.panes("top", range(-99, 99)) == sorted({pane for (pane, _), value in last.items() if value})
