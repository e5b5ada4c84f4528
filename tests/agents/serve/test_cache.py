import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.serve.rig import MINUTE, T0, Rig
from topstream.agents.metrics.catalogue import Metrics
from topstream.agents.serve.cache.covers import Cover, Covers
from topstream.agents.serve.cache.results import ResultCache
from topstream.agents.serve.queries import Queries, Query
from topstream.agents.serve.questions import Top
from topstream.config.settings import Cache
from topstream.sketches.items.codec import encode

SCOPES = [None, b"", b"a", 0]
COVERS = st.builds(Cover, st.sampled_from(SCOPES), st.builds(range, st.integers(-20, 20), st.integers(-20, 20)))


@given(st.lists(st.lists(COVERS, max_size=3), max_size=12), st.sets(st.integers(0, 11)))
def test_a_pane_finds_exactly_what_covers_it(all_covers, gone):
    index, filed = Covers(), dict(enumerate(all_covers))
    for key, covers in filed.items():
        index.add(key, "top", covers)
    for key in gone & filed.keys():
        index.remove(key)
        del filed[key]
    for scope in SCOPES:
        for pane in range(-21, 21):
            exact = {key for key in filed for cover in filed[key] if cover.scope == scope and pane in cover.panes}
            assert index.covering("top", scope, pane) == exact
    assert not index.covering("other", None, 0)
    for key in filed:
        index.remove(key)
    assert not index._halves


@pytest.fixture
def cache():
    return ResultCache(Cache(), Metrics())


def find(cache):
    return cache.find("answer", "key", "top", [Cover(None, range(5, 10))], promote=True)


def test_identical_misses_share_one_computation(cache):
    first, second = find(cache), find(cache)
    assert (first.claimed, second.claimed, second.hit) == (True, False, False)
    assert not second.result.cancel()
    cache.settle(first, lambda: ("value", 5))
    assert second.result.result() == "value"
    assert find(cache).hit


@pytest.mark.parametrize("change", [lambda cache: cache.invalidate([("top", None, 9)]), ResultCache.clear])
def test_a_result_that_began_before_a_change_is_neither_kept_nor_joined(cache, change):
    early = find(cache)
    change(cache)
    late = find(cache)
    assert late.claimed
    cache.settle(early, lambda: ("old", 3))
    assert early.result.result() == "old"
    assert not find(cache).hit
    cache.settle(late, lambda: ("new", 3))
    assert find(cache).result.result() == "new"


def test_a_failure_reaches_all_who_wait_and_is_not_kept(cache):
    first, second = find(cache), find(cache)
    cache.settle(first, lambda: 1 / 0)
    assert isinstance(second.result.exception(), ZeroDivisionError)
    assert find(cache).claimed


@pytest.mark.parametrize("grouped", [False, True])
def test_weights_are_near_the_memory_that_entries_take(tmp_path, grouped):
    with Rig(tmp_path, {"group_by": "g"}) as rig:
        rig.add([(T0, "a", 1, (0,))])
        queries, status = Queries(rig.replica), rig.replica.status_of("top")
        tracemalloc.start()
        for n in range(600):
            panes = range(T0 // MINUTE + 97 * n, T0 // MINUTE + 100 * n + 50)
            group = encode([[n]]).to_list()[0] if grouped else None
            queries.ask(status, Query(Top(10), (panes,), (group,))).result.result()
        taken = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert rig.metric("cache_entries") == 600
        assert 0.7 < taken / rig.metric("cache_size_bytes") < 1.15
