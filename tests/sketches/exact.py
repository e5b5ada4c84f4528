from collections import Counter

from tests.support.oracle import identity
from topstream.sketches import TopK


def sketch_of(items, weights=None, capacity=1000):
    sketch = TopK(capacity)
    sketch.update(items, weights)
    return sketch


def count(items, weights=None):
    exact = Counter()
    for item, weight in zip(items, [1] * len(items) if weights is None else weights, strict=True):
        exact[identity(item)] += weight
    return exact


def assert_promises(sketch, exact, capacity=None, k=10):
    """The three promises, for every item whether listed or not, and what `guaranteed` claims."""
    capacity, total = capacity or sketch.capacity, sum(exact.values())
    slack = 0 if all(float(weight).is_integer() for weight in exact.values()) else 1e-9 * total
    most_error = 2 * total / capacity if len(exact) > capacity else 0
    for item, truth in [*exact.items(), ("never seen", 0)]:
        lower, upper = sketch.bounds(item)
        assert lower - slack <= truth <= upper + slack, item
        assert upper - lower <= most_error + slack, item
    entries = sketch.top(k)
    listed = {identity(entry.item) for entry in entries}
    assert len(entries) >= min(k, capacity, len(exact))
    most_unlisted = max((truth for item, truth in exact.items() if item not in listed), default=0)
    for entry in entries:
        assert (entry.lower, entry.count) == sketch.bounds(entry.item)
        assert not entry.guaranteed or exact[identity(entry.item)] + slack >= most_unlisted
    assert abs(sketch.total - total) <= slack
    order = [(entry.lower, entry.count) for entry in entries]
    assert slack or order == sorted(order, reverse=True)
