"""The chart: the data that it shows, and the ways to move through it."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from scd_client import Client
from tests.client.streams import cycles, level_shift, part, plant
from tests.dashboard.support import PHONE, lane, poll, settle, visit


@pytest.fixture(scope="module")
def million(server_url):
    """A million steps, of which those from 5,000 to 9,000 are higher."""
    readings = np.random.default_rng(0).integers(10, size=1_000_000)
    readings[5_000:9_000] += 100
    with Client(server_url) as client:
        client.stream("a million steps", false_alarm_every=10**9).update_many(states=readings)
    return "a million steps"


def in_view(page):
    page.locator("#chart").dispatch_event("pointerleave", {"pointerType": "mouse"})
    settle(page)
    start, last = re.search(r"steps ([\d,]+) to ([\d,]+)", page.locator("#readout").inner_text()).groups()
    return int(start.replace(",", "")), int(last.replace(",", "")) + 1


def across(page, share):
    """The point of the plot that is so far from its left edge."""
    plot = page.locator(".rule").first.bounding_box()
    return plot["x"] + share * plot["width"], plot["y"]


def readings_at(page, step):
    start, stop = in_view(page)
    page.mouse.move(*across(page, (step + 0.5 - start) / (stop - start)))
    expect(page.locator("#readout")).to_contain_text(f"step {step:,} ")
    return page.locator(".reading").all_text_contents()


def test_an_early_change_in_a_million_steps_is_shown_step_by_step(page, client, million):
    event = client.stream(million).events()[0]
    visit(page, client, million)
    assert in_view(page) == (0, 1_000_000)

    page.locator(f".event [data-event='{event.id}']").click()

    (before, low), (after, high) = (map(float, readings_at(page, step)) for step in (4_999, event.at))
    assert before < 10 < 100 <= after
    assert low < 1 <= high
    start, stop = in_view(page)
    page.wait_for_url(re.compile(f"start={start}&stop={stop}"))
    page.reload()
    assert in_view(page) == (start, stop)


def test_the_keys_move_the_view(page, client, million):
    visit(page, client, million)
    settle(page)
    page.locator("#chart").focus()

    def after(key):
        page.keyboard.press(key)
        return in_view(page)

    assert after("+") == (250_000, 750_000)
    assert after("ArrowLeft") == (125_000, 625_000)
    assert after("End") == (500_000, 1_000_000)
    assert after("-") == (0, 1_000_000)
    assert after("n") == pytest.approx((4_900, 5_100), abs=20)
    assert after("n") == pytest.approx((8_900, 9_100), abs=20)
    assert after("0") == (0, 1_000_000)


def test_the_mouse_moves_the_view(page, client, stream):
    event = stream.update_many(cycles(500)[:1000]).events[0]
    visit(page, client, stream.name)
    settle(page)

    page.mouse.move(*across(page, 0.2))
    page.mouse.wheel(0, -250)
    page.wait_for_url(re.compile("start="))
    assert in_view(page) == pytest.approx((100, 600), abs=3)
    page.mouse.down()
    page.mouse.move(*across(page, 0.1))
    page.mouse.up()
    assert in_view(page) == pytest.approx((150, 650), abs=3)
    mark = page.locator("#chart .mark").first.bounding_box()
    page.mouse.click(mark["x"] + 5, mark["y"] + 5)
    assert in_view(page) == pytest.approx((400, 600), abs=5)
    expect(page.locator(".event[aria-current]")).to_contain_text(f"#{event.id} ")


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_fingers_move_the_view(page, client, stream):
    stream.update_many(cycles(500)[:1000])
    visit(page, client, stream.name)
    settle(page)
    screen = page.context.new_cdp_session(page)

    def swipe(*fingers):
        for moment, shares in enumerate(np.linspace(*np.transpose(fingers), 5)):
            points = [dict(zip("xy", across(page, share), strict=True)) for share in shares]
            kind = "touchMove" if moment else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return in_view(page)

    assert swipe((0.4, 0.1), (0.6, 0.9)) == pytest.approx((375, 625), abs=10)
    assert swipe((0.9, 0.1)) == pytest.approx((575, 825), abs=10)


def test_a_series_shows_its_changed_channel_and_any_other_on_request(page, client, stream):
    stream.update_many(states=level_shift(channels=12))
    visit(page, client, stream.name)

    expect(page.locator(".lane .name")).to_have_text(["state[11]", "Change score"])
    page.locator("#channels").get_by_text("state[3]").click()
    expect(page.locator(".lane .name")).to_have_text(["state[3]", "state[11]", "Change score"])
    settle(page)
    assert lane(page, "state[3]").locator(".range").bounding_box()["height"] > 50


def test_a_view_of_the_latest_steps_follows_a_table(page, client, stream):
    table = plant()
    stream.update_many(**part(table, 0, 500))
    visit(page, client, stream.name, start=450, stop=500)
    assert in_view(page) == (450, 500)

    stream.update_many(**part(table, 500, 620))
    poll(page)

    expect(page.locator("#readout")).to_have_text("2 Mar 2026, 07:46 to 08:35 · steps 570 to 619")
    flow, pressure, valve = (column[600] for column in table["states"].values())
    assert flow is None
    shown = readings_at(page, 600)
    assert [shown[0], float(shown[1]), shown[2]] == ["no reading", pressure, f'"{valve}"']


def test_an_agent_shows_its_episodes_however_its_steps_arrive(page, client, stream):
    lengths = np.repeat([70, 30], 20)
    ends = np.isin(np.arange(lengths.sum()), lengths.cumsum() - 1)
    still = np.zeros(len(ends), int)
    columns = {"states": still, "actions": still, "next_states": still, "rewards": ends * 5 - 1, "terminated": ends}
    stream.update_many(**part(columns, 0, 1_429))
    visit(page, client, stream.name)
    for start, stop in [(1_429, 1_431), (1_431, 1_461), (1_461, 2_000)]:  # each begins inside a bin
        settle(page)
        stream.update_many(**part(columns, start, stop))
        poll(page)
        expect(page.locator("#readout")).to_contain_text(f"{stop - 1:,}")

    expect(page.locator(".lane .name")).to_have_text(["Episode length", "Episode reward", "Change score"])
    settle(page)
    for step, shown in [(700, ["70", "−65"]), (1_415, ["30", "−25"]), (1_445, ["30", "−25"])]:  # noqa: RUF001
        page.mouse.move(*across(page, step / 2_000))
        expect(page.locator(".reading")).to_contain_text(shown)


def test_episodes_of_one_length_show_their_reward_alone(page, client, stream):
    steps, still = np.arange(200), np.zeros(200, int)
    stream.update_many(states=still, actions=still, next_states=still, rewards=steps % 3, truncated=steps % 20 == 19)
    visit(page, client, stream.name)

    expect(page.locator(".lane .name")).to_have_text(["Episode reward", "Change score"])
