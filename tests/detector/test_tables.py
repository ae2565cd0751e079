"""The table model at its edges: a large world, a table that is full, and episodes that arrive interleaved."""

import numpy as np
import pytest

from benchmarks.discrete_scenarios import world
from benchmarks.discrete_scoring import mark_scd
from scd import Detector
from scd.models.tables import model
from tests.detector.streams import last_words, part

SEEDS = range(3)


@pytest.mark.parametrize("noise", [None, 0.5])
def test_a_large_world_that_is_still_being_learned_keeps_the_promise(noise):
    streams = [
        world(np.random.default_rng(seed), "A", 60_000, states=500, actions=4, noise=noise) for seed in range(10)
    ]
    marks = mark_scd(streams)
    allowed = marks.steps / 100_000
    assert marks.false_alarms <= allowed + 2 * allowed**0.5  # a Poisson count


@pytest.mark.parametrize("seed", SEEDS)
def test_a_partial_change_can_end_long_before_a_large_world_has_been_seen_again(seed):
    """Every other step is at one door, which is shut for a while."""
    rng, steps = np.random.default_rng(seed), np.arange(12_000)
    states = np.where(steps % 2, 0, rng.integers(1, 1000, len(steps)))
    is_shut = (states == 0) & (steps >= 10_000) & (steps < 11_000)
    events = Detector().update_many(0 * steps, states=states, next_states=states + ~is_shut).events
    assert last_words(events) == [("partial_change", 1), ("known_context", 0)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_partial_change_that_returns_is_not_held_to_what_it_never_saw(seed):
    """Doors 0 and 50 are shut together. On its first stay the stream keeps away from the second."""
    rng = np.random.default_rng(seed)
    states = np.concatenate([rng.integers(reach, size=2000) for reach in (60, 10, 60, 10, 60)])
    states[::2000] = 0  # so that each change shows at once
    is_shut = np.isin(states, [0, 50]) & np.repeat([False, True, False, True, True], 2000)
    events = Detector().update_many(0 * states, states=states, next_states=states + ~is_shut).events
    assert last_words(events) == [("partial_change", 1), ("known_context", 0), ("known_context", 1)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_later_change_in_what_a_partial_change_inherited_stands(seed):
    rng = np.random.default_rng(seed)
    states = np.concatenate(
        [rng.integers(reach, size=steps) for reach, steps in ((60, 4000), (10, 20_000), (60, 6000))]
    )
    steps = np.arange(len(states))
    is_shut = ((states == 0) & (steps >= 4000)) | ((states == 50) & (steps >= 24_000))
    events = Detector().update_many(0 * states, states=states, next_states=states + ~is_shut).events
    assert last_words(events) == [("partial_change", 1), ("partial_change", 2)]


def test_a_change_is_not_moved_back_to_where_an_agent_settled_on_its_route():
    """In a slippery world, 1,500 steps go anywhere and the rest keep to 30 states, of which one changes."""
    errors = []
    for seed in range(20):
        rng, steps = np.random.default_rng(seed), np.arange(8000)
        states = np.where(steps < 1500, rng.integers(300, size=len(steps)), steps % 30)
        moves = np.where(
            rng.random(len(steps)) < 0.2, rng.integers(4, size=len(steps)), (states == 0) & (steps >= 3000)
        )
        events = Detector().update_many(0 * steps, states=states, next_states=states + moves).events
        errors.append(abs(events[-1].changed_at - 3000) if events else len(steps))
    assert np.count_nonzero(np.greater(errors, 300)) <= 2


@pytest.fixture
def small_tables(monkeypatch):
    monkeypatch.setattr(model, "MOST_PAIRS", 1024)


def with_strangers(rng, shifts, length, *, rewards):
    """Ten states, which each context moves by its own shift. Every other step starts from a state never seen again."""
    shift = np.repeat(shifts, length)
    steps, regular = np.arange(len(shift)), rng.integers(10, size=len(shift))
    states = np.where(steps % 2, 100 + steps, regular)
    following = (regular + shift + (rng.random(len(shift)) < 0.2)) % 10
    columns = {"states": states, "actions": 0 * steps, "next_states": following}
    return columns | ({"rewards": rng.choice([0.0, 1.0], len(shift))} if rewards else {})


@pytest.mark.usefixtures("small_tables")
@pytest.mark.parametrize("rewards", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_full_table_still_finds_changes_and_knows_returns(seed, rewards):
    columns, detector = with_strangers(np.random.default_rng(seed), [0, 5, 0], 6000, rewards=rewards), Detector()
    events = detector.update_many(**columns).events
    assert len(detector._stream.model.table.pairs) == 1024
    assert [context for verdict, context in last_words(events) if verdict != "no_change"] == [
        detector.contexts()[1].id,
        0,
    ]
    for start in (6000, 12_000):
        assert any(start <= event.at < start + 100 for event in events)


@pytest.mark.usefixtures("small_tables")
def test_a_full_table_learns_cells_that_come_later():
    rng, detector = np.random.default_rng(0), Detector()
    detector.update_many(**with_strangers(rng, [0], 6000, rewards=False))
    states = rng.integers(20, 30, size=2000)
    assert not detector.update_many(0 * states, states=states, next_states=states)
    assert detector.update_many(0 * states, states=states, next_states=states + 1)


@pytest.mark.usefixtures("small_tables")
def test_a_full_table_forgets_alike_however_it_is_fed_and_saved():
    columns = with_strangers(np.random.default_rng(0), [0, 5, 0], 3000, rewards=True)
    whole, pieces = Detector(), Detector()
    assert whole.update_many(**columns)
    for start in range(0, 9000, 700):
        pieces.update_many(**part(columns, start, start + 700))
        pieces = Detector.from_bytes(pieces.to_bytes())
    assert (pieces.events(), pieces.report()) == (whole.events(), whole.report())


def corridors(rng, ticks, haste, pay):
    """Four copies of a corridor, a step of each in turn. `pay` gives the goal's reward from the time taken."""
    places, times, steps = [0] * 4, [0] * 4, []
    for _ in range(ticks):
        for copy, here in enumerate(places):
            action, times[copy] = int(rng.random() < haste), times[copy] + 1
            done = here + action == 4
            steps.append((here, action, here + action, pay(times[copy]) if done else 0.0, done))
            places[copy], times[copy] = (0, 0) if done else (here + action, times[copy])
    names = ("states", "actions", "next_states", "rewards", "terminated")
    return dict(zip(names, zip(*steps, strict=True), strict=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_interleaved_copies_that_reach_a_timed_goal_sooner_are_no_change(seed):
    rng, detector = np.random.default_rng(seed), Detector()
    for haste in (0.15, 0.9):
        assert not detector.update_many(**corridors(rng, 2000, haste, lambda time: 0.99**time))
    assert detector.update_many(**corridors(rng, 200, 0.9, lambda time: -(0.99**time)))


@pytest.mark.parametrize("seed", SEEDS)
def test_interleaved_copies_show_a_change_in_a_goal_reward_that_was_steady(seed):
    rng, detector = np.random.default_rng(seed), Detector()
    assert not detector.update_many(**corridors(rng, 1000, 0.5, lambda time: 1.0))
    assert detector.update_many(**corridors(rng, 100, 0.5, lambda time: 0.5))
