"""The demo on a laptop that goes to sleep."""

import json
import signal
import subprocess
import time
import urllib.request
from contextlib import suppress

from tests.support.brokers import free_port, wait_until
from tests.support.workers import TOPSTREAM, now_ms


def test_the_demo_goes_on_after_a_suspension_that_outlasts_its_group_sessions():
    address = f"127.0.0.1:{free_port()}"

    def counts_events_since(time_ms):
        assert demo.poll() is None, demo.stderr.read()
        url = f"http://{address}/api/v1/rankings/top-clients/top?from={time_ms}&to={time_ms + 600_000}"
        with suppress(OSError), urllib.request.urlopen(url, timeout=5) as reply:
            return json.load(reply)["total"]

    command = [TOPSTREAM, "demo", "--listen", address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as demo:
        try:
            started_ms = now_ms()
            wait_until(lambda: counts_events_since(started_ms), 180)
            demo.send_signal(signal.SIGSTOP)
            time.sleep(22)
            demo.send_signal(signal.SIGCONT)
            woken_ms = now_ms()
            wait_until(lambda: counts_events_since(woken_ms), 90)
        finally:
            demo.kill()
