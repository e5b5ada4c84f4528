import json
from urllib.parse import quote

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agents.serve.rig import DAY, HOUR, MINUTE, OPENAPI, T0, Rig
from tests.support.oracle import identity
from topstream.agents.wire.snapshots import Snapshot
from topstream.app.http import api
from topstream.app.http.parameters import interpretations, time_ms
from topstream.sketches.items.codec import decode
from topstream.sketches.windows import MAX_TIME_MS, MIN_TIME_MS, iso_time

HOSTILE = ["<script>", "a\nb", '"', "\x1b[2J", "\\udca0", "", " a+b&c=%41 ", "é"]
ITEMS = [200, "200", None, "null", True, "true", ["de", 1], 1.5, 2**70, "404", "1.0", '"quoted"', "{}", *HOSTILE]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), {"group_by": ["status", "country"]}) as rig:
        rig.now_ms = T0 + HOUR + 30_000
        rig.add([(T0, item, weight, (200, "de")) for weight, item in enumerate(ITEMS, 1)])
        rig.add([(T0, "a", 100, ("200", "de")), (T0, "a", 1000, ("404", None)), (T0 + 5 * MINUTE, "b", 1, (200, "fr"))])
        yield rig


def test_rankings_tell_their_shape_watermark_and_history(rig):
    (ranking,) = rig.ask("rankings")["rankings"]
    assert ranking == {
        "name": "top",
        "source": "requests",
        "group_by": ["status", "country"],
        "k": 10,
        "capacity": 1000,
        "window": {"size_ms": MINUTE, "step_ms": MINUTE, "pane_ms": MINUTE, "timezone": None},
        "history_ms": 7 * DAY,
        "start": "2023-11-15T00:00:00Z",
        "end": "2023-11-15T00:06:00Z",
        "watermark": "2023-11-15T00:05:00Z",
        "as_of": "2023-11-15T01:00:30Z",
    }


def test_top_is_a_snapshot_and_hostile_text_stays_text(rig):
    snapshot = msgspec.convert(rig.ask("top", T0, T0 + 1, {"status": 200, "country": "de"}, k=100), Snapshot)
    assert (snapshot.group, snapshot.status) == ({"status": 200, "country": "de"}, "closed")
    assert [identity(entry.item) for entry in snapshot.items] == [identity(item) for item in reversed(ITEMS)]


@pytest.mark.parametrize(
    ("start", "end", "minutes"),
    [
        (None, None, (5, 6)),
        ("now-1h", None, (0, 61)),
        ("now-1h", "now-30m", (0, 31)),
        (None, T0 + 2 * MINUTE, (1, 2)),
        (T0 + 1, T0 + MINUTE + 1, (0, 2)),
        ("2023-11-15", "2023-11-15T01:02+01:00", (0, 2)),
        ("2023-11-15 00:01:00", "2023-11-15T01:02:00 01:00", (1, 2)),
        (T0 + 1, T0 + 1, (0, 0)),
        ("now+1h", None, (120, 120)),
    ],
)
def test_a_range_is_widened_to_whole_panes(rig, start, end, minutes):
    answer = rig.ask("top", start, end)
    edges_ms = [T0 + minute * MINUTE for minute in minutes]
    assert [answer["start"], answer["end"]] == list(map(iso_time, edges_ms))
    assert answer["total"] == sum(event.weight for event in rig.events if event.time_ms in range(*edges_ms))


@pytest.mark.parametrize("end", [T0 - DAY, T0 - HOUR])
def test_an_empty_range_has_no_items(rig, end):
    top, movers, groups = (rig.ask(endpoint, T0 - DAY, end) for endpoint in ("top", "movers", "groups"))
    assert top["items"] == movers["rising"] == movers["falling"] == groups["groups"] == []
    assert rig.ask("item", T0 - DAY, end, item="a")["upper"] == top["total"] == top["unlisted_max"] == 0


def test_every_item_is_reached_by_its_json(rig):
    for weight, item in enumerate(ITEMS, 1):
        answer = rig.ask("item", T0, T0 + HOUR, item=json.dumps(item), steps=2)
        assert (identity(answer["item"]), answer["lower"], answer["upper"]) == (identity(item), weight, weight)


@pytest.mark.parametrize("item", ["404", "1.0", '"quoted"', "{}", *HOSTILE])
def test_text_is_reached_as_typed_where_no_other_value_is_spelled_so(rig, item):
    answer = rig.ask("item", T0, T0 + HOUR, item=item, steps=1)
    assert (answer["item"], answer["lower"]) == (item, ITEMS.index(item) + 1)


def test_evicted_text_that_looks_like_a_number_is_no_silent_zero(tmp_path):
    with Rig(tmp_path, {"k": 2, "capacity": 2}) as rig:
        rig.add([(T0, "a", 50), (T0, "b", 40), (T0, "404", 30)])
        assert [rig.ask("item", item=404)[bound] for bound in ("lower", "upper")] == [0, 30]


@pytest.mark.parametrize(
    ("typed", "meant", "total"),
    [(('"200"', "de"), ("200", "de"), 100), (("200", '"fr"'), (200, "fr"), 1), (("404", "null"), ("404", None), 1000)],
)
def test_group_values_keep_their_type(rig, typed, meant, total):
    group = dict(zip(["status", "country"], typed, strict=True))
    for endpoint, more in ("top", {}), ("movers", {}), ("item", {"item": "a"}):
        answer = rig.ask(endpoint, T0, T0 + HOUR, group, **more)
        assert (tuple(answer["group"].values()), answer["total"]) == (meant, total)


def test_groups_are_listed_by_weight(rig):
    answer = rig.ask("groups", T0, T0 + HOUR, k=1)
    assert [(each["group"], each["count"]) for each in answer["groups"]] == [({"status": "404", "country": None}, 1000)]
    assert answer["unlisted_max"] == sum(range(len(ITEMS) + 1))


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("top/top?k=0", 400, "k should be a whole number from 1 to 10000"),
        ("top/top?k=10001", 400, "from 1 to 10000"),
        ("top/top?k=" + "9" * 5000, 400, "from 1 to 10000"),
        ("top/top?k=1&k=2", 400, "k is given more than once"),
        ("top/top?form=now", 400, "did you mean from?"),
        ("top/top?group=de", 400, "'group' is not a parameter"),
        ("top/top?group.contry=de", 400, "did you mean group.country?"),
        ("top/top?group.country=de", 400, "group.status must be given too"),
        ("top/top?group.$overflow=false", 400, "can only be true"),
        ("top/top?from=yesterday", 400, "from should be a time such as"),
        ("top/top?from=now-1y", 400, "from should be a duration with a unit"),
        ("top/top?from=1700006400", 400, "epoch seconds"),
        ("top/top?to=1700006400000000", 400, "to should lie in the years"),
        ("top/top?from=now&to=now-1s", 400, "from is later than to"),
        ("top/top?from=1000-01-01", 400, "at most 73000 days"),
        ("top/item", 400, "item is required"),
        ("top/item?item=a&steps=1001", 400, "steps should be a whole number from 1 to 1000"),
        ("top/movers?baseline=90s", 400, "whole panes of 60000ms"),
        ("top/movers?baseline=0", 400, "one or more"),
        ("top/movers?baseline=soon", 400, "baseline should be a duration"),
        ("top/groups?group.status=1", 400, "is not a parameter"),
        ("tops/top", 404, "no ranking 'tops'; did you mean top?"),
        ("top/bottom", 404, "no such path"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_told_its_cause(rig, path, status, cause):
    reply = rig.request(f"/api/v1/rankings/{path}")
    assert reply.status == status
    assert cause in reply.body["error"]


def test_only_get_is_taken(rig):
    assert rig.request("/api/v1/rankings", method="POST").status == 405


ODD_VALUES = st.text() | st.from_regex(r"-?[0-9]{1,16}|now[-+ ][0-9]{1,6}[smdw]|[0-9]{4}-0[0-9]-[0-3]1", fullmatch=True)


@given(
    st.sampled_from(["top", "item", "movers", "groups"]),
    st.dictionaries(st.sampled_from(["from", "to", "baseline", "item", "k"]), ODD_VALUES | st.binary(), max_size=2),
)
def test_no_parameter_makes_the_worker_fail(rig, endpoint, parameters):
    query = "&".join(f"{name}={quote(value)}" for name, value in parameters.items())
    assert rig.request(f"/api/v1/rankings/top/{endpoint}?{query}").status in (200, 400)


@given(st.integers(MIN_TIME_MS, MAX_TIME_MS))
def test_a_printed_time_reads_back(moment_ms):
    assert time_ms(iso_time(moment_ms), 0, "Asia/Tokyo") == moment_ms


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=4), st.text())
def test_interpretations_are_the_json_value_first_and_the_text_last(item, text):
    assert identity(decode(interpretations(json.dumps(item))[0])) == identity(item)
    assert decode(interpretations(text)[-1]) == text


def test_deep_nesting_is_text():
    assert [len(interpretations("[" * depth + "]" * depth)) for depth in (17, 18, 4000)] == [2, 1, 1]


def test_the_default_range_has_begun_and_is_a_whole_hopping_window(tmp_path):
    with Rig(tmp_path, {"window": {"size": "5m", "step": "1m"}}) as rig:
        rig.now_ms = T0 + 10 * MINUTE
        assert (rig.ask("top")["total"], rig.ask("rankings")["rankings"][0]["start"]) == (0, None)
        rig.add([(T0 + n * MINUTE, "a") for n in [*range(8), 11]])
        answer = rig.ask("top")
        assert (answer["start"], answer["end"], answer["total"]) == ("2023-11-15T00:03:00Z", "2023-11-15T00:08:00Z", 5)
        rig.now_ms += MINUTE
        rig.serve()
        assert rig.ask("top")["end"] == "2023-11-15T00:12:00Z"


def test_a_date_is_in_the_time_zone_of_its_ranking(tmp_path):
    with Rig(tmp_path, {"window": {"size": "1d", "timezone": "Europe/Berlin"}}) as rig:
        answer = rig.ask("movers", "2024-03-31", "2024-04-01", baseline="1w")
        assert (answer["start"], answer["end"]) == ("2024-03-30T23:00:00Z", "2024-03-31T22:00:00Z")
        assert answer["baseline"]["start"] == "2024-03-23T23:00:00Z"


def test_one_window_over_all_time_has_no_range(tmp_path):
    with Rig(tmp_path, {"window": "all"}) as rig:
        rig.add([(T0, "a"), (T0 + DAY, "a")])
        top, item = rig.ask("top"), rig.ask("item", item="a")
        assert (top["start"], top["status"], top["total"], item["lower"], item["steps"]) == (None, "open", 2, 2, [])
        assert rig.ask("rankings")["rankings"][0]["window"] is None
        assert [rig.reply(*ask).status for ask in [("top", T0), ("movers",), ("groups",)]] == [400] * 3


def test_a_range_that_touches_unread_events_is_incomplete(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add([(T0 + HOUR, "a")])
        assert not rig.ask("top", T0 + HOUR, T0 + DAY)["incomplete"]
        rig.report(skipped_through_ms=T0 + 2 * HOUR)
        assert rig.ask("top", T0 + HOUR, T0 + DAY)["incomplete"]
        movers = rig.ask("movers", T0 + 3 * HOUR, T0 + 6 * HOUR)
        assert (movers["incomplete"], movers["baseline"]["incomplete"]) == (False, True)


def test_time_before_the_first_event_is_unknown_and_no_mover_is_certain_against_it(tmp_path):
    def movers(minute):
        answer = rig.ask("movers", T0 + minute * MINUTE, T0 + (minute + 1) * MINUTE)
        return answer["baseline"]["incomplete"], {each["item"]: each["certain"] for each in answer["rising"]}

    with Rig(tmp_path) as rig:
        assert rig.ask("top")["incomplete"]
        rig.add([(T0 + second * 1000, "steady") for second in range(30, 181)])
        rig.add([(T0 + 2 * MINUTE, "flood", 20), (T0 - DAY, "stray")])
        for endpoint, parameters in ("top", {}), ("item", {"item": "steady"}):
            marks = [rig.ask(endpoint, start_ms, T0 + HOUR, **parameters)["incomplete"] for start_ms in (T0 - 1, T0)]
            assert marks == [True, False]
        assert not rig.ask("top", T0 - DAY, T0 - DAY + MINUTE)["incomplete"]
        assert [movers(minute) for minute in (0, 1, 2)] == [
            (True, {"steady": False}),
            (True, {"steady": False}),
            (False, {"flood": True}),
        ]


def test_a_fall_is_certain_only_once_its_range_has_been_read_to_the_end(tmp_path):
    with Rig(tmp_path) as rig:
        rig.add([(T0, "a", 100), (T0 + MINUTE, "a", 1)])
        assert not rig.ask("movers", T0 + MINUTE, T0 + 2 * MINUTE)["falling"][0]["certain"]
        rig.add([(T0 + 2 * MINUTE, "b")])
        assert rig.ask("movers", T0 + MINUTE, T0 + 2 * MINUTE)["falling"][0]["certain"]


def test_the_description_is_served_and_names_the_parameters_that_are_taken(rig):
    assert rig.request("/api/v1/openapi.json").body == OPENAPI
    for endpoint, (_, names) in api._ENDPOINTS.items():
        described = OPENAPI["paths"][f"/api/v1/rankings/{{ranking}}/{endpoint}"]["get"]["parameters"]
        assert {each["$ref"].rpartition("/")[2] for each in described} == {"ranking", *names}
