from urllib.parse import urlencode

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


def visit(page, client, name, **steps):
    page.goto(f"{client.url}/#{urlencode({'stream': name, **steps})}")


def poll(page):
    """Have the page ask the server at once, as it does when its tab is shown again."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def figure(page, name):
    return page.locator("#figures div").filter(has=page.get_by_text(name, exact=True)).locator("dd")


def settle(page):
    """Wait until the chart has drawn all that it has asked for."""
    page.wait_for_selector("#chart .curve", state="attached")
    for _ in range(2):
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        page.wait_for_selector("#timeline[aria-busy=false]")


def lane(page, title):
    return page.locator(".lane").filter(has=page.get_by_text(title, exact=True))
