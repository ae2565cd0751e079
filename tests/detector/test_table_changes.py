"""Tables through the detector: text, gaps, the calendar, and the effects that a verdict tells."""

from datetime import UTC, datetime

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmarks.series_scenarios import autoregression, noise, wave
from benchmarks.table_scenarios import CYCLES, DAY, MONDAY, at_work, clock, office, sun, with_gaps
from scd import Detector, Event
from scd.saving import archive
from tests.detector.test_series import alarms, final, generators

HALF = 600


def texts(values, shares):
    return lambda rng, n: rng.choice(values, n, p=shares).astype(object)


def cycle(values):
    return lambda rng, n: np.resize(list(values), n).astype(object)


def gappy(share):
    return lambda rng, n: with_gaps(rng, rng.normal(size=n), share)


def plant(rng, before, after):
    """The column "it" changes halfway, among others that do not."""
    others = {"flow": gappy(0.2)(rng, 2 * HALF), "mode": texts(["a", "b"], [0.7, 0.3])(rng, 2 * HALF)}
    return {"it": np.concatenate([before(rng, HALF), after(rng, HALF)]), "state": ["RUNNING"] * (2 * HALF)} | others


def measured(detector, event):
    return [it for info in detector.contexts() for it in info.effects if it["event"] == event.id]


def only_effect(table):
    """Of the one change that stands, if it is placed halfway: as it was told, and as measured later."""
    events = final((detector := Detector()).update_many(states=table).events)
    is_one = len(events) == 1 and abs(events[0].changed_at - HALF) <= 150 and len(events[0].effects) == 1
    return (events[0].effects[0], *measured(detector, events[0])) if is_one else ({}, {})


@pytest.mark.parametrize(
    ("before", "after", "kind", "numbers", "error"),
    [
        (noise(50), noise(55), "level", (50, 55), 0.15),
        (noise(50), noise(49), "level", (50, 49), 0.15),
        (noise(0, 2), noise(0, 0.4), "spread", (2, 0.4), 0.15),
        (noise(), noise(0, 3), "spread", (1, 3), 0.3),
        (
            lambda rng, n: -rng.poisson(20, n).cumsum()[::-1],
            lambda rng, n: rng.poisson(8, n).cumsum(),
            "trend",
            (20, 8),
            0.7,
        ),
        (lambda rng, n: noise(np.arange(-n, 0) / 4)(rng, n), noise(0), "trend", (0.25, 0), 0.03),
        (noise(), autoregression(0.7, shocks=noise(0, 0.7)), "shape", (0, 0.7), 0.1),
        (noise(), gappy(1), "missing", (0, 1), 0.01),
        (gappy(1), noise(), "missing", (1, 0), 0.01),
        (gappy(0.05), gappy(0.6), "missing", (0.05, 0.6), 0.06),
        (texts(["ok", "error"], [0.98, 0.02]), texts(["ok", "error"], [0.4, 0.6]), "shares", (0.02, 0.6), 0.06),
        (cycle("a"), cycle("eeeaaaaaa"), "shares", (0, 0.33), 0.06),
        (cycle("abcd"), cycle("dcba"), "order", (0, 1), 0.01),
    ],
)
def test_a_verdict_says_which_column_changed_and_how_and_later_steps_say_how_much(before, after, kind, numbers, error):
    runs = [only_effect(plant(rng, before, after)) for rng in generators(5)]
    told, later = (
        [run[at] for run in runs if (run[at].get("output"), run[at].get("kind")) == ("it", kind)] for at in (0, 1)
    )
    assert min(len(told), len(later)) >= 3
    assert np.median([(it["before"], it["after"]) for it in later], axis=0) == pytest.approx(numbers, abs=error)


def test_an_effect_has_no_more_digits_than_its_readings_bear():
    told, later = only_effect(plant(np.random.default_rng(0), noise(5000, 100), noise(6000, 100)))
    assert (told["readings"] < 10, later["readings"]) == (True, 512)
    assert told["after"] % 10 == later["after"] % 1 == 0


def test_another_rhythm_is_not_told_as_a_slight_move_of_a_correlation():
    _, later = only_effect(plant(np.random.default_rng(1), wave(20, 0.3), wave(25, 0.3)))
    assert (later["kind"], later["before"], later["after"]) == ("shape", None, None)


def test_a_return_names_a_column_that_has_not_yet_shown_it():
    named = 0
    for rng in generators(5):
        status = np.where(rng.random(1500) < np.repeat([0.02, 0.4, 0.02], 500), "error", "ok")
        table = {"load": noise(np.repeat([0, 9, 0], 500))(rng, 1500), "status": status, "idle": rng.normal(size=1500)}
        event = final(Detector().update_many(states=table).events)[-1]
        named += (event.context, [it["output"] for it in event.effects]) == (0, ["load", "status"])
    assert named >= 4


def test_a_share_names_its_value_and_a_relation_its_partner():
    (rng,) = generators(1)
    assert only_effect(plant(rng, cycle("a"), cycle("b")))[0]["value"] == "b"
    order, _ = only_effect(plant(rng, cycle("abc"), cycle("cba")))
    assert order["follows"] + order["value"] in "cbac"
    inlet, other, own = rng.normal(size=(3, 2 * HALF))
    table = {"inlet": inlet, "other": other, "outlet": np.repeat([0.95, -0.95], HALF) * inlet + 0.3 * own}
    effects = final(Detector().update_many(states=table).events)[-1].effects
    assert {(it["output"], it["kind"], it["with"]) for it in effects} == {
        ("inlet", "relation", "outlet"),
        ("outlet", "relation", "inlet"),
    }
    assert effects[0]["before"] > 0.9 > -0.5 > effects[0]["after"]


def test_a_return_has_effects_and_they_survive_json():
    rows = np.random.default_rng(0).normal(size=1500) + np.repeat([0, 9, 0], 500)
    event = Detector().update_many(states=rows).events[-1]
    assert (event.verdict, event.effects[0]["output"]) == ("known_context", "state[0]")
    assert (event.effects[0]["before"], event.effects[0]["after"]) == pytest.approx((9, 0), abs=2)
    assert Event.from_dict(msgspec.json.decode(msgspec.json.encode(event.to_dict()))) == event


@pytest.mark.parametrize(
    "column",
    [
        gappy(0.3),
        gappy(0.99),
        lambda rng, n: with_gaps(rng, wave(40)(rng, n), 0.3),
        lambda rng, n: np.where(np.arange(n) % 10, np.nan, autoregression(0.99)(rng, n)),
        texts(["ok", "error"], [0.9, 0.1]),
        lambda rng, n: rng.zipf(1.5, n).astype(str),
        lambda rng, n: np.arange(n).astype(str),
        lambda rng, n: np.cumsum(rng.random(n) < 0.1).astype(str),
    ],
)
def test_an_unchanging_column_is_quiet(column):
    runs = [Detector().update_many(states={"it": column(rng, 15_000)}).events for rng in generators(3)]
    assert sum(event.at >= 2000 for events in runs for event in alarms(events)) <= 3  # 0.4 are promised


def test_the_end_of_a_brief_outage_is_found_among_gaps():
    returns = 0
    for rng in generators(20):
        rows = noise(np.repeat([0, -30, np.nan, 0], [500, 7, 2, 100]))(rng, 609)
        returns += [event.context for event in final(Detector().update_many(states=rows).events)] == [1, 0]
    assert returns >= 13


def test_a_slow_column_shows_a_step_among_quick_ones():
    for rng in generators(3):
        slow = np.where(np.arange(4000) % 20, np.nan, noise(np.repeat([0, 6], 2000))(rng, 4000))
        event = final(Detector().update_many(states={"slow": slow, "quick": rng.normal(size=4000)}).events)[-1]
        assert ([it["output"] for it in event.effects], 2000 <= event.at < 2300) == (["slow"], True)


@pytest.mark.parametrize(("name", "minutes"), [(name, 60) for name in CYCLES] + [("office", 10), ("workshop", 10)])
def test_what_repeats_with_the_day_or_week_is_one_context_and_hides_no_step(name, minutes):
    quiet = found = 0
    for start, rng in enumerate(generators(3)):
        times, detector = clock(35, minutes) + start * 2.2 * DAY, Detector()
        table, change = CYCLES[name](rng, times), 31 * 1440 // minutes
        column = next(iter(table))
        table[column][change:] += table[column][np.isfinite(table[column])][: change // 10].std()
        events = alarms(detector.update_many(states=table, times=times).events)
        quiet += not any(times[event.at] > times[0] + 22 * DAY and event.at < change for event in events)
        found += any(0 <= event.at - change < 60 and event.effects[0]["output"] == column for event in events)
    assert min(quiet, found) >= 2


def office_with_a_dead_day(rng):
    times = clock(26, 10)
    table = office(rng, times) | {"door": texts(["open", "shut"], [0.1, 0.9])(rng, len(times))}
    table["power"] -= 12 * at_work(times) * ((times - MONDAY) // DAY == 23)
    table["fan"] = with_gaps(rng, autoregression(0.9)(rng, len(times)), 0.3)
    return table, times


def sliced(table, times, start, stop=None):
    return {"states": {name: column[start:stop] for name, column in table.items()}, "times": times[start:stop]}


def test_a_dead_weekday_is_a_change_also_after_an_upgrade(monkeypatch):
    table, times = office_with_a_dead_day(np.random.default_rng(0))
    detector = Detector()
    detector.update_many(**sliced(table, times, 0, 22 * 144))
    saved = detector.to_bytes()
    monkeypatch.setattr(archive, "code_version", lambda: "later")
    upgraded = Detector.from_bytes(saved)
    assert upgraded.rebuilt
    for either in (detector, upgraded):
        away, back = final(either.update_many(**sliced(table, times, 22 * 144)).events)
        assert (away.changed_time[:13], back.changed_time[:13]) == ("2026-03-25T08", "2026-03-25T17")
        assert back.context == away.previous
        (effect,) = measured(either, away)
        mean = table["power"][: away.changed_at].mean()
        assert (effect["before"], effect["after"], effect["shift"]) == pytest.approx((mean, 20, -12), abs=1)


def test_a_table_gives_the_same_events_in_any_form_and_any_batches():
    table, times = office_with_a_dead_day(np.random.default_rng(1))
    table["late"] = np.where(np.arange(len(times)) < 1000, None, "here")
    whole, singly, pieces = Detector(), Detector(), Detector()
    assert len(expected := whole.update_many(states=table, times=times).events) > 2
    lists, stamps = {name: column.tolist() for name, column in table.items()}, pd.to_datetime(times, unit="s", utc=True)
    assert Detector().update_many(states=pd.DataFrame(table), times=stamps).events == expected
    assert Detector().update_many(states=pd.DataFrame(table).convert_dtypes(), times=times).events == expected
    stamps = pl.Series([datetime.fromtimestamp(time, UTC) for time in times])
    assert Detector().update_many(states=pl.DataFrame(lists), times=stamps).events == expected
    for row, time in zip(zip(*lists.values(), strict=True), times, strict=True):
        singly.update(state=dict(zip(lists, row, strict=True)), time=time)
    for start in range(0, len(times), 701):
        pieces.update_many(**sliced(table, times, start, start + 701))
        pieces = Detector.from_bytes(pieces.to_bytes())
    assert singly.events() == pieces.events() == expected
    assert singly.contexts() == pieces.contexts() == whole.contexts()
    assert singly.scores() == pieces.scores() == whole.scores()


def test_times_teach_no_calendar_to_a_wave_of_another_period():
    runs = [
        (wave(period)(rng, 4000), clock(28, 10)[:4000]) for period, rng in zip((18.65, 150), generators(2), strict=True)
    ]
    assert (
        sum(
            event.at > 600
            for rows, times in runs
            for event in alarms(Detector().update_many(states=rows, times=times).events)
        )
        <= 2
    )


def test_a_step_teaches_no_calendar():
    times, raised = clock(14, 0.1), 0
    for rng in generators(4):
        readings = 8 * (times > MONDAY + rng.uniform(4, 6) * DAY) + rng.normal(size=len(times))
        raised += len(alarms(Detector(false_alarm_every=10**7).update_many(states=readings, times=times).events))
    assert 4 <= raised <= 5


def test_a_stream_that_loses_its_times_is_still_watched():
    rng, times, detector = np.random.default_rng(0), clock(5, 10), Detector()
    detector.update_many(states=CYCLES["greenhouse"](rng, times), times=times)
    later = {"temperature": noise(np.repeat([18, 40], 1500))(rng, 3000), "pressure": noise(1000, 2)(rng, 3000)}
    assert any(event.changed_at == len(times) + 1500 for event in detector.update_many(states=later).events)


ODD_TIMES = {
    "one moment": lambda rng, times: np.full_like(times, MONDAY),
    "backward": lambda rng, times: times[::-1],
    "in no order": lambda rng, times: rng.permutation(times),
    "before 1970": lambda rng, times: times - MONDAY - 9 * DAY,
    "at random": lambda rng, times: np.sort(rng.uniform(times[0], times[-1], len(times))),
    "with gaps": lambda rng, times: with_gaps(rng, times, 0.2),
    "a day apart": lambda rng, times: MONDAY + 48 * (times - MONDAY),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD_TIMES)
def test_odd_times_and_odd_columns_hide_no_change(name):
    rng = np.random.default_rng(0)
    times, change = ODD_TIMES[name](rng, clock(30, 30)), 1400
    swing, steps = 5 * sun(np.nan_to_num(times)) + rng.normal(size=len(times)), np.arange(len(times))
    table = {"huge": 1e98 * swing, "tiny": 1e-200 * swing, "flat": 0 * steps + 0.1, "void": [None] * len(times)}
    table |= {"id": steps.astype(str), "it": noise(9 * (steps >= change))(rng, len(times))}
    events = Detector().update_many(states=table, times=times).events
    assert any(0 <= event.at - change < 30 and "it" in [it["output"] for it in event.effects] for event in events)
