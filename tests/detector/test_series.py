"""Sensor series, through the detector."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.restless_scenarios import PLAIN, RESTLESS
from benchmarks.series_scenarios import CHANGES, DRIFTS, QUIET, autoregression, channels, noise, spliced, wave
from scd import Detector
from scd.errors import InvalidInput
from scd.saving.recovery import recover
from scd.steps import Batch

FIRST_SEED = 0


def events_of(rows, **settings):
    return Detector(**settings).update_many(states=rows).events


def alarms(events):
    return [event for event in events if event.revises is None and not event.is_merge]


def final(events):
    """The last word on each change that stands."""
    revised = {event.revises for event in events}
    return [event for event in events if event.id not in revised and event.verdict != "no_change"]


def generators(count):
    return [np.random.default_rng(seed) for seed in range(FIRST_SEED, FIRST_SEED + count)]


def reports(events, start, within):
    """Whether an event in time speaks of a change at about `start`."""
    timely = [event for event in events if start <= event.at < start + within and event.verdict != "no_change"]
    return any(abs(event.changed_at - start) <= within / 2 for event in timely)


def outline(events):
    return [(e.verdict, e.at, e.changed_at, e.context, [entry["outputs"] for entry in e.region]) for e in events]


def eventful(seed=0):
    """Two channels with changes of shape, level and spread, and a stretch long enough to fill the tape."""
    rng = np.random.default_rng(seed)
    calm = channels(wave(20), noise())
    others = [channels(wave(31), noise()), channels(wave(20), noise(3)), calm, channels(noise(), noise(0, 4))]
    return np.concatenate([calm(rng, 3300), spliced(rng, others, 500)[0]])


@pytest.mark.parametrize("name", CHANGES)
def test_two_contexts_taking_turns_are_found_placed_and_named(name):
    found, named, standing = [], [], 0
    for rng in generators(6):
        rows, starts = spliced(rng, CHANGES[name] * 2, 1200)
        events = events_of(rows)
        found += [reports(events, start, 600) for start in starts]
        a, b, a_again, b_again = ([0, *(e.context for e in events if e.at < end)][-1] for end in [*starts, len(rows)])
        named += [a_again == a != b, b_again == b != a]
        standing += len(final(events))
    assert sum(found) >= 16
    assert sum(named) >= 9
    assert standing <= len(found) + 4


@pytest.mark.parametrize("after", [noise(2), noise(-2), noise(3), noise(-1000), noise(0, 3), noise(0.7, 0)])
@pytest.mark.parametrize(("start", "within"), [(150, 64), (3001, 32)])
def test_a_plain_change_is_found_within_a_few_tens_of_steps(after, start, within):
    runs = [events_of(np.r_[noise()(rng, start), after(rng, 300)]) for rng in generators(10)]
    assert sum(reports(events, start, within) for events in runs) >= 8
    assert sum([event.verdict for event in final(events)] == ["new_context"] for events in runs) >= 8


@pytest.mark.parametrize("name", ["slowing counter", "frozen sensor", "clipped wave", "slow release"])
def test_a_change_that_anyone_would_see_is_found_in_time(name):
    cases = [PLAIN[name](rng) for rng in generators(8)]
    assert sum(reports(events_of(np.concatenate(parts)), len(parts[0]), within) for _, parts, within in cases) >= 6


@pytest.mark.parametrize(("length", "size"), [(8, 10), (8, -100), (12, 10), (20, 6)])
def test_a_short_stark_change_is_reported_with_its_end(length, size):
    levels, plan = np.repeat([0, size, 0], [500, length, 200]), ["new_context", "known_context"]
    runs = [final(events_of(levels + rng.normal(size=len(levels)))) for rng in generators(20)]
    assert sum([event.verdict for event in events] == plan for events in runs) >= 17


def test_each_step_of_a_staircase_is_found():
    found = 0
    for rng in generators(30):
        events = events_of(np.cumsum(rng.uniform(5, 8, 10)).repeat(60) + rng.normal(size=600))
        found += sum(reports(events, start, 30) for start in range(60, 600, 60))
    assert found >= 0.94 * 30 * 9


@pytest.mark.parametrize("source", [wave(1440, 0.05), wave(2000, 0.05)])
def test_the_rise_and_fall_of_a_slow_cycle_do_not_take_turns(source):
    assert sum(event.at >= 6000 for rng in generators(16) for event in alarms(events_of(source(rng, 15_000)))) <= 6


def test_a_young_series_of_bursts_is_quiet():
    assert sum(len(alarms(events_of(RESTLESS["aftershocks"](rng, 1500)["states"]))) for rng in generators(50)) <= 40


def test_a_drifting_channel_hides_no_step_in_another():
    found = 0
    for rng in generators(8):
        rows = np.column_stack([wave(1440, 0.05)(rng, 1800), noise(np.repeat([0, 2], [1600, 200]))(rng, 1800)])
        found += any(e.at < 1640 and "state[1]" in [it["output"] for it in e.effects] for e in events_of(rows))
    assert found >= 6


def test_a_level_that_wanders_under_noise_is_learned_and_hides_no_leap():
    late = found = 0
    for rng in generators(8):
        events = events_of(DRIFTS["random walk under noise"](rng, 10_200) + np.repeat([0, 6], [10_000, 200]))
        late += sum(2000 <= event.at < 10_000 for event in alarms(events))
        found += reports(events, 10_000, 50)
    assert late <= 5
    assert found >= 7


@pytest.mark.parametrize("width", [2, 9, 256])
def test_a_change_of_one_channel_is_partial_and_names_it(width):
    rows = np.random.default_rng(2).normal(size=(700, width))
    rows[500:, 1] += 3
    (event,) = events_of(rows)
    (entry,) = event.region
    assert (event.verdict, event.base, entry["outputs"]) == ("partial_change", 0, ["state[1]"])
    assert len(entry["low"]) == width
    assert entry["low"][1] < 3 < entry["high"][1]


def test_a_part_that_spreads_to_most_channels_becomes_a_new_context():
    rows = np.random.default_rng(3).normal(size=(1600, 4))
    rows[800:] += [4, 0.6, 0.6, 0.6]
    events = events_of(rows)
    assert (events[0].verdict, events[-1].verdict) == ("partial_change", "new_context")
    assert {event.context for event in events} == {1}


def test_continuous_actions_alone_are_a_series_too():
    rows = np.random.default_rng(4).normal(size=(800, 3))
    rows[500:, 2] *= 5
    (event,) = Detector().update_many(actions=rows).events
    assert event.region[0]["outputs"] == ["action[2]"]


@pytest.mark.parametrize("name", QUIET)
def test_an_unchanging_series_is_quiet(name):
    steps = [event.at for rng in generators(3) for event in alarms(events_of(QUIET[name](rng, 30_000)))]
    assert sum(step >= 3000 for step in steps) <= 4  # 0.8 are promised, and 5 then come once in 700 tries


@pytest.mark.parametrize("name", QUIET)
def test_a_young_series_gives_few_events_that_stand(name):
    """The first turn of a slow cycle cannot be told from a change."""
    standing = [len(final(events_of(QUIET[name](rng, 3000)))) for rng in generators(8)]
    assert np.mean(standing) <= (5 if name == "period 1,440" else 1.5 if "period" in name else 0.75)


def test_fewer_false_alarms_than_promised_at_a_low_setting():
    rows = autoregression(0.7)(np.random.default_rng(5), 50_000)
    assert 0 < len(alarms(events_of(rows, false_alarm_every=500))) <= 100


@pytest.mark.parametrize("travel", [3, 10, 100])
def test_a_gradual_drift_gives_a_few_events(travel):
    rows = np.r_[np.zeros(2000), np.linspace(0, travel, 5000)] + np.random.default_rng(6).normal(size=7000)
    assert 1 <= len(alarms(events_of(rows))) <= 8


@pytest.mark.parametrize("row", [0.0, 0.1, -1e100, [3.0, 0.0, 1e-300]])
def test_identical_rows_give_no_event(row):
    detector = Detector()
    report = detector.update_many(states=np.array([row] * 100_000))
    assert report.armed
    assert not report.events
    assert max(detector.scores().scores) < 0.5


def test_a_constant_channel_hides_no_change_in_another():
    rows, (start,) = spliced(np.random.default_rng(7), [channels(noise(5, 0), noise(mean)) for mean in (0, 3)], 800)
    (event,) = events_of(rows)
    assert event.region[0]["outputs"] == ["state[1]"]
    assert abs(event.changed_at - start) <= 3


@pytest.mark.parametrize("source", [noise(), autoregression(0.9), autoregression(1.0)])
def test_a_wild_reading_is_no_change_and_hides_none(source):
    quiet = found = 0
    for rng in generators(10):
        rows = source(rng, 3000)
        rows[[700, 1900]] = 9.97e36
        rows[2300:] *= 6
        events = events_of(rows)
        quiet += not any(0 <= event.at - wild < 70 for event in alarms(events) for wild in (700, 1900))
        found += reports(events, 2300, 50)
    assert min(quiet, found) >= 8


@pytest.mark.parametrize("spread", [0, 0.15])
def test_single_pulses_that_change_their_rhythm_are_found(spread):
    steps = np.arange(3000)
    pulses = np.where(steps < 1500, steps % 20 == 0, np.isin(steps % 40, (0, 13)))
    (event,) = final(events_of(pulses + noise(0, spread)(np.random.default_rng(12), 3000)))
    assert abs(event.changed_at - 1500) <= 64


def test_a_cycle_that_reverses_is_found():
    (event,) = events_of(np.r_[np.arange(1000.0) % 4, 3 - np.arange(1000.0) % 4])
    assert abs(event.changed_at - 1000) <= 32


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (1, 1e6), (-1, 0), (1e-60, 0), (1e90, 0), ([1e-3, 1e3], 7)])
def test_units_change_no_verdict(scale, shift):
    expected = outline(events_of(eventful()))
    assert len(expected) >= 4
    assert outline(events_of(eventful() * scale + shift)) == expected


@settings(max_examples=6)
@given(st.integers(0, 9), st.lists(st.integers(1, 5000), min_size=1, max_size=4))
def test_batching_and_restarts_change_nothing(seed, cuts):
    rows, whole, pieces = eventful(seed), Detector(), Detector()
    assert whole.update_many(states=rows)
    for part in np.split(rows, sorted(cuts)):
        pieces.update_many(states=part)
        pieces = Detector.from_bytes(pieces.to_bytes())
    assert (pieces.events(), pieces.report(), pieces.scores()) == (whole.events(), whole.report(), whole.scores())


@pytest.mark.parametrize("as_steps", [list, np.ndarray.tolist])
@pytest.mark.parametrize("columns", [0, slice(None)])
def test_single_steps_equal_a_batch(as_steps, columns):
    rows, whole, single = eventful()[:, columns], Detector(), Detector()
    assert whole.update_many(states=rows)
    for row in as_steps(rows):
        single.update(state=row)
    assert (single.events(), single.scores()) == (whole.events(), whole.scores())


@pytest.mark.parametrize(
    ("good", "bad"),
    [(0.5, bad) for bad in (-np.inf, 1e101, [1.0, 2.0], "1")]
    + [([0.5, 1.0], bad) for bad in (0.5, [1.0], np.array([np.inf, 1]), np.ones((2, 1)), [1.0, "2"])],
)
def test_a_bad_single_step_is_refused_and_not_taken(good, bad):
    detector = Detector()
    detector.update(state=good)
    with pytest.raises(InvalidInput, match="state"):
        detector.update(state=bad)
    assert detector.update(state=good).steps == 2


def test_probing_steps_train_no_context():
    rng = np.random.default_rng(9)
    rows = np.concatenate([noise(mean)(rng, 500) for mean in (0, 4, 0, 4)])
    probed = Detector().update_many(states=rows, probing=np.arange(2000) // 500 == 1).events
    assert [event.context for event in final(events_of(rows))] == [1, 0, 1]
    assert final(probed)[-1].verdict == "new_context"


def test_contexts_rebuilt_from_the_record_are_recognised():
    rng = np.random.default_rng(10)
    batch = Batch.parse({"states": np.r_[noise()(rng, 4000), noise(3)(rng, 600)]})
    original = Detector()
    stored = original.feed(batch).events
    shifted = [type(event).from_dict(event.to_dict() | {"at": event.at + 1}) for event in stored]
    rebuilt = recover(original.settings, shifted, lambda step: [batch[step:]])
    assert rebuilt.rebuilt
    assert [event.context for event in final(rebuilt.update_many(states=noise()(rng, 300)).events)] == [0]


def test_memory_stays_flat():
    rng, detector = np.random.default_rng(11), Detector(false_alarm_every=10**9)
    detector.update_many(states=rng.normal(size=20_000))
    early = detector.nbytes
    detector.update_many(states=rng.normal(size=400_000))
    assert detector.nbytes < 1.5 * early
