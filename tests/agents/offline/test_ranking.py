import subprocess
import sys

import msgspec
import numpy as np

from topstream.agents.extract.rows import Rows
from topstream.agents.offline.ranking import OfflineRanking
from topstream.config.loading import parse_job
from topstream.sketches.items.codec import compose, encode


def rank(items, groups, **settings):
    ranking = OfflineRanking("top", parse_job({}, {"item": "item", "group_by": "group"} | settings)[1])
    ranking.add(Rows(encode(items), None, compose([encode(groups)]), np.zeros(len(items), np.int64)))
    return [msgspec.json.decode(snapshot.json) for snapshot in ranking.snapshots(now_ms=0)]


def test_null_is_an_item_and_a_group():
    scores = {"math": [None, 80, 95, 80, 70, 92], "physics": [60, None, 99, 99, 85, 100], None: [90]}
    items, groups = zip(*[(score, subject) for subject, each in scores.items() for score in each], strict=True)
    found = {
        each["group"]["group"]: [(e["item"], e["count"]) for e in each["items"]] for each in rank(items, groups, k=5)
    }
    assert found == {
        "math": [(80, 2), (None, 1), (70, 1), (92, 1), (95, 1)],
        "physics": [(99, 2), (None, 1), (60, 1), (85, 1), (100, 1)],
        None: [(90, 1)],
    }


def test_groups_beyond_the_limit_share_one_marked_group():
    snapshots = rank(["a"] * 30, [number % 10 for number in range(30)], max_groups=4)
    assert [(each["group"], each["total"]) for each in snapshots] == [
        *[({"group": number}, 3) for number in range(4)],
        ({"$overflow": True}, 18),
    ]


def test_a_hundred_thousand_groups_of_one_event_cost_what_they_hold():
    """A table of this capacity for each group would take terabytes."""
    script = """
import resource
from tests.agents.offline.test_ranking import rank
rank(["a"], ["b"])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert sum(each["total"] for each in rank(["a"] * 100_000, list(range(100_000)), capacity=1_000_000)) == 100_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    grown_kb = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert grown_kb < 2 * 100_000
