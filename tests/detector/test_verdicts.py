"""The four verdicts on discrete streams, and the faults that users of other detectors have met."""

import math

import numpy as np
import pytest

from benchmarks.discrete_scenarios import AGAINST_PEERS, AT_THE_EDGES, drift, many_contexts, symbols, world
from benchmarks.discrete_scoring import mark_scd
from benchmarks.restless_scenarios import job_queue, retry_storms, shoppers
from scd import Detector
from scd.limits import MAX_CONTEXTS
from tests.detector.streams import last_words


def rng(seed=0):
    return np.random.default_rng(seed)


def ring(steps, moves, reward=0.0):
    """Laps of a deterministic ring of states, with one action. `moves` overrides where a state leads."""
    states = [0]
    for _ in range(steps):
        states.append(moves.get(states[-1], (states[-1] + 1) % 20))
    return {"states": states[:-1], "actions": [0] * steps, "next_states": states[1:], "rewards": [reward] * steps}


SCENARIOS = [*AGAINST_PEERS, "noisy rewards", "noisy rewards fall", "CliffWalking"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_changes_get_the_right_verdict_and_region(name):
    streams = [(AGAINST_PEERS | AT_THE_EDGES)[name](rng(seed)) for seed in range(4)]
    marks = mark_scd(streams)
    assert np.mean(marks.right) >= 0.8
    if partial_changes := sum(len(stream.regions) for stream in streams):
        assert len(marks.region_hits) >= partial_changes
        assert np.mean(marks.region_hits) >= 0.9
    assert np.median(marks.misplacements) <= marks.delay / 2
    assert marks.false_alarms <= 3 + marks.steps / 100_000


@pytest.mark.parametrize("source", [retry_storms, job_queue, shoppers])
def test_a_restless_stream_keeps_the_promise_once_it_is_known(source):
    runs = [Detector().update_many(**source(rng(seed), 45_000)).events for seed in range(5)]
    alarms = [event.at for events in runs for event in events if event.revises is None and not event.is_merge]
    assert sum(step >= 5000 for step in alarms) <= 6  # two are promised


def test_bursts_of_fixed_lines_seldom_raise_an_alarm_even_at_first():
    assert sum(bool(Detector().update_many(**retry_storms(rng(seed), 6000))) for seed in range(30)) <= 14


def test_short_stays_are_mostly_named_rightly():
    marks = mark_scd(AT_THE_EDGES["300-step segments"](rng(seed)) for seed in range(60))
    assert np.mean(marks.right) >= 0.8


def test_a_change_in_a_few_wide_rows_does_not_raise_its_own_level():
    marks = mark_scd(AGAINST_PEERS["24 symbols"](rng(seed)) for seed in range(20))
    assert np.mean(marks.right) >= 0.88
    assert np.quantile(marks.delays, 0.9) < 500


def test_a_rare_symbol_that_always_repeats_is_no_change():
    def with_loops(generator):
        """Of 500 symbols, ten mostly follow themselves."""
        symbols = generator.integers(500, size=40_000)
        return np.repeat(symbols, np.where(symbols < 10, generator.geometric(0.2, len(symbols)), 1))

    runs = [Detector().update_many(with_loops(rng(seed))).events for seed in range(5)]
    assert sum(event.revises is None and event.at > 5000 for events in runs for event in events) <= 5


def test_a_partial_change_may_shift_every_symbols_share():
    def log(generator, answers, requests):
        return [line for answer in generator.choice(answers, requests) for line in ("request", *answer.split())]

    quiet = 0
    for generator in map(rng, range(10)):
        healthy = log(generator, ["hit idle", "hit idle", "query idle"], 700)
        failing = log(generator, ["query idle", "query idle", "timeout"], 700)
        quiet += len(last_words(Detector().update_many(healthy + failing).events)) == 1
    assert quiet >= 9


def test_a_bursty_log_that_floods_with_a_new_line_is_reported_and_stays_changed():
    for seed in range(5):
        detector = Detector()
        detector.update_many(**retry_storms(rng(seed), 6000))
        before = detector.context
        first, *_ = detector.update_many([99] * 20_000).events
        assert first.at < 6100 and detector.context != before


def test_a_closed_door_is_partial_by_its_second_contradiction_and_its_base_returns():
    detector = Detector()
    assert not detector.update_many(**ring(2000, {}))
    (event,) = detector.update_many(**ring(200, {7: 3})).events
    assert (event.verdict, event.base, event.context, event.previous) == ("partial_change", 0, 1, 0)
    assert (event.changed_at, event.region) == (2007, [{"state": 7, "action": 0}])
    assert event.at <= 2012
    assert last_words(detector.update_many(**ring(200, {})).events) == [("known_context", 0)]
    assert [(info.id, info.active, info.visits, info.base) for info in detector.contexts()] == [
        (0, True, 2, None),
        (1, False, 1, 0),
    ]


def test_a_changed_cell_that_is_no_longer_visited_shows_as_stale():
    detector = Detector()
    detector.update_many(**ring(2000, {}))
    detector.update_many(**ring(30, {7: 3}))
    assert detector.contexts()[1].stale == []
    detector.update_many(states=[1] * 500, actions=[0] * 500, next_states=[2] * 500, rewards=[0] * 500)
    assert detector.contexts()[1].stale == [{"state": 7, "action": 0}]


def test_one_switch_gives_one_chain_and_a_later_switch_still_fires():
    detector, forward, backward = Detector(), [0, 1, 2, 3] * 100, [3, 2, 1, 0] * 100
    detector.update_many(forward)
    assert last_words(detector.update_many(backward).events) == [("new_context", 1)]
    report = detector.update_many(backward)
    assert (report.verdict, report.context, bool(report)) == ("no_change", 1, False)
    assert [(event.verdict, event.context) for event in detector.update_many(forward).events] == [("known_context", 0)]


def test_a_false_alarm_is_withdrawn_and_ends_its_chain():
    events = Detector(false_alarm_every=300).update_many(**symbols(rng(), "A", 40_000).columns).events
    withdrawals = [event for event in events if event.verdict == "no_change"]
    assert withdrawals
    for withdrawal in withdrawals:
        alarm = events[withdrawal.revises - 1]
        assert withdrawal.context == alarm.previous
        assert withdrawal.retired == ([] if alarm.verdict == "known_context" else [alarm.context])
        assert all(event.revises != withdrawal.id for event in events)


@pytest.mark.parametrize("every", [1000, 10_000])
def test_false_alarms_are_no_more_frequent_than_promised(every):
    marks = mark_scd([make(rng(), "A", 60_000) for make in (symbols, world)], false_alarm_every=every)
    assert marks.false_alarms <= marks.steps / every


@pytest.mark.parametrize(
    "columns",
    [
        {"actions": np.zeros(100_000, int)},
        {name: np.zeros(100_000, int) for name in ("states", "actions", "next_states", "rewards")},
    ],
)
def test_identical_steps_give_no_event_and_finite_scores(columns):
    detector = Detector()
    assert not detector.update_many(**columns)
    assert all(math.isfinite(score) and score < 1 for score in detector.scores().scores)


@pytest.mark.parametrize("order", [1, -1])
def test_noisy_to_deterministic_is_found_as_well_as_the_reverse(order):
    delays = []
    for seed in range(10):
        halves = [rng(seed).integers(4, size=2000), np.arange(2000) % 4][::order]
        events = Detector().update_many(np.concatenate(halves)).events
        assert last_words(events)[-1] == ("new_context", 1)
        delays.append(next(event.at for event in events if event.at >= 2000) - 2000)
    assert np.median(delays) < 40
    assert max(delays) < 100


@pytest.mark.parametrize("reward", [-1.0, 1.0])
def test_rewards_going_up_are_found_as_well_as_down(reward):
    detector = Detector()
    detector.update_many(**ring(1000, {}))
    assert last_words(detector.update_many(**ring(200, {}, reward)).events) == [("new_context", 1)]


def payouts(rewards):
    states = rng(5).integers(10, size=len(rewards))
    return {"states": states, "actions": 0 * states, "next_states": states, "rewards": rewards}


def test_noisy_rewards_that_tie_because_they_were_rounded_are_no_change():
    assert not Detector().update_many(**payouts(rng().normal(size=30_000).round(2)))


def test_a_constant_reward_with_rounding_errors_is_no_change():
    assert not Detector().update_many(**payouts(np.diff(np.cumsum(np.full(30_001, 0.1)))))


def test_noisy_rewards_far_from_their_first_level_are_still_told_apart():
    events = Detector().update_many(**payouts(rng().normal(size=8000) + np.repeat([0, 10, 20, 10], 2000))).events
    assert last_words(events) == [("new_context", 1), ("new_context", 2), ("known_context", 1)]


def test_exploring_new_states_and_actions_is_no_change():
    states = np.r_[rng().integers(10, size=5000), rng().integers(500, size=5000)]
    actions = np.r_[rng(1).integers(2, size=5000), rng(1).integers(5, size=5000)]
    assert not Detector().update_many(states=states, actions=actions, next_states=(states * 3 + actions) % 500)


def test_a_change_of_policy_alone_is_no_change():
    states = rng().integers(10, size=20_000)
    actions = (rng(1).random(20_000) < np.repeat([0.05, 0.95], 10_000)).astype(int)
    following = (states + actions + (rng(2).random(20_000) < 0.2)) % 10
    assert not Detector().update_many(states=states, actions=actions, next_states=following)


def test_a_goal_reward_that_falls_with_time_is_no_change():
    detector, generator = Detector(), rng()
    for episode in range(400):
        waits = int(generator.integers(60 if episode < 200 else 2))
        ends = [False] * waits + [True]
        rewards = [0.0] * waits + [1 - 0.009 * waits]
        detector.update_many(
            [0] * waits + [1], states=[0] * len(ends), next_states=ends, rewards=rewards, terminated=ends
        )
    assert detector.events() == []


def deepening(seed):
    """The events of uniform symbols that, from step 6,000 on, mostly follow from the last two."""
    generator = rng(seed)
    actions = generator.integers(4, size=9000).tolist()
    for step in np.flatnonzero(generator.random(3000) < 0.6) + 6000:
        actions[step] = (actions[step - 1] + actions[step - 2]) % 4
    return Detector().update_many(actions).events


def test_a_deeper_dependency_is_found_soon_and_placed_well():
    found = [events for seed in range(10) if last_words(events := deepening(seed)) == [("new_context", 1)]]
    assert len(found) >= 8
    assert np.median([events[0].at for events in found]) < 6400
    assert np.median([abs(events[-1].changed_at - 6000) for events in found]) < 50


@pytest.mark.parametrize("others", [["error"], ["a", "b", "c"]])
def test_a_sequence_that_moves_on_to_other_symbols_is_new_and_its_return_known(others):
    detector = Detector()
    detector.update_many(rng().integers(5, size=1000))
    (*_, event) = detector.update_many(rng().choice(others, 500)).events
    assert (event.verdict, event.changed_at) == ("new_context", pytest.approx(1000, abs=2))
    assert last_words(detector.update_many(rng(1).integers(5, size=100)).events) == [("known_context", 0)]


def test_one_unheard_of_symbol_in_a_noisy_sequence_leaves_no_context():
    detector = Detector()
    detector.update_many([*rng().integers(4, size=5000).tolist(), "odd", *rng(1).integers(4, size=5000).tolist()])
    assert [info.id for info in detector.contexts()] == [0]


def test_probing_steps_train_no_context():
    trained, probed = Detector(), Detector()
    for detector in (trained, probed):
        detector.update_many(**ring(2000, {}))
        detector.update_many(
            [0] * 50, states=[99] * 50, next_states=[98] * 50, rewards=[0] * 50, probing=[detector is probed] * 50
        )
    other_way = {"actions": [0] * 9, "states": [99] * 9, "next_states": [97] * 9, "rewards": [0] * 9}
    assert trained.update_many(**other_way)
    assert not probed.update_many(**other_way)


def test_gradual_drift_gives_a_few_events():
    assert 1 <= len(Detector().update_many(**drift(rng()).columns).events) <= 12


def test_a_hundred_contexts_are_each_known_again():
    assert np.mean(mark_scd([many_contexts(rng(seed), length=600) for seed in range(2)]).right) >= 0.95


def test_at_the_limit_the_least_recently_active_context_is_retired():
    detector = Detector()
    for context in range(MAX_CONTEXTS + 3):
        detector.update_many(**ring(400, {}, reward=0.0) | {"next_states": [context] * 400})
    assert [retired for event in detector.events() for retired in event.retired] == [0, 1, 2]
    assert [info.id for info in detector.contexts()] == list(range(3, MAX_CONTEXTS + 3))


def test_memory_stays_flat_on_a_long_stream():
    detector, generator, sizes = Detector(), rng(), []
    for _ in range(10):
        detector.update_many(generator.integers(300, size=1_000_000))
        sizes.append(detector.nbytes)
    assert sizes[-1] <= 1.5 * sizes[0]
    assert len(detector.scores().scores) <= 2048
