import msgspec
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from topstream.agents.wire.entry_lists import entry_lists
from topstream.sketches.items.codec import encode
from topstream.sketches.space_saving.bulk import sketch_runs, top_runs

PLAIN = st.text("ab/é\x7f\u2028😀", max_size=40)
ANY = st.text(max_size=3) | st.sampled_from(['"', "\\", "\n", "\0", None, True, -1, 0.5, 2**70, ["a"]])
WHOLE = st.integers(0, 12) | st.sampled_from([99, 100, 10**15, 2**53 - 1, 2**53])


def runs_of(items, weights):
    return st.lists(st.lists(st.tuples(items, weights), max_size=90), max_size=4)


@given(runs_of(PLAIN, st.integers(0, 999)) | runs_of(PLAIN, WHOLE) | runs_of(ANY, WHOLE | st.just(0.25)))
@example([[("", 2**53)], [], [(str(number), 10**13 + number) for number in range(80)]])
def test_entries_are_written_as_msgspec_would(runs):
    rows = [row for run in runs for row in run]
    items, weights = encode([item for item, _ in rows]), np.array([weight for _, weight in rows], float)
    sketches = sketch_runs(items, weights, np.cumsum([0, *map(len, runs)]), capacity=8).to_list()
    tops = top_runs([[sketch] for sketch in sketches], capacity=8, k=6)
    assert list(map(bytes, entry_lists(tops))) == [msgspec.json.encode(top.entries) for top in tops.each()]
