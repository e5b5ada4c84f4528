"""Stored sketches: damage is refused, and whatever loads keeps a sketch's promises."""

import json
import math
from contextlib import suppress

from tests.fuzz.mutation import mutated, noting
from topstream.sketches import DamagedError, TopK
from topstream.sketches.native.checksum import sealed
from topstream.sketches.space_saving.bulk import merge_runs


def sketch_cases(generator):
    items = ["a", "é", "", None, True, 1, -2.5, 2**63, 2**70, ["a", [1, None]], *range(100, 300)]
    seeds = []
    for capacity, count, weight in [(1, 0, 1), (20, 10, 1), (3, 210, 300), (5, 210, 0.1), (12, 10, 2**40)]:
        sketch = TopK(capacity)
        sketch.update(items[:count], [weight * generator.randrange(1, 9) for _ in range(count)])
        seeds.append(sketch.to_bytes())
    bodies = [seed[:-8] for seed in seeds]
    while True:
        resealed = generator.random() < 0.5
        data = sealed(mutated(generator, bodies)) if resealed else mutated(generator, seeds)
        with noting(data):
            _check_sketch(data, resealed or data in seeds, data in seeds)
            _check_end_to_end(seeds[1], data)
        yield 1


def _check_end_to_end(sound, data):
    """Sketches in one string merge as they do apart."""
    try:
        apart = merge_runs([[sound, sound, data]], 8)
    except DamagedError:
        apart = None
    with suppress(DamagedError):
        together = merge_runs([[sound, sound + data]], 8)
        assert apart in (None, together)
        return
    assert apart is None, "sound sketches were refused"


def _check_sketch(data, may_load, must_load):
    try:
        sketch = TopK.from_bytes(data)
    except ValueError:
        assert not must_load, "a sound sketch was refused"
        return
    assert may_load, "damage got past the checksum"
    entries, total = sketch.top(10**6), sketch.total
    assert 0 <= total < math.inf
    assert len({json.dumps(entry.item) for entry in entries}) == len(entries), "an item is listed twice"
    for entry in entries:
        assert 0 <= entry.lower <= entry.count < math.inf and entry.error >= 0
        assert sketch.bounds(entry.item) == (entry.lower, entry.count)
    assert TopK.from_bytes(sketch.to_bytes()).top(10**6) == entries
    other = TopK(4)
    other.update(["new"] * 5)
    other.merge(sketch)
    assert math.isclose(other.total, total + 5) and other.bounds("new")[1] >= 5
