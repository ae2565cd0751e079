"""Actions and episode ends alone, from an agent that the detector only overhears."""

import numpy as np
import pytest

from benchmarks.q_learners import KINDS, LEFT, Habits, maze, q_learning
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
    assert 500 * 32 < report.events[0].at <= 500 * 32 + 10 * 36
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
    """With ties broken by argmax and little exploration, the first actions follow a pattern."""
    habits = Habits(epsilon=0.02, random_ties=False)
    columns, (_, change) = q_learning([(maze(EAST), 800), (maze(SOUTH), 100)], habits, seed)
    detector, halfway = Detector(), change // 2

    def is_learner():
        return isinstance(detector._stream.model.serving, EpisodesModel)

    detector.update_many(**part(columns, 0, 700))
    assert not is_learner()
    detector.update_many(**part(columns, 700, halfway))
    assert is_learner()
    report = detector.update_many(**part(columns, halfway, change))
    assert report.armed
    assert not [event for event in report.events if event.revises is None and not event.is_merge]
    assert detector.update_many(**part(columns, change)).context != report.context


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
