import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.config.minimal import problems_with, settings_with
from topstream.config.loading import SettingsError, parse_job
from topstream.config.values import duration_ms, size_bytes
from topstream.sketches.windows import Windows

KAFKA = {"bootstrap.servers": "localhost:9092"}


def test_defaults():
    found = settings_with()
    source, ranking = found.sources["requests"], found.rankings["top"]
    assert (found.flush_ms, found.reader, found.topics.partitions, found.registry) == (500, "blocks", 8, None)
    assert (found.http.host, found.http.port, found.http.token) == ("127.0.0.1", 6066, None)
    assert (found.cache.policy, found.cache.max_bytes, found.cache.max_entries) == ("slru", 2**27, 100_000)
    assert (source.format, source.time, source.start, source.idle_ms) == ("json", None, "earliest", 5_000)
    assert (ranking.k, ranking.capacity, ranking.window) == (10, 1_000, Windows(60_000, 60_000))
    assert (ranking.grace_ms, ranking.history_ms, ranking.max_item_bytes) == (5_000, 604_800_000, 8_192)
    assert found.rankings_of("requests") == {"top": ranking}
    assert found.rankings_of("other") == {}


@pytest.mark.parametrize(("k", "capacity"), [(1, 1_000), (100, 2_000), (16_777_215, 16_777_215)])
def test_capacity_follows_k(k, capacity):
    assert settings_with(ranking={"k": k}).rankings["top"].capacity == capacity


def test_all_problems_come_at_once():
    problems = problems_with(
        {"formt": "json", "time": {"field": "ts", "timezone": "Europe/Berln"}},
        {"source": "request", "item": ["a", {"field": "b", "lowr": True}], "k": 5, "capacity": 4, "nulls": "skp"}
        | {"where": {"status": {"not": {"eqq": 1}}}, "window": {"size": "5m", "stp": "1m"}},
        htp={},
        kafka={},
    )
    assert sorted(problems) == [
        "htp: unknown setting; did you mean http?",
        "kafka.bootstrap.servers: is required",
        "rankings.top.capacity: should be at least k",
        "rankings.top.item[1].lowr: unknown setting; did you mean lower?",
        "rankings.top.nulls: not a valid choice; did you mean skip?",
        "rankings.top.source: no such source; did you mean requests?",
        "rankings.top.where.status.not.eqq: unknown setting; did you mean eq?",
        "rankings.top.window.stp: unknown setting; did you mean step?",
        "sources.requests.formt: unknown setting; did you mean format?",
        "sources.requests.time.timezone: not a time zone such as Europe/Berlin; did you mean Europe/Berlin?",
    ]


@pytest.mark.parametrize(
    ("ranking", "problem"),
    [
        ({"item": []}, "item: should not be empty"),
        ({"item": "a[]", "weight": "b[].price"}, "weight: the [] paths"),
        ({"item": "a[].b[]", "group_by": "a[].c"}, "group_by: the [] paths"),
        ({"item": {"field": "ip", "ip_prefix": 48}}, "item.ip_prefix: should be a length"),
        ({"item": {"field": "url", "extract": "(?=a)"}}, "item.extract: not a regular expression"),
        ({"item": {"field": "url", "extract": r"\C"}}, "item.extract: \\C could"),
        ({"weight": 1}, "weight: should be the name of a field"),
        ({"group_by": ["a", {"field": "a", "lower": True}]}, "group_by: each field needs a name"),
        ({"k": True}, "k: should be a number"),
        ({"k": 2**24}, "k: should be less than or equal to 16777215"),
        ({"window": 60}, "window: should be a duration"),
        ({"window": "0s"}, "window: should be more than 0"),
        ({"window": {"size": "1m", "step": "2m"}}, "window: a window needs"),
        ({"window": {"size": "1d", "timezone": "../x"}}, "window.timezone: not a time zone"),
        ({"where": {"a": {}}}, "where.a: needs a value or an operator"),
        ({"where": {"a": {"lt": None}}}, "where.a: lt needs a value"),
        ({"where": {"a": {"lt": "5OO"}}}, "where.a.lt: should be a number"),
        ({"where": {"a": {"eq": 1, "in": [2]}}}, "where.a: takes eq or in"),
        ({"where": {"a": {"cidr": "10.0.0/8"}}}, "where.a.cidr: should be a network"),
        ({"alert": {}}, "alert: needs share, at_least or both"),
        ({"alert": {"share": 0.002}}, "alert: to be sure to see this share, capacity must be at least 1,001"),
        ({"alert": {"at_least": 5}, "window": "all"}, "alert: needs windows that close"),
    ],
)
def test_a_wrong_ranking(ranking, problem):
    [found] = problems_with(ranking=ranking)
    assert found.startswith("rankings.top." + problem)


@given(st.floats(1e-5, 0.002))
def test_the_capacity_that_an_alert_asks_for_is_enough(share):
    [problem] = problems_with(ranking={"alert": {"share": share}})
    capacity = int(problem.rpartition(" ")[2].replace(",", ""))
    assert settings_with(ranking={"alert": {"share": share}, "capacity": capacity}).rankings["top"].alert
    assert capacity <= 2 / share + 1.01


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"source": {"topics": ["shop.snapshots"]}}, "sources.requests.topics: topics that start with the id"),
        ({"source": {"topics": ["logs-*"]}}, "sources.requests.topics[0]: a topic's name"),
        ({"source": {"format": "text"}}, "sources.requests: text needs a pattern"),
        ({"source": {"format": "json", "pattern": "combined"}}, "sources.requests.pattern: is only for"),
        ({"source": {"pattern": "(a)"}}, "sources.requests.pattern: should be combined, or"),
        ({"source": {"pattern": "(?P<uri>.*)"}}, "rankings.top.item: url is not among the groups of the pattern; did"),
        ({"source": {"format": "avro"}}, "sources.requests.format: needs registry.url"),
        ({"source": {"time": "ts[]"}}, "sources.requests.time: an event has one time"),
        ({"source": {"time": {"field": "t", "format": "%d/%m"}}}, "sources.requests.time.format: needs a year"),
        ({"source": {"time": {"field": "t", "format": "%Y %U"}}}, "sources.requests.time.format: has a directive"),
        ({"source": {"time": {"field": "t", "format": "yyyy"}}}, "sources.requests.time.format: should be a strptime"),
        ({"id": "../up"}, "id: a name has"),
        ({"rankings": {"a/b\x1b": {"source": "requests", "item": "x"}}}, "rankings.a/b\\x1b: a name has"),
        ({"cache": {"protected_ratio": 1}}, "cache.protected_ratio: should be less than 1"),
        ({"http": {"listen": 6066}}, "http.listen: should be HOST:PORT"),
        ({"http": {"listen": "0.0.0.0:1"}}, "http: listening beyond loopback"),
        ({"http": {"listen": "[::]:1"}}, "http: listening beyond loopback"),
        ({"http": {"listen": "127.0.0.1.example:1"}}, "http: listening beyond loopback"),
        ({"http": {"listen": "0.0.0.0:1", "token": ""}}, "http.token: should be printable"),
        ({"kafka": KAFKA | {"group.id": "x"}}, "kafka.group.id: topstream sets this itself"),
        ({"kafka": KAFKA | {"topic.request.required.acks": 0}}, "kafka.topic.request.required.acks: topstream sets"),
        ({"kafka": KAFKA | {"sasl.jaas.config": "x"}}, "kafka.sasl.jaas.config: is for Java clients; use sasl.user"),
        ({"kafka": KAFKA | {"ssl.truststore.location": "x"}}, "kafka.ssl.truststore.location: is for Java"),
        ({"kafka": KAFKA | {"security.protocol": "SASL_SSL"}}, "kafka.sasl.mechanism: should be one of PLAIN"),
        ({"kafka": KAFKA | {"sasl.mechanisms": "GSSAPI"}}, "kafka.sasl.mechanisms: should be one of PLAIN"),
        ({"kafka": KAFKA | {"sasl.mechanism": "PLAIN"}}, "kafka.security.protocol: should be SASL_SSL"),
    ],
)
def test_other_wrong_settings(settings, problem):
    [found] = problems_with(**settings)
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("http", "host", "port"),
    [
        ({"listen": "[::1]:0"}, "::1", 0),
        ({"listen": "localhost:80"}, "localhost", 80),
        ({"listen": "0.0.0.0:80", "token": "t"}, "0.0.0.0", 80),
        ({"listen": "[::]:80", "allow_no_token": True}, "::", 80),
    ],
)
def test_listen(http, host, port):
    found = settings_with(http=http).http
    assert (found.host, found.port) == (host, port)


def test_variables_are_read_once_and_as_text(monkeypatch):
    monkeypatch.setenv("PASSWORD", "a: ${K} #")
    monkeypatch.setenv("K", "7")
    found = settings_with(
        ranking={"k": "${K}"},
        kafka=KAFKA
        | {"sasl.password": "${PASSWORD}", "client.id": "$${K}$K", "socket.keepalive.enable": True, "linger.ms": 5},
    )
    assert found.kafka == KAFKA | {
        "sasl.password": "a: ${K} #",
        "client.id": "${K}$K",
        "socket.keepalive.enable": "true",
        "linger.ms": "5",
    }
    assert found.rankings["top"].k == 7


def test_a_missing_variable_is_one_problem(monkeypatch):
    monkeypatch.delenv("ABSENT", raising=False)
    assert problems_with(ranking={"k": "${ABSENT}"}) == ["rankings.top.k: the environment variable ABSENT is not set"]
    assert "is written ${NAME}" in problems_with(id="${ABSENT:-x}")[0]


def test_secrets_show_in_no_message_and_no_repr(monkeypatch):
    monkeypatch.setenv("S", "(hunter2 ")
    everywhere = dict.fromkeys(["source", "k", "window", "nulls", "max_item_size", "alert"], "${S}")
    problems = problems_with(
        {"pattern": "${S}", "topics": "${S}", "time": {"field": "t", "format": "${S}", "timezone": "${S}"}},
        everywhere | {"where": {"a": {"lt": "${S}", "cidr": "${S}"}}},
        http={"listen": "${S}", "token": "${S}", "token:hunter2": None},
        kafka=KAFKA | {"sasl.password=hunter2": "", "sasl.mechanism": "${S}"},
    )
    assert len(problems) == 17
    assert "hunter2" not in str(problems)
    valid = settings_with(
        kafka=KAFKA | {"sasl.password": "hunter2"}, http={"token": "hunter2"}, registry={"url": "hunter2"}
    )
    assert "hunter2" not in repr(valid) + str(valid)


def test_a_job_needs_no_topics_and_has_no_window():
    source, ranking = parse_job({"time": None}, {"item": ["Cost Total $"], "k": None, "group_by": ["a", "$key"]})
    assert (source.time, ranking.window, ranking.k, ranking.group_names) == (None, Windows(), 10, ("a", "$key"))
    with pytest.raises(SettingsError, match=r"^window: needs a time field"):
        parse_job({}, {"item": "a", "window": "1h"})


@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 999))
def test_durations_and_sizes(hours, seconds, thousandths):
    assert duration_ms(f"{hours}h{seconds}.{thousandths:03}s") == (hours * 3_600 + seconds) * 1_000 + thousandths
    assert size_bytes(f"{hours} MiB") == hours << 20
    assert size_bytes(f"{seconds}.{thousandths:03}kB") == seconds * 1_000 + thousandths


NAMES = st.sampled_from(
    "topics format pattern time field timezone item weight group_by where k capacity window size step alert share "  # noqa: SIM905
    "in eq not lt cidr prefix exists ip_prefix extract name listen token url source kafka http cache registry "
    "sources rankings data_dir id all 1m a[] combined ~nobody-here/x ² %".split()
)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=5,
)


@settings(max_examples=300)
@given(*[st.dictionaries(NAMES.filter(lambda name: name != "source"), ANYTHING, max_size=3)] * 3)
def test_anything_gives_settings_or_problems(source, ranking, top_level):
    try:
        found = settings_with(source, ranking, **top_level)
    except SettingsError as error:
        assert error.problems
        assert all(": " in problem and "\n" not in problem for problem in error.problems)
    else:
        assert all(found.meaning(name)["item"] for name in found.rankings)
