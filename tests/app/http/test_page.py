"""The page in Chromium, on a worker with a token on Apache Kafka. Failures of the worker are played by the browser."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.app.hostile import HOSTILE_ITEMS
from tests.app.http.browsing import chromium, row, tab
from tests.support.brokers import wait_until
from tests.support.workers import Deployment, epoch_ms

TOKEN = "open-sesame"
RANKINGS = {
    "urls": {"item": "url", "group_by": "tenant", "k": 3, "nulls": "skip"},
    "rough": {"item": "url", "k": 4, "capacity": 8, "nulls": "skip"},
    "odd": {"item": "odd", "where": {"is_odd": True}, "window": "all", "k": 50},
    "live": {"item": "live", "window": "all", "k": 3, "nulls": "skip"},
}
BIG_TENANT = 2**63 - 1
MINUTES = {  # by tenant. The browser's time zone has them at 15:30, 15:31 and 15:32.
    "2024-03-01T10:00:00Z": {"de": {f"/once/{number}": 1 for number in range(500)}},
    "2024-03-01T10:01:00Z": {"de": {"/cart": 50, "/home": 30, "/old": 20}},
    "2024-03-01T10:02:00Z": {"de": {"/login": 100, "/cart": 50, "/home": 25, "/a": 15}, BIG_TENANT: {"/b": 10}},
}
SHOWN = [  # HOSTILE_ITEMS, as the page must spell them
    r"\udca0",
    "<script>alert(1)</script>",
    '<img src=x onerror="alert(1)">',
    r'"two\nlines"',
    r'"\"} 1\ntopstream_kafka_up 0"',
    "it's \\",
    r'"\u001b[2J"',
    r'"\u202egpj.exe"',
    r'"zero\u200bwidth"',
    '"trailing "',
    "a&b=c#d+e%",
    "w" * 8000,
    '""',
    "200",
    '"200"',
    "null",
    '"null"',
    "9223372036854775807",
    "9223372036854775806",
]


@pytest.fixture(scope="module")
def deployment(broker, tmp_path_factory):
    options = {"partitions": 1, "topic_config": {"retention.ms": "-1"}, "http": {"token": TOKEN}}
    with Deployment(broker, tmp_path_factory.mktemp("page"), RANKINGS, **options) as deployment:
        for minute, tenants in MINUTES.items():
            for tenant, urls in tenants.items():
                events = [{"url": url, "tenant": tenant} for url, count in urls.items() for _ in range(count)]
                deployment.produce(events, timestamp=epoch_ms(minute))
        odd = [{"odd": item, "is_odd": True} for count, item in enumerate(HOSTILE_ITEMS, 1) for _ in range(count)]
        deployment.produce(odd, timestamp=epoch_ms(minute))
        deployment.produce([{"live": "first"}] * 3 + [{"live": "second"}] * 2, timestamp=epoch_ms(minute))
        deployment.produce([{}], timestamp=epoch_ms("2024-03-01T10:05:00Z"))  # closes the minutes
        worker = deployment.start().wait_until_ready()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        wait_until(lambda: json.loads(worker.get("/api/v1/rankings/urls/top", headers)[1]).get("status") == "closed")
        yield deployment


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program("chromium")) as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        yield page


@pytest.fixture
def visit(page, deployment):
    """With the token, and with a clock that `poll` can put forward."""
    page.add_init_script(f"sessionStorage.setItem('topstream.token', '{TOKEN}')")
    page.clock.install()
    return lambda fragment: page.goto(f"{deployment.workers[0].url}/#{fragment}")


def poll(page):
    page.clock.fast_forward(16_000)


def address(page):
    return dict(parse_qsl(urlsplit(page.url).fragment))


def items(page, table="items"):
    return expect(page.locator(f"#{table} .item"))


def rewrite(page, question, change):
    def answer(route):
        body = route.fetch().json()
        route.fulfill(json=body | change(body))

    page.route(re.compile(rf"/{question}(\?|$)"), answer)


def test_it_asks_for_the_token_and_keeps_it_for_the_tab_alone(page, deployment):
    urls, origin = [], deployment.workers[0].url
    page.on("request", lambda request: urls.append(request.url))
    assert "default-src 'none'" in page.goto(f"{origin}/#ranking=urls").headers["content-security-policy"]
    for token in ("wrong", f"{TOKEN} "):
        expect(page.get_by_label("Token")).to_be_focused()
        expect(page.get_by_text("refused that token")).to_be_visible(visible=token != "wrong")
        page.keyboard.type(f"{token}\n")
    items(page).to_have_text(["/login", "/cart", "/home"])
    page.reload()
    items(page).to_have_text(["/login", "/cart", "/home"])
    assert all(url.startswith(origin) and TOKEN not in url for url in [page.url, *urls])

    other = page.context.new_page()
    other.goto(origin)
    expect(other.get_by_label("Token")).to_be_visible()


def test_it_shows_bounds_shares_and_the_rest(page, visit):
    visit("ranking=urls")
    expect(row(page, "/cart")).to_have_text("2 /cart 50 exact 25.0% ✓ ›")
    expect(page.locator("#period")).to_contain_text(re.compile("15:32:00.*15:33:00 GMT.5:30"))
    expect(page.locator("#rest")).to_have_text("Everything else 12.5% of the total No unlisted item has more than 15")
    login, cart = (row(page, item).locator(".certain").bounding_box()["width"] for item in ("/login", "/cart"))
    assert cart == pytest.approx(login / 2, abs=1)

    visit("ranking=rough&from=2024-03-01T10:00:00Z&to=2024-03-01T10:01:00Z")
    expect(page.get_by_title("Not guaranteed")).to_have_count(4)
    for each in page.locator("#items tr").all():
        expect(each.locator(".lower")).to_have_text("1")
    widths = [page.locator(f"#items {part}").first.bounding_box()["width"] for part in (".certain", ".error")]
    upper = int(page.locator("#items .upper").first.text_content().removeprefix("to "))
    assert upper > 1 and widths[0] == pytest.approx(widths[1] / upper, abs=1)


def test_the_address_holds_the_state_and_back_undoes_each_step(page, visit):
    visit("ranking=urls")
    page.get_by_label("Group").select_option(label=f"tenant = {BIG_TENANT}")
    items(page).to_have_text(["/b"])
    assert address(page) == {"ranking": "urls", "group.tenant": str(BIG_TENANT)}
    page.go_back()
    items(page).to_have_text(["/login", "/cart", "/home"])
    expect(page.get_by_label("Group")).to_have_value("")

    page.locator("#range").select_option("Custom")
    expect(page.locator("#from")).to_have_value("2024-03-01T15:32")
    page.locator("#from").fill("2024-03-01T15:31")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#total")).to_have_text("300")
    row(page, "/home").click()
    for _ in range(2):
        expect(page.locator("#history-count")).to_have_text("55")
        expect(page.locator("#steps .lower")).to_have_text(["25", "30", "0"])
        expect(row(page, "/home")).to_have_attribute("aria-current", "true")
        page.reload()

    page.locator("#range").select_option("Last hour")
    expect(page.get_by_text("No events in this range")).to_be_visible()
    assert address(page) == {"ranking": "urls", "item": '"/home"', "from": "now-1h"}
    page.go_back()
    expect(page.locator("#total")).to_have_text("300")


def test_a_slow_answer_leaves_a_range_that_is_being_typed(page, visit):
    page.route(re.compile(r"/top\?"), lambda _: None)
    with page.expect_request(re.compile(r"/top\?")):
        visit("ranking=urls&from=2024-03-01T10:02:00Z&to=2024-03-01T10:03:00Z")
    page.locator("#from").fill("2024-03-01T15:31")
    page.unroute_all()  # which lets the held request go
    expect(page.locator("#to")).to_have_value("2024-03-01T15:33")
    expect(page.locator("#from")).to_have_value("2024-03-01T15:31")

    visit("ranking=urls&from=2024-03-01T10:00:00Z&to=2024-03-01T10:03:00Z")
    expect(page.locator("#from")).to_have_value("2024-03-01T15:30")


def test_movers_against_the_range_before_and_against_a_baseline(page, visit):
    visit("ranking=urls&view=movers")
    expect(row(page, "/login", "rising")).to_have_text("/login 0 → 100 +100 exact ✓ certain ›")
    expect(row(page, "/old", "falling")).to_have_text("/old 20 → 0 −20 exact ✓ certain ›")
    page.get_by_label("Compared with").select_option("A day earlier")
    items(page, "rising").to_have_text(["/login", "/cart", "/home"])
    expect(page.locator("#against")).to_contain_text("Feb 29")
    expect(page.get_by_text("Nothing fell")).to_be_visible()

    visit("ranking=rough&view=movers&from=2024-03-01T10:01:00Z&to=2024-03-01T10:02:00Z")
    expect(page.locator("#rising .most").first).to_have_text("to +50")


def test_movers_and_their_groups_are_of_the_range_that_the_api_chooses(page, visit):
    rewrite(page, "movers", lambda _: {"start": "2024-03-01T10:01:00Z", "end": "2024-03-01T10:02:00Z"})
    with page.expect_request(re.compile(r"/movers\?$")):
        visit("ranking=urls&view=movers")
    expect(page.locator("#period")).to_contain_text(re.compile("15:31:00.*15:32:00"))
    expect(page.locator("#group option")).to_have_text(["All groups", "tenant = de"])


def test_only_baselines_of_whole_panes_are_offered(page, visit):
    daily = {"window": {"pane_ms": 86_400_000}}
    rewrite(page, "rankings", lambda body: {"rankings": [each | daily for each in body["rankings"]]})
    visit("ranking=urls&view=movers")
    expect(page.locator("#baseline option")).to_have_text(["The range before", "A day earlier", "A week earlier"])


def test_no_direction_is_called_certain_where_events_may_be_missing(page, visit):
    doubt = {"certain": False, "change_lower": -3}

    def while_filling(body):
        falling = [mover | {"certain": False} for mover in body["falling"]]
        return {"status": "open", "rising": [body["rising"][0], body["rising"][1] | doubt], "falling": falling}

    rewrite(page, "movers", while_filling)
    visit("ranking=urls&view=movers")
    expect(page.locator("#rising .verdict")).to_have_text(["✓ certain", "uncertain"])
    expect(page.locator("#falling .verdict")).to_have_text(["as counted", "as counted"])
    expect(page.locator("#filling")).to_be_visible()


def test_an_old_or_incomplete_answer_says_so(page, visit):
    visit("ranking=urls")
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator(".notice:visible")).to_have_count(0)
    rewrite(page, "top", lambda _: {"incomplete": True, "as_of": "2024-03-01T10:03:00Z"})
    poll(page)
    expect(page.get_by_role("status")).to_have_text("Behind")
    expect(page.locator(".notice:visible")).to_contain_text(["No report has come through", "Incomplete."])


def test_hostile_items_stay_text_and_each_leads_to_its_own_history(page, visit):
    page.set_viewport_size({"width": 360, "height": 740})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit("ranking=odd")
    items(page).to_have_count(len(SHOWN))
    assert page.locator("#items .item").all_text_contents() == SHOWN[::-1]
    for count, shown in enumerate(SHOWN, 1):
        row(page, shown).get_by_role("button").dispatch_event("click")
        if shown != SHOWN[0]:  # spelled out on its way in, so JSON gives it a second backslash
            assert json.loads(address(page)["item"]) == HOSTILE_ITEMS[count - 1]
        expect(page.locator("#history-count")).to_have_text(str(count))
        page.locator("#copy").dispatch_event("click")
        assert page.evaluate("navigator.clipboard.readText()") == shown
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("main script, main img")).to_have_count(0)


def test_all_works_by_keyboard(page, visit):
    visit("ranking=urls")
    items(page).to_have_count(3)
    press = page.keyboard.press
    for name in ("#pause", "#ranking", "#group", "#range", "#k", "#view-top", "#view-movers"):
        press("Tab")
        expect(page.locator(name)).to_be_focused()
    press("Enter")
    expect(page.locator("#movers")).to_be_visible()
    press("Tab")
    press("Enter")
    expect(page.locator("#history-count")).to_have_text("100")
    press("Tab")
    expect(page.locator("#copy")).to_be_focused()
    press("Escape")
    expect(page.locator("#history")).to_be_hidden()
    expect(page.get_by_role("button", name="History of /login")).to_be_focused()

    page.get_by_label("Any item").press_sequentially("/once/7\n")
    expect(page.locator("#history-count")).to_have_text("1")


def test_new_events_take_neither_focus_nor_selection(page, visit, deployment):
    visit("ranking=live")
    second = page.get_by_role("button", name="History of second")
    second.focus()
    deployment.produce([{"live": "second"}] * 5)
    items(page).to_have_text(["second", "first"])
    expect(second).to_be_focused()

    row(page, "first").locator(".item").select_text()
    deployment.produce([{"live": name} for name in "abc" * 9])
    expect(page.get_by_role("status")).to_have_text("Paused while text is selected")
    assert page.evaluate("getSelection().toString()") == "first"
    page.evaluate("getSelection().empty()")
    items(page).to_have_text(["a", "b", "c"])


def test_polling_waits_for_its_answer_and_rests_while_hidden_or_paused(page, visit):
    visit("ranking=odd")
    items(page).to_have_count(len(SHOWN))
    held = []
    page.route("**/rankings", lambda route: held.append(route))

    def requests_after_a_while(at_least):
        wait_until(lambda: page.wait_for_timeout(10) or len(held) >= at_least)  # routes are handled within such calls
        page.clock.run_for(16_000)
        page.wait_for_timeout(200)
        return len(held)

    def set_hidden(hidden):
        page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    with page.expect_request("**/rankings"):
        poll(page)
    assert requests_after_a_while(1) == 1
    set_hidden(True)
    assert requests_after_a_while(1) == 1
    with page.expect_request("**/rankings"):
        set_hidden(False)
    page.get_by_role("button", name="Pause").click()
    assert requests_after_a_while(2) == 2
    expect(page.get_by_role("status")).to_have_text("Paused")


def test_failures_are_named_and_an_old_answer_never_stands_under_a_new_question(page, visit):
    page.route("**/api/**", lambda route: route.fulfill(status=503, json={"error": "serve is catching up"}))
    visit("ranking=urls")
    expect(page.get_by_role("alert")).to_have_text(re.compile("^Serve is catching up. Trying again.$"))
    page.unroute_all()
    items(page).to_have_count(3)
    expect(page.get_by_role("alert")).to_be_hidden()

    page.route("**/api/**", lambda route: route.abort("connectionrefused"))
    expect(page.get_by_role("alert")).to_contain_text("does not answer. Trying again. Below is the answer of")
    expect(row(page, "/login")).to_be_visible()
    page.get_by_label("Ranking").select_option("odd")
    expect(page.locator("#results")).to_be_hidden()
    page.unroute_all()
    items(page).to_have_count(len(SHOWN))

    visit("ranking=<b>gone")
    expect(page.get_by_role("alert")).to_contain_text("no ranking '<b>gone'")
    expect(page.locator("#results")).to_be_hidden()
    page.get_by_label("Ranking").select_option("urls")
    expect(row(page, "/login")).to_be_visible()
