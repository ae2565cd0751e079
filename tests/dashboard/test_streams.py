"""The list of streams, and what a stream's page says."""

import re
from itertools import combinations
from math import dist

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.client.streams import cycles, part, plant, ring_walk
from tests.dashboard.support import PHONE, figure, poll, visit

MARKUP = "<img src=x onerror=alert(1)>"
AS_RGB = """(colour) => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3);
}"""


def colour_of(element, role):
    return element.page.evaluate(AS_RGB, element.evaluate(f"(element) => getComputedStyle(element).{role}"))


def test_events_arrive_live_and_users_text_stays_text(page, client):
    columns, name = ring_walk(["open", "blocked"], moves=("left", MARKUP)), f"{MARKUP} a/b#?"
    (stream := client.stream(name)).update_many(**part(columns, 0, 600))
    visit(page, client, name)
    expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#events")).to_have_text("No change so far.")

    events = stream.update_many(**part(columns, 600, None)).events

    expect(page.locator(".event")).to_have_count(len(events))
    expect(page.locator(".event").first).to_contain_text(f'action "{MARKUP}" in state 5')
    expect(page.locator("#chart .band")).to_have_text(["context 0", "context 1"])
    expect(page.locator(".context")).to_have_count(2)
    page.locator("#channels").get_by_text("action").click()
    expect(page.locator("#chart")).to_contain_text(MARKUP)
    expect(page.locator("#workspace img")).to_have_count(0)


def test_rows_are_searched_and_sorted_and_keep_focus_and_clicks_while_they_move(page, client, stream):
    prefix = f"{stream.name}/a-rather-long-experiment-name/with-a-learning-rate-of-0.0003/seed-"
    first, second, third = (client.stream(f"{prefix}{seed}") for seed in (1, 2, 3))
    second.update_many(cycles())
    third.update_many(cycles()[:4])
    visit(page, client, second.name)
    rows = page.locator("#streams a")

    def expect_order(*streams):
        poll(page)
        expect(page.locator("#streams .name")).to_have_text([one.name for one in streams])

    with page.expect_request(lambda request: "search=" + stream.name.upper() in request.url):
        page.get_by_label("Find a stream").fill(stream.name.upper() + "/")
    expect_order(second, first, third)
    expect(rows).to_contain_text(
        [re.compile(words) for words in ("last step .*(now|ago) · changed", "no steps", "no c")]
    )
    assert rows.first.locator(".name").evaluate("(name) => name.scrollWidth <= name.clientWidth"), "its end is cut off"

    page.get_by_label("Sort by").select_option("latest step")
    expect_order(third, second, first)
    rows.last.focus()
    first.update(0)
    expect_order(first, third, second)
    expect(rows.first).to_be_focused()

    rows.last.hover()
    page.mouse.down()
    client.stream(second.name).update_many(cycles()[:100])
    poll(page)
    expect(figure(page, "Steps")).to_have_text("1,000")
    expect_order(first, third, second)
    page.evaluate("addEventListener('click', (event) => window.clicked = event.target.closest('a').hash)")
    page.mouse.up()
    assert page.evaluate("clicked").endswith("seed-2")


def test_another_stream_opens_at_its_top(page, client, stream):
    for name in ("one", "two"):
        client.stream(f"{stream.name} {name}").update_many(cycles() * 4)
    visit(page, client, f"{stream.name} one")
    page.get_by_label("Find a stream").fill(f"{stream.name} two")
    page.locator(".event").last.scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 0

    page.locator("#streams").get_by_text(f"{stream.name} two").click()

    expect(page.locator("#name")).to_have_text(f"{stream.name} two")
    assert page.evaluate("scrollY") == 0


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_a_phone_goes_from_the_list_to_a_table_with_its_names_times_and_effects(page, client, stream):
    table = plant()
    table["states"]["Pressure"] = np.add(table["states"]["Pressure"], 101_311)
    stream.update_many(**table)
    page.goto(client.url)
    page.locator("#streams").get_by_text(stream.name).tap()

    expect(page.locator("#latest")).to_contain_text(
        re.compile(r"Pressure rose from 101,36[01](\.\d)? to 101,36[56](\.\d)? at 2 Mar 2026, 08:16 UTC\+01:00")
    )
    expect(page.locator(".axis")).to_contain_text("12:00")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    page.get_by_text("All streams").tap()
    expect(page.locator("#streams")).to_be_visible()


def test_differences_are_told_briefly_and_with_enough_digits(page, client):
    def box(**bounds):
        low, high = ([bounds.get(f"_{axis}", [None, None])[side] for axis in range(128)] for side in (0, 1))
        return {"region": [{"low": low, "high": high, "outputs": ["state[7]"]}]}

    def effect(kind, before, after, **more):
        return {"region": [], "effects": [{"output": "x", "kind": kind, "before": before, "after": after, **more}]}

    series, moves = {"columns": ["states"]}, {"columns": ["states", "actions", "next_states"]}
    cases = [
        (box(_7=[101_361, 101_368], _8=[0, 1]), series, "state[7] now ranges from 101,361 to 101,368"),
        (box(_3=[0.5, None], _9=[-1, 1]), moves, "state[7] changed where state[3] is above 0.5, state[9] is −1 to 1"),  # noqa: RUF001
        (effect("level", 2.5e-9, 1.25e-9), series, "x fell from 2.5e-9 to 1.3e-9"),
        (effect("level", 1.00001, 1.00004), series, "x rose from 1.00001 to 1.00004"),
        (effect("level", None, 3), series, "x changed in level"),
        (effect("spread", 1.04, 3.1), series, "x varies more: its standard deviation went from 1 to 3.1"),
        (effect("relation", 0.9, 0.1, **{"with": "y"}), series, "x changed its correlation with y from 0.9 to 0.1"),
        (effect("shares", 0.021, 0.3, value="error"), series, 'x is "error" in 30% of steps, up from 2.1%'),
        (effect("shares", 0, 0.5, value=None), series, "x has an unlisted value in 50% of steps, up from 0%"),
        (effect("level", 54, 50, shift=-15), series, "x fell by 15 for the time of day or week, to 50"),
        (effect("level", 50, 56, readings=4), series, "x rose from 50 to 56 (over 4 readings)"),
        (effect("order", 0, 1, value="a", follows="b"), series, 'x has "a" after "b" in 100% of cases, up from 0%'),
        (effect("missing", 0.5, 0), series, "x is missing from 0% of steps, down from 50%"),
    ]
    page.goto(client.url)

    told = page.evaluate(
        """async (cases) => {
            const { differences } = await import("./dashboard/differences.js");
            const { html } = await import("./dashboard/dom.js");
            return cases.map(([event, layout]) => html("p", {}, differences(event, layout)).textContent);
        }""",
        [list(case) for case in cases],
    )

    assert told == [words for *_, words in cases]


def test_a_verdict_without_rivals_is_not_being_decided(page, client, stream):
    report = stream.update_many(cycles()[:640])
    assert report.candidates == [report.context]

    visit(page, client, stream.name)

    expect(figure(page, "State")).to_have_text("Watching")


def test_no_change_stands_between_contexts_that_were_merged(page, client, stream):
    def merge_the_two(route):
        alarm, last = (body := route.fetch().json())["events"]
        last.update(verdict="no_change", context=alarm["previous"], retired=[alarm["context"]])
        route.fulfill(json=body)

    stream.update_many(cycles())
    page.route("**/events?*", merge_the_two)
    visit(page, client, stream.name)

    expect(page.locator(".event").first).to_contain_text("context 1 proved to be context 0")
    expect(page.locator("#chart .band")).to_have_text(["context 0"])
    expect(figure(page, "Changes")).to_have_text("0")
    expect(page.locator("#latest")).to_be_hidden()


def contrast(one, other):
    """As WCAG defines it."""
    shares = np.array([one, other]) / 255
    light = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]
    return (light.max() + 0.05) / (light.min() + 0.05)


def test_revised_events_can_be_read_and_contexts_told_apart(page, client, stream):
    def withdraw_an_alarm(route):
        """The detector does so too seldom for a test to rely on."""
        *_, alarm, last = (body := route.fetch().json())["events"]
        last.update(verdict="no_change", revises=alarm["id"], context=alarm["previous"])
        route.fulfill(json=body)

    stream.update_many([3 * world + step % 3 for world in range(18) for step in range(300)])
    page.route("**/events?*", withdraw_an_alarm)
    visit(page, client, stream.name)
    expect(page.locator(".cap")).to_have_count(16)

    caps = [colour_of(cap, "fill") for cap in page.locator(".cap").all()]
    assert min(dist(*two) for two in combinations(caps, 2)) > 30
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        revised, card = page.locator(".event.revised").first, colour_of(page.locator("#timeline"), "backgroundColor")
        expect(revised).to_have_css("opacity", "1")
        assert all(contrast(colour_of(line, "color"), card) >= 4.5 for line in revised.locator("p, strong").all())
