"""Exact counts, and what must be true of a sketch or a snapshot beside them."""

import json
from collections import Counter

import pytest


def identity(item):
    """A dictionary key that keeps 1, "1" and true apart, as items are."""
    if isinstance(item, list | tuple):
        return tuple(map(identity, item))
    return json.dumps(item) + "!" if isinstance(item, bool) else item


def assert_true_to(snapshot, exact, capacity=None):
    """`snapshot` is decoded JSON; `exact` maps each item (a tuple for a list) to its true count."""
    truth = Counter({identity(item): count for item, count in exact.items()})
    total = sum(truth.values())
    slack = 0 if all(float(count).is_integer() for count in truth.values()) else 1e-9 * total
    assert snapshot["total"] == pytest.approx(total, abs=slack, rel=0)
    entries = snapshot["items"]
    listed = {identity(entry["item"]) for entry in entries}
    assert len(listed) == len(entries)
    assert listed <= truth.keys()
    most_unlisted = max((count for item, count in truth.items() if item not in listed), default=0)
    assert most_unlisted <= snapshot["unlisted_max"] + slack
    for entry in entries:
        count = truth[identity(entry["item"])]
        assert entry["lower"] - slack <= count <= entry["count"] + slack, entry
        assert entry["lower"] == pytest.approx(entry["count"] - entry["error"], abs=slack, rel=0)
        assert entry["guaranteed"] == (entry["lower"] >= snapshot["unlisted_max"])
        if capacity:
            assert entry["error"] <= (2 * total / capacity + slack if len(truth) > capacity else 0)
    order = [(entry["lower"], entry["count"]) for entry in entries]
    assert slack or order == sorted(order, reverse=True)
