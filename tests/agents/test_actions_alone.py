"""A learner that knows nothing of SCD, in a memory whose detector has default settings and gets actions alone."""

import random

import pytest

from benchmarks.q_learners import KINDS, LEFT, RIGHT, Habits, QLearner, live, maze, worlds
from scd import Detector
from scd_client import ContextMemory
from scd_client.experiments.scoring import chains


@pytest.mark.parametrize("kind", ["epsilon-greedy", "softmax"])
def test_a_learner_that_only_acts_explores_far_less_on_trial(kind):
    learner = QLearner(maze(LEFT), KINDS[kind], random.Random(0))
    learner.values[0] = [0.0, 0.7, 0.0, 0.0]
    acting, on_trial = (sum(choose(0) != 1 for _ in range(2000)) for choose in (learner.act, learner.greedy))
    assert on_trial < acting / 5


@pytest.mark.parametrize("seed", range(3))
def test_a_learner_that_breaks_ties_by_argmax_needs_no_setting(seed):
    """Its first actions follow a pattern, as a source of symbols' do."""
    rng, mazes = random.Random(seed), [maze(LEFT), maze(RIGHT)]
    memory = ContextMemory(QLearner(mazes[0], KINDS["ties by argmax"], rng), detector=Detector(), send="actions")
    held, alarms = [], []
    for world in mazes * 2:
        live(memory, [(world, 200)], rng)
        held.append(memory.context)
        alarms.append(len(chains(memory.events)))
    assert alarms == [0, 1, 2, 3]
    assert held[0] != held[1]
    assert held[2:] == held[:2]


def test_copies_that_know_their_way_from_some_starts_only_raise_few_alarms():
    taxi, alarms = worlds()["Taxi"][0], 0
    for seed in range(6):
        rng = random.Random(seed)
        learner = QLearner(taxi, Habits(epsilon=0), rng)
        memory = ContextMemory(learner, detector=Detector(), send="actions", check_every=16)
        live(memory, [(taxi, 600)], rng)
        alarms += len(chains(memory.events))
    assert alarms <= 2
