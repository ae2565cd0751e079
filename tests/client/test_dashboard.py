"""The dashboard, in a real browser."""

import pytest

from scd_client import Client
from scd_server.process import ServerProcess
from tests.client.streams import cycles, part, ring_walk
from tests.programs import require

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

TOKEN = "a-token-of-some-length"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    path = require("chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the content policy, or a request to another site."""
    page, faults, sites = browser.new_page(), [], set()
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: sites.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert faults == []
    assert len(sites) == 1


def test_from_sign_in_to_live_events_and_a_lost_server(page):
    with ServerProcess(env={"SCD_TOKEN": TOKEN}) as server, Client(server.url, token=TOKEN) as client:
        page.goto(server.url)
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("refused that token")).to_be_visible()
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_text("No streams yet")).to_be_visible()
        assert TOKEN not in page.url

        columns, name = ring_walk(["open", "blocked"], moves=("left", MARKUP)), f"{MARKUP} a/b#?"
        detector = client.stream(name)
        detector.update_many(**part(columns, 0, 600))
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator("#events")).to_have_text("No change so far.")

        events = detector.update_many(**part(columns, 600, None)).events
        expect(page.locator(".event")).to_have_count(len(events))
        expect(page.locator(".event").first).to_contain_text(f'action "{MARKUP}" in state 5')
        expect(page.locator("#chart .band")).to_have_text(["context 0", "context 1"])
        expect(page.locator(".context")).to_have_count(2)
        expect(page.locator("#workspace img")).to_have_count(0)
        assert page.locator("#chart .curve").bounding_box()["height"] > 100

        server.kill()
        expect(page.get_by_role("status")).to_contain_text("No answer")


def test_streams_can_be_found_linked_to_and_deleted(page, server_url):
    with Client(server_url) as client:
        client.stream("shown-first").update_many(cycles())
        client.stream("shown-second")
        page.goto(f"{server_url}/#stream=shown-first")
        expect(page.locator("#figures")).to_contain_text("900")
        page.locator("#chart").hover()
        expect(page.locator("#readout")).to_contain_text("context 1")

        page.get_by_label("Find a stream").fill("SHOWN-s")
        expect(page.locator("#streams a")).to_have_count(1)
        page.locator("#streams a").click()
        expect(page.locator("#name")).to_have_text("shown-second")
        expect(page.locator(".event")).to_have_count(0)

        client.delete("shown-second")
        expect(page.get_by_text('There is no stream named "shown-second"')).to_be_visible()
