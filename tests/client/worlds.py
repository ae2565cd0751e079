"""Small environments whose true transitions are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from scd import Detector


class Ring(gym.Env):
    """Twelve states. Left and right swap every `period` steps, and an episode ends in state 6."""

    observation_space = spaces.Discrete(12)
    action_space = spaces.Discrete(2)

    def __init__(self, period=500):
        self.period, self.steps, self.info, self.log = period, 0, {"mine": 1}, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, self.info

    def step(self, action):
        before, mirrored = self.state, self.steps // self.period % 2
        self.steps += 1
        self.state = (before + (1 if action != mirrored else -1)) % 12
        self.log.append((before, int(action), self.state))
        return self.state, -1.0, self.state == 6, False, self.info


class Replayed(gym.Env):
    """Gives the observations that it is handed, in turn."""

    def __init__(self, observation_space, action_space, observations):
        self.observation_space, self.action_space = observation_space, action_space
        self.observations = iter(observations)

    def reset(self, *, seed=None, options=None):
        return next(self.observations), {}

    def step(self, action):
        return next(self.observations), 0.0, False, False, {}


class Witness(Detector):
    """A real detector that also keeps the steps it has taken."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def update(self, **step):
        report = super().update(**step)
        self.seen.append({name: np.asarray(value).tolist() for name, value in step.items()})
        return report

    def update_many(self, **columns):
        report = super().update_many(**columns)
        names = [name.removesuffix("s") for name in columns]
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        self.seen += [dict(zip(names, row, strict=True)) for row in rows]
        return report

    def moves(self):
        return [(step["state"], step["action"], step["next_state"]) for step in self.seen]
