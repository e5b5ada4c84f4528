from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.sketches.exact import assert_promises
from topstream.agents.count import partials
from topstream.agents.extract.rows import Rows
from topstream.agents.wire.definition import define
from topstream.config.loading import parse_job
from topstream.sketches import TopK
from topstream.sketches.items.codec import compose, decode, encode


def builder_of(**settings):
    ranking = parse_job({"time": "ts"}, {"item": "item", "window": "1m"} | settings)[1]
    return partials.PartialBuilder(define("top", ranking, None), partitions=3)


@pytest.mark.parametrize("groups_by_block", [[2] * 12, [2, 2, 2, 300, 300, 2, 2, 2], [300] * 3])
def test_rows_that_are_sketched_as_they_come_all_count(monkeypatch, groups_by_block):
    monkeypatch.setattr(partials, "_FIRST_TRY_BYTES", 10_000)
    builder, dice = builder_of(group_by="group", weight="weight", capacity=10), np.random.default_rng(1)
    exact, events = defaultdict(Counter), Counter()
    for block, distinct in enumerate(groups_by_block):
        items, groups, weights = (dice.zipf(1.3, 900) % limit for limit in (200, distinct, 5))
        times_ms = block * 20_000 + dice.integers(20_000, size=900)
        builder.add(Rows(encode(items.tolist()), weights * 1.0, compose([encode(groups.tolist())]), times_ms))
        for item, group, weight, time_ms in np.column_stack([items, groups, weights, times_ms]).tolist():
            exact[time_ms // 60_000, group][item] += weight
            events[time_ms // 60_000, group] += 1

    for _, each in builder.drain(now_ms=0):
        for pane, group, count, sketch in zip(each.panes, each.groups, each.events, each.sketches, strict=True):
            place = (pane, decode(group)[0])
            assert count == events.pop(place)
            assert_promises(TopK.from_bytes(sketch), exact[place])
    assert not events
    assert not list(builder.drain(now_ms=0))


@pytest.mark.parametrize(("pane_ms", "fills"), [(0, False), (60_000, True)])
def test_only_rows_that_share_few_sketches_never_fill_it(pane_ms, fills):
    builder, items = builder_of(), encode(list(range(50_000)))
    for block in range(20):
        builder.add(Rows(items, None, None, (np.arange(50_000) + block * 50_000) * pane_ms))
        if builder.full:
            break
    assert builder.full == fills
