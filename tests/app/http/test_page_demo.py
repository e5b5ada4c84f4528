"""The demo, as a newcomer sees it in a browser."""

import re
import socket
import subprocess

from playwright.sync_api import expect

from tests.app.http.browsing import chromium, tab
from tests.support.brokers import free_port, wait_until
from tests.support.workers import TOPSTREAM


def test_the_flood_is_the_first_mover_and_the_page_says_when_the_demo_has_gone(program):
    path, port = program("chromium"), free_port()
    metrics_url = f"http://127.0.0.1:{port}/metrics"

    def listens():
        assert demo.poll() is None
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([TOPSTREAM, "demo", "--listen", f"127.0.0.1:{port}"], stdout=subprocess.DEVNULL) as demo:
        try:
            wait_until(listens, 180)
            with chromium(path) as browser, tab(browser) as page:
                page.goto(f"http://127.0.0.1:{port}/")
                page.get_by_role("link", name="Movers").click()
                first = page.locator("#rising tr").first
                expect(first).to_contain_text(re.compile(r"203\.0\.113\.\d+.*✓ certain", re.DOTALL), timeout=120_000)
                wait_until(lambda: 'alerts_firing{ranking="top-clients"} 1' in page.request.get(metrics_url).text(), 90)
                demo.terminate()
                expect(page.get_by_role("status")).to_have_text("No connection")
        finally:
            demo.kill()
