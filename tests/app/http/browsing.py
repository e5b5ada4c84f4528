"""Headless Chromium, for the tests of the page."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


@contextmanager
def chromium(path):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@contextmanager
def tab(browser):
    """Fails if a script threw, a dialog opened, or the Content-Security-Policy had to step in."""
    faults = []
    with browser.new_context(locale="en-US", timezone_id="Asia/Kolkata", reduced_motion="reduce") as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        yield page
    assert not faults


def row(page, item, table="items"):
    """By the item as it is shown."""
    rows = page.locator(f"#{table} tr")
    expect(rows.first).to_be_visible()
    return rows.nth(rows.locator(".item").all_text_contents().index(item))
