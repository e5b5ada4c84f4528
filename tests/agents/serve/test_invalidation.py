"""What the cache keeps and drops, as a client sees it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.serve.rig import DAY, HOUR, MINUTE, T0, Rig
from tests.config.minimal import settings_with
from tests.support.brokers import wait_until
from tests.support.oracle import assert_true_to
from topstream.agents.serve import queries, time_slices
from topstream.agents.serve.queries import Queries, Query
from topstream.agents.serve.questions import Top
from topstream.agents.wire.definition import define
from topstream.agents.wire.messages import Reset


def test_another_k_and_a_late_event_get_answers_of_their_own(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add([(T0 + n * MINUTE, n) for n in range(100)])
        asked = [rig.ask("top", T0, T0 + HOUR, k=k) for k in (10, 50, 50)]
        assert [(len(each["items"]), each["hit"]) for each in asked] == [(10, False), (50, False), (50, True)]
        rig.add([(T0 + 59 * MINUTE, "late", 5)])
        after = rig.ask("top", T0, T0 + HOUR, k=50)
        assert (after["hit"], after["items"][0]["item"], after["total"]) == (False, "late", 65)
        assert after["revision"] > asked[0]["revision"]


def test_a_late_event_drops_only_what_covers_its_pane_and_group(tmp_path):
    with Rig(tmp_path, {"group_by": "g"}) as rig:
        rig.add([(T0 + n * MINUTE, "a", 1, (group,)) for n in range(5 * 60) for group in "xy"])
        asks = {
            "it": ("top", T0, T0 + 4 * HOUR, {"g": "x"}),
            "all groups": ("top", T0 + HOUR, T0 + HOUR + MINUTE),
            "their totals": ("groups", T0 + HOUR, T0 + HOUR + MINUTE),
            "as a baseline": ("movers", T0 + HOUR + MINUTE, T0 + HOUR + 2 * MINUTE),
            "another group": ("top", T0, T0 + 4 * HOUR, {"g": "y"}),
            "just before": ("top", T0, T0 + HOUR, {"g": "x"}),
            "just after": ("top", T0 + HOUR + MINUTE, T0 + 2 * HOUR, {"g": "x"}),
        }
        for ask in asks.values():
            rig.ask(*ask)
        span_misses = rig.metric("cache_misses_total", kind="span")
        rig.add([(T0 + HOUR, "late", 1, ("x",))])
        assert [name for name, ask in asks.items() if rig.ask(*ask)["hit"]] == list(asks)[4:]
        assert rig.metric("cache_misses_total", kind="span") == span_misses + 1
        assert rig.metric("cache_evictions_total", cause="invalidated") == 5
        assert rig.ask(*asks["it"])["total"] == 4 * 60 + 1


def test_a_cached_answer_has_the_status_and_freshness_of_the_moment(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add([(T0, "a")])
        before = rig.ask("top", T0, T0 + MINUTE)
        rig.now_ms += 1000
        rig.add([(T0 + HOUR, "b")])
        after = rig.ask("top", T0, T0 + MINUTE)
        assert (before["status"], before["watermark"]) == ("open", "2023-11-15T00:00:00Z")
        assert (after["status"], after["watermark"], after["hit"]) == ("closed", "2023-11-15T01:00:00Z", True)
        assert after["as_of"] == after["published_at"] > before["as_of"] == before["published_at"]


def test_an_expired_pane_leaves_the_answers_and_marks_them_at_once(tmp_path):
    with Rig(tmp_path, {"history": "30s"}) as rig:
        rig.add([(T0, "old")])
        rig.now_ms += 20_000
        rig.add([(T0 + 10 * MINUTE, "new")])
        assert rig.ask("top", T0, T0 + HOUR)["total"] == 2
        rig.now_ms += 20_000
        rig.report(serve=False)
        rig.kafka.choose_size, seen = lambda: 1, set()
        while not rig.serve_once():
            answer = rig.ask("top", T0, T0 + HOUR)
            seen.add((answer["total"], answer["incomplete"]))
        assert seen - {(2, False)} == {(1, True)}
        assert not rig.ask("top", T0 + MINUTE, T0 + HOUR)["incomplete"]


def test_a_group_that_is_turned_away_later_becomes_incomplete(tmp_path):
    with Rig(tmp_path, {"group_by": "g", "max_groups": 1}) as rig:
        rig.add([(T0, "a", 1, (0,))])
        asks = [("top", T0, T0 + MINUTE, {"g": n}) for n in range(12)]
        assert not any(rig.ask(*ask)["incomplete"] for ask in asks)
        rig.add([(T0, "a", 1, (n,)) for n in range(1, 12)])
        answers = [rig.ask(*ask) for ask in asks]
        assert {(answer["total"], answer["incomplete"]) for answer in answers} == {(1, False), (0, True)}
        merged, overflow = rig.ask("top"), rig.ask("top", group={"$overflow": "true"})
        assert (merged["total"], merged["incomplete"]) == (12, False)
        assert overflow["total"] == sum(answer["incomplete"] for answer in answers)
        groups = rig.ask("groups")
        assert (groups["groups"][0]["group"], groups["incomplete"]) == (overflow["group"], True)


def test_a_reset_ranking_starts_again_under_its_new_meaning(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add([(T0 + n * MINUTE, "old") for n in range(200)])
        assert rig.ask("top", T0, T0 + DAY)["total"] == 200
        rig.ask("top", T0 - DAY, T0)
        rig.send(rig.outbox.to_all(Reset("top")))
        rig.merge()
        rig.serve()
        assert rig.metric("cache_entries") == 0
        assert rig.ask("top", T0, T0 + DAY)["items"] == []
        changed = settings_with(ranking={"window": "1h"})
        rig.definition = define("top", changed.rankings["top"], changed.meaning("top"))
        rig.add([(T0 + 5 * HOUR, "new")])
        answer = rig.ask("top")
        assert (answer["start"], answer["end"], answer["total"]) == ("2023-11-15T05:00:00Z", "2023-11-15T06:00:00Z", 1)


@pytest.mark.parametrize(("policy", "keeps_hitting"), [("slru", True), ("lru", False)])
def test_a_dashboard_outlasts_a_scan_of_a_year_under_slru_only(tmp_path, policy, keeps_hitting):
    """The scan's ranges overlap, so each of its spans is found again."""
    with Rig(tmp_path, {"window": "2h"}, cache={"policy": policy, "max_entries": 20}) as rig:
        rig.add([(T0 + n * 2 * HOUR, n % 9) for n in range(366 * 12)])
        panels = [("top", T0 + 360 * DAY, T0 + 360 * DAY + n * 2 * HOUR) for n in range(1, 6)]
        for panel in panels * 2:
            rig.ask(*panel)
        hits = []
        for day in range(355):
            rig.request(f"/api/v1/rankings/top/top?from={T0 + day * DAY}&to={T0 + (day + 3) * DAY}")
            hits += [rig.ask(*panel)["hit"] for panel in panels] if day % 30 == 29 else []
        assert set(hits) == {keeps_hitting}
        assert rig.metric("cache_hits_total", kind="span") > 100


def test_the_spans_of_a_live_range_outlast_a_scan(tmp_path):
    with Rig(tmp_path, cache={"max_entries": 30}) as rig:
        rig.add([(T0 + n * MINUTE, n % 9) for n in range(155)])
        for scanned in (0, 0, 100):
            for k in range(1, scanned):
                rig.ask("top", T0, T0 + MINUTE, k=k)
            rig.add([(T0 + 154 * MINUTE, "new")])
            assert rig.ask("top", T0, T0 + DAY)["total"] == len(rig.events)
            assert rig.metric("cache_misses_total", kind="span") == 2 + 3  # hours, and tens of minutes


def test_concurrent_misses_compute_once_and_a_full_queue_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "MAX_PENDING", 3)
    with Rig(tmp_path) as rig, ThreadPoolExecutor(8) as clients:
        rig.add([(T0, "a")])
        rig.ask("top", k=9)
        with rig.replica.compute_lock:  # as an agent holds it
            waiting = [clients.submit(rig.ask, "top", k=k) for k in (1, 1, 1, 1, 1, 1, 2, 3)]
            wait_until(lambda: rig.metric("cache_misses_total", kind="answer") == 9)
            refused = rig.reply("top", k=4)
            assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
            assert rig.ask("top", k=9)["hit"]
        assert [each.result()["total"] for each in waiting] == [1] * 8
        assert rig.ask("top", k=4)["total"] == 1


def test_a_query_that_takes_too_long_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(time_slices, "LONGEST_QUERY_S", -1)
    with Rig(tmp_path) as rig:
        assert "ask again" in rig.reply("top").body["error"]


def test_answers_are_never_stale_while_late_events_race_with_queries(tmp_path, monkeypatch):
    monkeypatch.setattr(time_slices, "_SLICE_S", 0)  # the follower gets in at every step of a query
    with Rig(tmp_path) as rig, ThreadPoolExecutor(3) as clients:
        rig.add([(T0 + n * MINUTE, n % 7) for n in range(6 * 60)])
        asker, done, served = Queries(rig.replica), threading.Event(), [len(rig.events)]

        def keep_asking(k):
            query, asked = Query(Top(k), (range(T0 // MINUTE, (T0 + DAY) // MINUTE),), (b"",)), 0
            while not done.wait(0.001):
                at_least, asked = served[-1], asked + 1
                assert asker.ask(rig.replica.status_of("top"), query).result.result().totals[0] >= at_least
            return asked

        askers = [clients.submit(keep_asking, k) for k in (1, 1, 10)]
        try:
            for n in range(100):
                rig.add([(T0 + n % 6 * HOUR, "late")])
                served.append(len(rig.events))
        finally:
            done.set()
        assert all(each.result() for each in askers)
        assert_true_to(rig.ask("top", T0, T0 + DAY), rig.exact(T0, T0 + DAY))
