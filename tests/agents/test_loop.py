import gymnasium as gym
import numpy as np
import pytest

from scd import InvalidInput, Verdict
from scd.steps import TRUNCATED
from scd_client.agents.loop import Agent
from scd_client.agents.sources import Oracle, Source
from scd_client.learners.base import Learner
from scd_client.worlds.schedule import Scheduled, Segment


class Clock(gym.Env):
    """Counts to 10, and pays its setting at each step."""

    observation_space, action_space = gym.spaces.Discrete(11), gym.spaces.Discrete(2)

    def change(self, pay):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, self.pay, False, self.time == 10, {}


class Collector(Learner):
    def __init__(self):
        self.seen = []

    def act(self, state):
        return 0

    def learn(self, state, action, reward, next_state, terminated, truncated):
        self.seen.append((state, reward))

    def forget(self, region):
        self.seen = [region]


class Listener(Source):
    def __init__(self):
        self.batches = []

    def hear(self, memory, steps):
        self.batches.append(steps)


REGION = [{"state": 3, "action": 0}]
SEGMENTS = [
    Segment(0, 1.0, 2),
    Segment(1, 2.0, 1, delay=3),
    Segment(0, 1.0, 2, delay=99),
    Segment(2, 3.0, 1, base=0, region=REGION),
]
PAY = [1.0] * 23 + [2.0] * 17 + [1.0] * 10 + [3.0] * 10


def test_the_wrapper_changes_the_world_on_the_scheduled_step():
    world, pay = Scheduled(Clock(), SEGMENTS), []
    for episode in range(world.episodes + 1):
        world.reset(seed=None if episode else 0)
        pay += [world.step(0)[1] for _ in range(10)]
    assert pay == PAY + [3.0] * 10
    assert [(switch.step, switch.verdict) for switch in world.switches] == [
        (23, Verdict.NEW_CONTEXT),
        (40, Verdict.KNOWN_CONTEXT),
        (50, Verdict.PARTIAL_CHANGE),
    ]


def test_verdicts_are_asked_for_on_the_beat_whatever_the_schedule():
    source = Listener()
    run = Agent(Scheduled(Clock(), SEGMENTS), Collector(), source, check_every=4).run(0)
    assert [len(batch) for batch in source.batches] == [4, 4, 2] * 6
    assert np.concatenate([batch.rewards for batch in source.batches]).tolist() == PAY
    assert source.batches[-1].flags.tolist() == [0, TRUNCATED]
    assert [(row["segment"], row["context"], row["reward"]) for row in run.episodes] == [
        (0, 0, 10),
        (0, 0, 10),
        (1, 1, 17),
        (2, 0, 20),
        (2, 0, 10),
        (3, 2, 30),
    ]


def test_a_huge_check_every_asks_at_episode_ends_alone():
    source = Listener()
    Agent(Scheduled(Clock(), SEGMENTS), Collector(), source, check_every=10**15).run(0)
    assert [len(batch) for batch in source.batches] == [10] * 6


@pytest.mark.parametrize("partial", [False, True])
def test_the_oracle_never_mixes_contexts(partial):
    world = Scheduled(Clock(), SEGMENTS)
    agent = Agent(world, Collector(), Oracle(world, partial=partial), check_every=4)
    run = agent.run(0)
    assert [event.at for event in run.events] == [23, 40, 50]
    learners = agent.memory.learners
    assert [{pay for _, pay in learners[context].seen} for context in (0, 1)] == [{1.0}, {2.0}]
    assert learners[2].seen == [REGION] * partial + [(time, 3.0) for time in range(10)]


def test_any_gymnasium_world_can_be_scheduled():
    def set_gravity(env, gravity):
        env.unwrapped.gravity = gravity

    def states(gravity):
        world = Scheduled(gym.make("CartPole-v1"), [Segment(0, 9.8, 1), Segment(1, gravity, 1)], set_gravity)
        source = Listener()
        Agent(world, Collector(), source, check_every=1000).run(0)
        return [batch.next_states.tolist() for batch in source.batches]

    earth, moon = states(9.8), states(1.6)
    assert earth[0] == moon[0] and earth[1] != moon[1]


def test_tuple_states_reach_the_learner_as_tuples():
    learner = Collector()
    Agent(Scheduled(gym.make("Blackjack-v1"), [Segment(0, None, 3)], lambda *_: None), learner, Source(), 5).run(0)
    assert [type(state) for state, _ in learner.seen] == [tuple] * 3


@pytest.mark.parametrize("segments", [[], [Segment(0, 1.0, 0)], [Segment(0, 1.0, 1, delay=-1)]])
def test_a_senseless_schedule_is_refused(segments):
    with pytest.raises(InvalidInput, match="segments"):
        Scheduled(Clock(), segments)
