import subprocess
import sys


def test_counting_plain_json_does_not_load_arrow():
    script = """
import sys
import topstream.app.worker
from tests.simulation.test_time import at, started, windows
world = started(source={"time": "ts"})
world.produce({"item": "a", "ts": at(0)}, at(0))
assert windows(world.run(3)) == {0: ("open", 1)}
print("pyarrow" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
