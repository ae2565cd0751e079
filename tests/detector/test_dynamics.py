"""Verdicts on continuous transitions."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.continuous_worlds import PUDDLE, WORLDS, field, linear, pendulum
from benchmarks.discrete_scoring import mark_scd
from scd import Detector
from scd.errors import InvalidInput
from scd.saving import archive
from tests.detector.streams import last_words, without_regions

STEPS, CHANGE = 6000, 4000
AFTER = np.arange(STEPS) >= CHANGE


@cache
def swings():
    return pendulum(np.random.default_rng(0), "ACA", 2000)


def part_of(columns, start, stop):
    return {name: column[start:stop] for name, column in columns.items()}


def events_of(columns):
    return Detector(kind="continuous").update_many(**columns).events


def scattered(respond, seed=0):
    """Unconnected transitions, with the columns that `respond(rng, states, actions)` gives in place of the usual."""
    rng = np.random.default_rng(seed)
    states, actions = rng.normal(size=(STEPS, 2)), rng.normal(size=STEPS)
    usual = {"states": states, "actions": actions, "next_states": 0.5 * states + rng.normal(0, 0.1, states.shape)}
    return usual | respond(rng, states, actions)


@pytest.mark.parametrize(
    "name",
    [
        "Pendulum, random",
        "Pendulum, 4 idle states",
        "Pendulum, 8 copies",
        "CartPole, learning",
        "MountainCar, learning, noise-free",
        "MountainCarContinuous, random",
        "Acrobot, random",
        "linear, noise-free, 3%",
        "linear, heavy tails",
        "linear, 32 states",
    ],
)
def test_changes_are_found_soon_and_returns_are_named(name):
    marks = mark_scd([WORLDS[name](np.random.default_rng(0), plan="ABACB", length=2500)])
    assert all(marks.right)
    assert np.median(marks.delays) < 40
    assert marks.false_alarms == 0


@pytest.mark.parametrize("seed", range(3))
def test_changes_every_few_hundred_steps_are_followed(seed):
    marks = mark_scd([pendulum(np.random.default_rng(seed), "ACACAC", 500)])
    assert np.mean(marks.right) >= 0.8


def test_the_widest_state_allowed_is_watched():
    stream = linear(np.random.default_rng(0), "AC", 1800, width=256)
    (event,) = events_of(part_of(stream.columns, 0, stream.starts[1] + 100))
    assert event.verdict == "new_context"
    assert event.at >= stream.starts[1]


@pytest.mark.parametrize(("part", "outputs"), [("current", ["state[0]"]), ("toll", ["reward"])])
def test_a_change_in_one_place_is_partial_with_its_box(part, outputs):
    def is_right(event):
        boxes = [[box["low"], box["high"]] for box in event.region if box["outputs"] == outputs]
        is_one_box = (event.verdict, event.base, len(boxes)) == ("partial_change", 0, 1)
        return is_one_box and np.allclose(boxes, PUDDLE, atol=0.15)

    streams = [field(np.random.default_rng(seed), "Aa", 4000, part) for seed in range(5)]
    assert sum(is_right(events_of(stream.columns)[-1]) for stream in streams) >= 4


def test_a_change_of_reward_alone_is_partial_and_either_side_can_return():
    events = events_of(field(np.random.default_rng(0), "AaAa", part="goal").columns)
    said = [(event.verdict, event.context) for event in events]
    assert said == [("partial_change", 1), ("known_context", 0), ("known_context", 1)]
    assert events[0].region == [{"low": [0, 0], "high": [1, 1], "outputs": ["reward"]}]


def test_a_region_that_is_no_longer_visited_is_stale():
    columns, detector = field(np.random.default_rng(2), "Aaaa", 4000, "toll").columns, Detector()
    detector.update_many(**part_of(columns, 0, 8000))
    assert detector.contexts()[-1].region
    assert not detector.contexts()[-1].stale
    elsewhere = (columns["states"][:, 1] > 0.6) | (columns["states"][:, 0] < 0.45)
    detector.update_many(**{name: column[elsewhere] for name, column in columns.items()})
    assert detector.contexts()[-1].stale == detector.contexts()[-1].region


def noise(before, after):
    return lambda rng, states, _: {
        "next_states": 0.5 * states + rng.normal(size=states.shape) * np.where(AFTER, after, before)[:, None]
    }


def glitches(rng, states, actions):
    following = 0.5 * states + (actions * (1 + AFTER))[:, None] + rng.normal(0, 0.1, states.shape)
    states[700], following[900] = 1e9, -1e9
    return {"next_states": following}


CHANGES = {
    "more noise": noise(0.1, 0.25),
    "less noise": noise(0.1, 0.01),
    "a likelier reward": lambda rng, *_: {"rewards": 1.0 * (rng.random(STEPS) < np.where(AFTER, 0.6, 0.2))},
    "another constant reward": lambda *_: {"rewards": 1.0 + AFTER},
    "earlier endings": lambda _, states, __: {"terminated": states[:, 0] > np.where(AFTER, 0.7, 2.5)},
    "stronger actions, after two glitches": glitches,
}


@pytest.mark.parametrize("name", CHANGES)
def test_each_kind_of_change_is_found(name):
    runs = [events_of(scattered(CHANGES[name], seed)) for seed in range(3)]
    found = [events for events in runs if events and CHANGE <= events[0].at < CHANGE + 400 and events[-1].context == 1]
    assert len(found) == 3


def test_a_constant_that_leaps_is_learned_at_once():
    detector = Detector(kind="continuous")
    detector.update_many(**scattered(CHANGES["another constant reward"]))
    assert max(detector.scores().scores[-20:]) < 0.8


BETWEEN = (np.arange(STEPS) >= 2000) & ~AFTER


def many_actions(rng, states, _):
    actions, pushes = rng.integers(40, size=STEPS), rng.normal(0, 0.2, (2, 40))
    following = 0.5 * states + pushes[1 * BETWEEN, actions][:, None] + rng.normal(0, 0.01, states.shape)
    return {"actions": [f"button {action}" for action in actions], "next_states": following}


VISITS = {
    "a constant reward varies": lambda _, __, actions: {"rewards": 1 - 0.1 * actions**2 * BETWEEN},
    "twice the noise": lambda rng, states, _: {
        "next_states": 0.5 * states + rng.normal(0, 0.1, states.shape) * (1 + BETWEEN[:, None])
    },
    "each of many actions acts otherwise": many_actions,
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", VISITS)
def test_the_return_from_each_kind_of_change_is_named(name, seed):
    events = events_of(scattered(VISITS[name], seed))
    assert [context for _, context in last_words(events)] == [1, 0]
    assert CHANGE <= events[-1].at < CHANGE + 200


def test_an_action_that_came_with_a_new_context_is_watched():
    def respond(rng, states, _):
        actions = rng.integers(2 + (BETWEEN | AFTER))
        pushes = np.array([-0.1, 0.1, 0.5])[actions] * np.where(AFTER & (actions == 2), -1, 1) + 0.1 * (BETWEEN | AFTER)
        return {"actions": actions, "next_states": 0.5 * states + pushes[:, None] + rng.normal(0, 0.01, states.shape)}

    assert CHANGE <= events_of(scattered(respond))[-1].at < CHANGE + 100


@pytest.mark.parametrize("name", ["Pendulum, noise-free", "CartPole, noise-free"])
def test_coarsely_rounded_states_are_no_change(name):
    def rounded(seed):
        columns = WORLDS[name](np.random.default_rng(seed), plan="A", length=6000).columns
        return columns | {key: columns[key].astype(float).round(1) for key in ("states", "next_states")}

    assert sum(bool(events_of(rounded(seed))) for seed in range(4)) <= 1


def another_policy(rng, states, _):
    actions = np.where(AFTER, states @ [0.3, -0.2], states @ [-0.5, 0.1])
    return {"actions": actions, "next_states": 0.5 * states + actions[:, None] + rng.normal(0, 0.01, states.shape)}


def new_actions(rng, states, _):
    actions = np.where(AFTER, rng.integers(0, 5, STEPS), 2 * rng.integers(0, 3, STEPS))
    pushes = np.array([0, 3, 1, -2, 2])[actions, None]
    return {"actions": actions, "next_states": 0.5 * states + pushes + rng.normal(0, 0.1, states.shape)}


def new_places(_, states, actions):
    states = states * np.where(AFTER, 3, 0.2)[:, None]
    return {"states": states, "next_states": np.clip(states + np.sin(states) + 0.1 * actions[:, None], -4, 4)}


NO_CHANGES = {
    "another policy": another_policy,
    "new actions": new_actions,
    "new places, with walls": new_places,
    "a constant channel": lambda _, states, __: dict.fromkeys(("states", "next_states"), states * [1, 0] + 7),
    "identical steps": lambda _, states, actions: {
        "states": 0 * states,
        "actions": 0 * actions,
        "next_states": 0 * states + 1,
    },
    "rare rewards": lambda rng, *_: {"rewards": 100.0 * (rng.random(STEPS) < 0.01)},
    "skewed rewards": lambda rng, *_: {"rewards": rng.lognormal(0, 1.5, STEPS)},
}


@pytest.mark.parametrize("name", NO_CHANGES)
def test_what_is_no_change_gives_no_event(name):
    detector = Detector(kind="continuous")
    report = detector.update_many(**scattered(NO_CHANGES[name]))
    assert report.armed
    assert not report.events
    assert np.isfinite(detector.scores().scores).all()


def test_an_angle_that_wraps_around_hides_no_change():
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, STEPS)
    angles = np.cumsum(0.2 + 0.1 * actions * (1 + 0.3 * AFTER) + rng.normal(0, 0.002, STEPS)) % (2 * np.pi)
    (event,) = events_of({"states": angles[:-1], "actions": actions[1:], "next_states": angles[1:]})
    assert 0 <= event.at - CHANGE < 20


@pytest.mark.parametrize("seed", range(3))
def test_a_change_that_throws_the_state_out_of_its_range_is_found_at_the_episodes_starts(seed):
    rng, is_first = np.random.default_rng(seed), np.arange(STEPS) % 25 == 0
    actions = rng.integers(2, size=STEPS)
    following = np.where(AFTER, -1, 1) * (2 + actions) + rng.normal(0, 0.1, STEPS)
    states = np.where(is_first, 0, np.roll(following, 1))
    assert CHANGE <= events_of({"states": states, "actions": actions, "next_states": following})[0].at < CHANGE + 200


def test_probing_steps_train_no_context():
    columns = swings().columns
    assert not Detector().update_many(**columns, probing=np.ones(len(swings()), bool)).armed
    assert Detector().update_many(**columns).armed


@pytest.mark.parametrize("move", [lambda values: values * 1000, lambda values: values + 1e6], ids=["scaled", "shifted"])
def test_units_change_no_event(move):
    columns = swings().columns
    moved = {name: move(column.astype(float)) for name, column in columns.items() if column.dtype != bool}
    assert len(events_of(columns)) >= 2
    assert without_regions(events_of(columns | moved)) == without_regions(events_of(columns))


def test_renaming_actions_changes_no_event():
    columns = field(np.random.default_rng(0), "Aa", 1500, "goal").columns
    renamed = [action[::-1] for action in columns["actions"]]
    assert events_of(columns | {"actions": renamed}) == events_of(columns) != []


@pytest.mark.parametrize(
    "stream", [swings, lambda: field(np.random.default_rng(2), "AaA", 2000)], ids=["whole", "part"]
)
def test_batches_single_steps_and_restarts_change_nothing(stream):
    stream, whole, pieces = stream(), Detector(), Detector()
    whole.update_many(**stream.columns)
    cuts = {0, 1, *(event.at + later for event in whole.events() for later in (-2, 1, 20)), *range(7, len(stream), 701)}
    cuts = [*sorted(cut for cut in cuts if cut < len(stream)), len(stream)]
    for index, (start, stop) in enumerate(pairwise(cuts)):
        if index % 2:
            pieces.update_many(**part_of(stream.columns, start, stop))
        else:
            for step in range(start, stop):
                pieces.update(**{name.removesuffix("s"): column[step] for name, column in stream.columns.items()})
        pieces = Detector.from_bytes(pieces.to_bytes())
    assert whole.events()
    assert pieces.events() == whole.events()
    assert pieces.report() == whole.report()


def test_contexts_rebuilt_from_the_record_are_recognised():
    stream, detector = swings(), Detector()
    detector.update_many(**part_of(stream.columns, 0, stream.starts[2]))
    rebuilt = Detector.from_parts(archive.unpack(detector.to_bytes())[0], None)
    report = rebuilt.update_many(**part_of(stream.columns, stream.starts[2], None))
    assert (report.verdict, report.context) == ("known_context", 0)


@pytest.mark.parametrize(
    "flaw",
    [
        {"state": np.array([0.0, np.nan, 0.0])},
        {"next_state": [0.0, 1.0]},
        {"next_state": 1.0},
        {"action": "left"},
        {"action": [10**400]},
        {"reward": float("inf")},
        {"reward": "1"},
    ],
    ids=lambda flaw: next(iter(flaw)),
)
def test_a_flawed_single_step_is_refused_and_leaves_no_trace(flaw):
    columns, detector = swings().columns, Detector()
    detector.update_many(**part_of(columns, 0, 500))
    with pytest.raises(InvalidInput, match=next(iter(flaw))):
        detector.update(**{name.removesuffix("s"): column[500] for name, column in columns.items()} | flaw)
    assert detector.update_many(**part_of(columns, 500, None)).events == events_of(columns)


def test_a_long_quiet_stream_raises_no_alarm_and_stops_growing():
    stream, detector = linear(np.random.default_rng(0), "A", 150_000), Detector()
    detector.update_many(**part_of(stream.columns, 0, 30_000))
    early = detector.nbytes
    detector.update_many(**part_of(stream.columns, 30_000, None))
    assert not detector.events()
    assert detector.nbytes < 1.05 * early
