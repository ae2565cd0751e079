"""A learner's actions alone, and how a stream comes to be taken for them."""

import numpy as np
import pytest

from benchmarks.actions_alone import sessions
from benchmarks.q_learners import Habits, q_learning, worlds
from scd import Detector
from scd.models.routes.facts import retest
from scd.models.routes.habits import WINDOW
from scd.models.routes.signature import JUMP, NEAR, STRAY, copying, worst_stretch
from scd.models.routes.watch import Watch
from scd.models.tapes import row_of
from scd.recovery import recover
from scd.steps import Batch

WORLDS = worlds()


def episodes(routes, *, probing=False):
    ends = [place == len(route) - 1 for route in routes for place in range(len(route))]
    return {"actions": list("".join(routes)), "terminated": ends, "probing": [probing] * len(ends)}


def explored(route, count, seed=0):
    """Episodes along `route`, with a step aside and back now and then."""
    random = np.random.default_rng(seed)
    return ["".join("xy" * (random.random() < 0.05) + action for action in route) for _ in range(count)]


def part(columns, start, stop):
    return {name: column[start:stop] for name, column in columns.items()}


@pytest.fixture(scope="module")
def relearning():
    before, after = WORLDS["wall"]
    return q_learning([(before, 200), (after, 150)], Habits(), seed=0)


@pytest.mark.parametrize(
    "habits",
    [Habits(), Habits(rate=0.1, epsilon=0.2), Habits(epsilon=1.0, decay=0.99)],
    ids=["quick", "slow", "decaying"],
)
@pytest.mark.parametrize("world", ["wall", "wall, goal reward", "open room", "FrozenLake", "CliffWalking"])
def test_a_plain_q_learner_is_quiet_while_it_learns_and_alarms_when_its_world_changes(world, habits):
    before, after = WORLDS[world]
    columns, (_, change) = q_learning([(before, 900), (after, 12)], habits, seed=1)
    detector = Detector()
    learning = detector.update_many(**part(columns, 0, change))
    assert learning.armed and not learning.events
    [alarm, *_] = detector.update_many(**part(columns, change, None)).events
    assert alarm.changed_at == pytest.approx(change, abs=150)


def test_is_unarmed_until_the_learner_settles_and_again_while_it_relearns(relearning):
    columns, (_, change) = relearning
    detector, edges = Detector(), [0, 1500, change, change + 1500, None]
    armed = [detector.update_many(**part(columns, *edges[index : index + 2])).armed for index in range(4)]
    assert armed == [False, True, False, True]
    assert {event.context for event in detector.events()} == {1}


@pytest.mark.parametrize("seed", range(3))
def test_sessions_of_a_markov_source_stay_with_the_table(seed):
    columns, detector = sessions(seed), Detector()
    assert detector.update_many(**part(columns, 0, 3000)).armed
    detector.update_many(**part(columns, 3000, None))
    assert detector.events()[0].at < 3150
    assert detector.events() == Detector(learner=False).update_many(**columns).events


@pytest.mark.parametrize("varying", [False, True])
def test_routes_that_were_never_learned_stay_with_the_table(varying):
    random, routes = np.random.default_rng(0), []
    for route in ("aabbccddaabb", "abcdabcdabcd"):
        noisy = ["".join(random.choice(list("abcd")) if random.random() < 0.2 else a for a in route) for _ in range(99)]
        routes += explored(route, 99) if varying else noisy
    events = Detector().update_many(**episodes(routes)).events
    assert events and events == Detector(learner=False).update_many(**episodes(routes)).events


HOME = "aaaabbbbccccddddaaaacccc"
AWAY = "dcbadbcadcabbdcadbacbdca"
DETOUR = "aaaabbbbccccbdbdbdaaaacccc"


def settled_on(*routes):
    """A detector that has seen a learner get lost and then settle, once for each route."""
    detector = Detector(learner=True)
    for seed, route in enumerate(routes):
        detector.update_many(**episodes(["xy" * 400 + route, *explored(route, 40, seed)]))
    return detector


def test_a_settled_route_is_named_without_any_probe():
    new, known, partial = (settled_on(*[HOME, AWAY, HOME, DETOUR][:count]).events()[-1] for count in (2, 3, 4))
    assert (new.verdict, new.context) == ("new_context", 1)
    assert (known.verdict, known.context) == ("known_context", 0)
    assert (partial.verdict, partial.base) == ("partial_change", 0)
    places = {entry["step"] for entry in partial.region}
    assert len(places) >= 3 and places <= set(range(11, 22))


def test_an_alarm_is_withdrawn_when_the_learner_finds_back_to_its_route():
    last = settled_on(HOME, HOME).events()[-1]
    assert (last.verdict, last.context, last.retired) == ("no_change", 0, [1])


def test_a_probe_confirms_a_candidate_or_strikes_it_out():
    detector = settled_on(HOME, AWAY)
    assert detector.update_many(**episodes(["xy" * 400])).candidates == [0]
    twin = Detector.from_bytes(detector.to_bytes())
    confirmed = detector.update_many(**episodes([HOME] * 20, probing=True))
    assert (confirmed.verdict, confirmed.context) == ("known_context", 0)
    refuted = twin.update_many(**episodes([HOME + "xy" * 200], probing=True))
    assert (refuted.events, refuted.candidates) == ([], [])


def test_probing_steps_alone_raise_no_alarm():
    assert not settled_on(HOME).update_many(**episodes(["xy" * 2000] * 3, probing=True))


@pytest.mark.parametrize("ending", [HOME[:10], HOME + "a"], ids=["too early", "too late"])
def test_a_route_that_ends_elsewhere_is_a_change(ending):
    assert settled_on(HOME).update_many(**episodes([ending] * 3))


def test_a_shorter_route_or_another_order_is_learning_but_other_actions_are_not():
    assert not settled_on(HOME).update_many(**episodes(explored(HOME[4:], 100)))
    assert not settled_on(HOME).update_many(**episodes(explored(HOME[::-1], 100)))
    assert settled_on(HOME).update_many(**episodes(explored(HOME.replace("b", "d"), 6)))


def test_a_longer_route_is_a_change_even_if_the_learner_never_gets_lost():
    assert settled_on(HOME).update_many(**episodes([AWAY + AWAY[:16]] * 12))


@pytest.mark.parametrize("stream", ["learner", "sessions"])
def test_batching_renaming_and_saving_change_nothing(stream, relearning):
    columns = relearning[0] if stream == "learner" else sessions(0)
    whole, pieces = Detector(), Detector()
    whole.update_many(**columns)
    renamed = columns | {"actions": 10 - columns["actions"]}
    for number, start in enumerate(range(0, len(columns["actions"]), 397)):
        piece = part(renamed, start, start + 397)
        if number % 2:
            pieces.update_many(**piece)
        else:
            for action, terminated in zip(piece["actions"].tolist(), piece["terminated"].tolist(), strict=True):
                pieces.update(action, terminated=terminated)
        pieces = Detector.from_bytes(pieces.to_bytes())
    assert whole.events()
    assert (pieces.events(), pieces.report()) == (whole.events(), whole.report())


def test_a_stream_rebuilt_from_its_record_knows_its_contexts():
    routes = [AWAY[::-1], HOME * 3, *explored(HOME, 60), "xy" * 400 + AWAY, *explored(AWAY, 60)]
    first = Detector()
    first.update_many(**episodes(routes))
    events = [*first.events()]
    events[0] = type(events[0]).from_dict(events[0].to_dict() | {"at": events[0].at + 1})  # as from another version
    rebuilt = recover(first.settings, events, lambda step: [Batch.parse(episodes(routes))[step:]])
    assert rebuilt.rebuilt and rebuilt.report().armed
    report = rebuilt.update_many(**episodes(["xy" * 400 + HOME, *explored(HOME, 40)]))
    assert (report.verdict, report.context) == ("known_context", 0)


def rows_of(routes):
    columns = episodes(routes)
    steps = zip(columns["actions"], columns["terminated"], strict=True)
    return np.array([row_of(ord(action), terminated, False, False) for action, terminated in steps], np.int32)


def test_retest_equals_a_dictionary_of_prefixes():
    random = np.random.default_rng(0)
    old, new = (["".join(random.choice(["a", "b"], random.integers(4, 9))) for _ in range(60)] for _ in range(2))
    facts = {route[:stop]: stop == len(route) for route in old for stop in range(1, len(route) + 1)}
    contradicting = [
        any(facts.get(route[:stop]) == (stop < len(route)) for stop in range(1, len(route) + 1)) for route in new
    ]
    repeats = sum(facts.get(route, False) and not odd for route, odd in zip(new, contradicting, strict=True))
    assert repeats and any(contradicting)
    assert retest(rows_of(new), Watch(1000, rows_of(old)).facts) == (repeats, 0, sum(contradicting))


def test_the_window_of_lengths_equals_a_sort():
    lengths = np.random.default_rng(0).integers(40, 50, size=300)
    watch = Watch(1000, rows_of(["a" * length for length in lengths]))
    assert watch.lengths[1].tolist() == sorted(lengths[-WINDOW:])
    assert watch["typical"] == sorted(lengths[-WINDOW:])[WINDOW // 2]


def test_copying_equals_the_forward_algorithm_on_full_matrices():
    random = np.random.default_rng(0)
    models, actions = random.integers(3, size=(3, 12), dtype=np.int32), random.integers(3, size=14, dtype=np.int32)
    background, expected = random.uniform(0.1, 0.5, 14), []
    belief = np.zeros((3, 13))
    belief[:, 0] = 1 / 3
    jumps = 0.1 / 12 + 0.9 / (2 * NEAR + 1) * (np.abs(np.arange(13)[:, None] - np.arange(12)) <= NEAR)
    for action, chance in zip(actions, background, strict=True):
        prior = (1 - JUMP) * belief[:, :12] + JUMP * belief.sum(axis=0) @ jumps / 3
        joint = prior * ((1 - STRAY) * (models == action) + STRAY * chance)
        expected.append(np.log(joint.sum()))
        belief = np.hstack([np.zeros((3, 1)), joint / joint.sum()])
    assert copying(actions, background, models) == pytest.approx(expected)


def test_worst_stretch_equals_a_search_of_all():
    gains = np.random.default_rng(0).normal(0.3, 1, 30)
    stretches = [range(start, stop) for start in range(30) for stop in range(start + 1, 31)]
    assert worst_stretch(gains) == min(stretches, key=lambda stretch: gains[stretch].sum())
