"""Actions and episode ends alone, from an agent that the detector only overhears."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.actions_alone import score_returns, sessions
from benchmarks.q_learners import KINDS, LEFT, Habits, lake, maze, q_learning, worlds
from scd import Detector, InvalidInput
from scd.models.episodes import EpisodesModel
from tests.detector.streams import last_words, part

seeds = pytest.mark.parametrize("seed", range(3))

LANES = ["S.............>", ".#####...######", *[".##############"] * 7, "v##############"]
EAST, SOUTH = ([row.replace(goal, "G") for row in LANES] for goal in ">v")
DETOUR = [EAST[0][:7] + "#" + EAST[0][8:], *EAST[1:]]


def episodes(routes):
    ends = np.cumsum([len(route) for route in routes]) - 1
    return {"actions": np.concatenate(routes), "terminated": np.isin(np.arange(ends[-1] + 1), ends)}


def lengthened(route):
    return episodes([route] * 500 + [np.insert(route, 16, [2, 1, 1, 3])] * 500)


@seeds
@pytest.mark.parametrize("learner", [None, True])
def test_a_noise_free_route_that_gains_four_steps_is_reported(learner, seed):
    report = Detector(learner=learner).update_many(**lengthened(np.random.default_rng(seed).integers(2, size=32)))
    assert 500 * 32 < report.events[0].at <= 500 * 32 + 30 * 36
    assert report.context != 0


def test_a_route_that_holds_every_pair_of_actions_as_often_is_still_a_habit():
    columns, detector = lengthened([0, 0, 1, 1] * 8), Detector(learner=True)
    assert detector.update_many(**part(columns, 0, 500 * 32)).armed
    assert last_words(detector.update_many(**part(columns, 500 * 32)).events) == [("partial_change", 1)]


@seeds
@pytest.mark.parametrize("lengths", [(20, 21), (5, 200)], ids=["alike", "scattered"])
def test_random_actions_are_no_habit(lengths, seed):
    rng = np.random.default_rng(seed)
    columns = episodes([rng.integers(4, size=length) for length in rng.integers(*lengths, size=200)])
    assert not Detector(learner=True).update_many(**columns).armed


@seeds
@pytest.mark.parametrize(
    ("kind", "learner"), [("epsilon-greedy", None), ("decaying epsilon", None), ("ties by argmax", True)]
)
def test_a_q_learners_learning_is_no_change(kind, learner, seed):
    columns, _ = q_learning([(maze(LEFT), 600)], KINDS[kind], seed)
    report = Detector(learner=learner).update_many(**columns)
    assert report.armed
    assert report.events == []
    assert Detector(learner=False).update_many(**columns).events, "the table model should take it for one"


def test_a_moved_goal_is_new_its_return_known_and_a_detour_mostly_partial():
    schedule, bases = [(maze(rows), 500) for rows in (EAST, SOUTH, EAST, DETOUR)], []
    for seed in range(6):
        columns, starts = q_learning(schedule, KINDS["epsilon-greedy"], seed)
        events = Detector().update_many(**columns).events
        assert np.searchsorted(starts, [event.at for event in events if event.revises is None]).tolist() == [2, 3, 4]
        assert last_words(events)[:2] == [("new_context", 1), ("known_context", 0)]
        if events[-1].verdict == "partial_change":
            assert events[-1].region
            bases.append(events[-1].base)
    assert len(bases) >= 4
    assert set(bases) == {0}


@seeds
def test_a_stream_first_taken_for_a_source_is_later_found_to_be_a_learners(seed):
    rng = np.random.default_rng(seed)
    roundabout, direct, other = [0, 1, 2, 3] * 15, [0, 1] * 6, [2, 2, 3] * 20
    detector = Detector()

    def is_learner_after(route, count):
        detector.update_many(**episodes([route + [3] * extra for extra in rng.integers(3, size=count)]))
        return isinstance(detector._stream.model.serving, EpisodesModel)

    assert not is_learner_after(roundabout, 150)
    assert is_learner_after(direct, 400)
    settled = detector.report()
    assert settled.armed
    assert is_learner_after(other, 10)
    assert detector.context != settled.context


@seeds
@pytest.mark.parametrize("limit", [200, 10**9])
def test_a_slow_learner_whose_first_actions_follow_a_pattern_raises_no_alarm(limit, seed):
    columns, _ = q_learning([(maze(LEFT, limit=limit), 600)], Habits(rate=0.1, random_ties=False), seed)
    assert Detector().update_many(**columns).events == []


@pytest.mark.parametrize("seed", range(10))
def test_sessions_of_a_markov_source_get_the_events_of_the_table(seed):
    columns = sessions(seed)
    events = Detector().update_many(**columns).events
    assert events
    assert events == Detector(learner=False).update_many(**columns).events


def test_a_learner_among_traps_keeps_the_promise():
    runs = [q_learning([(lake("SFFF", "FHFH", "FFFH", "HFFG"), 1500)], Habits(0.3, 0.2), seed)[0] for seed in range(8)]
    assert sum(len(Detector().update_many(**columns).events) for columns in runs) <= 2


def overheard_returns(world, kind, seeds):
    schedule, total = [(each, 300) for each in worlds()[world]] * 3, Counter()
    for seed in seeds:
        columns, starts = q_learning(schedule, KINDS[kind], seed)
        total += score_returns(Detector().update_many(**columns).events, starts, len(columns["actions"]))
    return total


def test_a_world_that_is_learned_again_raises_no_second_alarm():
    total = overheard_returns("open room", "epsilon-greedy", range(10))
    assert total["named"] >= 32
    assert total["false_alarms"] <= 2


def test_the_setbacks_of_an_n_step_learner_seldom_raise_an_alarm():
    total = overheard_returns("wall", "3-step", range(10))
    assert total["named"] >= 30
    assert total["false_alarms"] <= 10


@seeds
def test_a_verdict_stands_for_as_long_as_the_learner_is_lost(seed):
    rng = np.random.default_rng(seed)
    columns = episodes([*explored([0, 1] * 10, 100, rng), *rng.integers(4, size=(100, 300))])
    assert [event.verdict for event in Detector(learner=True).update_many(**columns).events] == ["new_context"]


def explored(route, count, rng):
    """Episodes that follow a route of actions 0 and 1, which 2 and 3 undo, with a step there and back now and then."""
    asides = [[], [0, 2], [1, 3], [2]]
    return [
        [each for action in route for each in (*asides[rng.choice(4, p=[0.94, 0.02, 0.02, 0.02])], action)]
        for _ in range(count)
    ]


def verdict_after(route, later, rng):
    lost = [rng.integers(4, size=300) for _ in range(3)]
    columns = episodes([*explored(route, 100, rng), *lost, *explored(later, 100, rng)])
    return Detector(learner=True).update_many(**columns).events[-1]


@seeds
def test_the_route_that_a_lost_learner_finds_again_gives_the_verdict(seed):
    rng = np.random.default_rng(seed)
    route = rng.permutation([0, 1] * 20).tolist()
    assert verdict_after(route, route, rng).verdict == "no_change"
    assert verdict_after(route, [1 - action for action in route], rng).verdict == "new_context"
    detour = verdict_after(route, [*route[:20], 2, 2, 2, *route[20:24], 0, 0, 0, *route[24:]], rng)
    assert detour.verdict == "partial_change"
    assert {"step": 22} in detour.region
    assert len(detour.region) <= 23


@pytest.fixture(params=[0, 200], ids=["fresh", "under way"])
def detector(request):
    detector = Detector()
    for step in range(request.param):
        detector.update(step % 3, terminated=step % 10 == 9)
    return detector


def kept(detector):
    """What a stream holds, and what it makes of a change."""
    report = detector.update_many(**episodes([[0, 1, 2]] * 200 + [[3, 3, 1, 0, 0, 3, 1, 2]] * 50))
    assert report.events
    return report, detector.layout, detector.contexts(), detector.scores()


@pytest.mark.parametrize("trial", ["0", True, 0.5, -2, 2**70, float("nan"), float("inf"), [0], {}], ids=repr)
def test_a_bad_trial_is_refused_and_leaves_no_trace(detector, trial):
    twin = Detector.from_bytes(detector.to_bytes())
    with pytest.raises(InvalidInput, match=r"^trials\[0\]: must be a context's number or null"):
        detector.update("unseen", terminated=True, trial=trial)
    with pytest.raises(InvalidInput, match=r"^trials\[1\]: must be a context's number or null"):
        detector.update_many(["unseen", 1], trials=[0, trial])
    assert kept(detector) == kept(twin)


@pytest.mark.parametrize("trials", [[0], [0, 0, 0], 0, "00", np.zeros((2, 2)), np.array([True, False])], ids=repr)
def test_a_bad_column_of_trials_is_refused_and_leaves_no_trace(detector, trials):
    twin = Detector.from_bytes(detector.to_bytes())
    with pytest.raises(InvalidInput, match="trials"):
        detector.update_many(["unseen", 1], trials=trials)
    assert kept(detector) == kept(twin)
