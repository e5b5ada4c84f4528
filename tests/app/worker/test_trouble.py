"""An agent that can't read, or is behind, shows it in the log, the metrics and the probes."""

from tests.simulation.test_time import flow, started
from topstream.app.health import Health


class Watched:
    """What a worker's watch does, every two seconds."""

    def __init__(self):
        self.world = world = started()
        self.health = Health(lambda: world.now_ms, world.metrics, flush_ms=500)
        self.count, self.merge = world.agents
        for name, agent in ("count.events", self.count), ("merge", self.merge):
            self.health.watch_input(name, agent.runner.lag, lambda agent=agent: agent.runner.trouble)

    def flow(self, seconds):
        for _ in range(seconds // 2):
            flow(self.world, 2)
            for lag in self.health.lags:
                lag.note_sample(self.world.kafka.log_ends(lag.partitions), self.world.now_ms)
            self.health.kafka_answered()
            self.health.review_inputs()

    def seconds(self, agent):
        return self.world.metric("topstream_lag_seconds", agent=agent)


def test_merge_that_is_behind_says_by_how_many_seconds(caplog):
    watched = Watched()
    watched.flow(30)
    assert max(watched.seconds("count.events"), watched.seconds("merge")) <= 2
    assert not caplog.text

    watched.world.agents.remove(watched.merge)
    watched.flow(30)
    assert (watched.seconds("merge") in (30, 32), watched.seconds("count.events") <= 2) == (True, True)
    assert watched.world.metric("topstream_lag_records", agent="merge") > 100
    assert "merge is 30 s behind its input" in caplog.text

    watched.world.agents.append(watched.merge)
    watched.flow(4)
    assert watched.seconds("merge") <= 2


def test_merge_is_not_behind_when_count_has_stopped():
    watched = Watched()
    watched.flow(10)
    watched.world.stop(watched.count)
    watched.flow(30)
    assert watched.seconds("merge") <= 2


def test_fetches_that_keep_failing_are_logged_with_their_cause_and_fail_the_probes(caplog):
    watched = Watched()
    watched.flow(10)
    watched.count.session.reader.trouble = "UNKNOWN_SERVER_ERROR"
    watched.flow(6)
    assert (caplog.text, watched.health.reasons_not_ready()) == ("", [])
    watched.flow(6)
    assert "count.events can't read: UNKNOWN_SERVER_ERROR" in caplog.text
    assert (len(watched.health.reasons_not_ready()), watched.health.faults()) == (1, [])
    watched.flow(22)
    assert watched.health.faults() == ["count.events has been unable to read for 32 s"]
    assert watched.world.metric("topstream_read_failure_seconds") == 32

    watched.count.session.reader.trouble = None
    watched.flow(2)
    assert watched.health.reasons_not_ready() == []
