"""The dashboard's tests drive a real browser against a real server."""

import uuid

import pytest

from tests.programs import require


@pytest.fixture(scope="module")  # while Playwright runs, no other test can start an event loop
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=require("chromium"), args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser, request):
    """Fails the test on a script error, a breach of the content policy, or a request to another site."""
    page, faults, sites = browser.new_page(**getattr(request, "param", {})), [], set()
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: ("Security Policy" in line.text or "NaN" in line.text) and faults.append(line.text))
    page.on("request", lambda request: sites.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert faults == []
    assert len(sites) == 1


@pytest.fixture
def stream(client):
    return client.stream(uuid.uuid4().hex)
