"""Gymnasium worlds whose dynamics are a table, so that a compiled learner can step them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from scd.errors import InvalidInput
from scd.steps import TERMINATED, TRUNCATED, Batch
from scd_client.grid.kernels import Floats, Ints, table
from scd_client.grid.kernels.dice import new_dice


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Where each action leads, where episodes end, and the states in which they may start."""

    successors: Ints
    goals: NDArray[np.bool_]
    starts: Ints
    _expected: dict[tuple[float, float], Floats] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        """Kernels do not check bounds."""
        if self.successors.ndim != 2 or self.successors.shape[1] < 2 or self.goals.shape != self.successors.shape[:1]:
            raise InvalidInput("needs a row of two or more actions for each entry of goals", "successors")
        for name, states in (("successors", self.successors), ("starts", self.starts)):
            if states.dtype.kind != "i" or not states.size or states.min() < 0 or states.max() >= len(self.goals):
                raise InvalidInput(f"must hold integers from 0 to {len(self.goals) - 1}", name)

    @cached_property
    def distances(self) -> Floats:
        """The fewest steps from each state to a goal; infinite if there is no way."""
        steps = np.full(len(self.goals), np.inf)
        table.expected_steps(self.successors, self.goals, 0.0, steps, steps)
        return steps

    def expected_steps(self, slip: float, epsilon: float) -> Floats:
        """The mean steps to a goal of an agent that is epsilon-greedy on the true values."""
        if (slip, epsilon) in self._expected:
            return self._expected[slip, epsilon]
        actions = self.successors.shape[1]
        noise, best = slip * actions / (actions - 1), self.distances.copy()
        table.expected_steps(self.successors, self.goals, noise, best, best)
        steps = self._expected[slip, epsilon] = best.copy()
        table.expected_steps(self.successors, self.goals, 1 - (1 - epsilon) * (1 - noise), best, steps)
        return steps


class TableWorld(gym.Env[int, int]):
    """Each step costs 1. With `goal_only` steps are free and the goal pays 1. A share `slip` takes another action.

    Episodes are cut after `time_limit` steps, by default ten for each state. Avoidable steps are counted against an
    agent that knows the world, and explores with probability `epsilon`.
    """

    def __init__(
        self,
        dynamics: Dynamics,
        *,
        slip: float = 0.0,
        goal_only: bool = False,
        time_limit: int | None = None,
        epsilon: float = 0.1,
    ) -> None:
        states, actions = dynamics.successors.shape
        if not 0 <= slip <= 0.5:
            raise InvalidInput(f"must be from 0 to 0.5, not {slip}", "slip")
        if not 0 <= epsilon < 1:
            raise InvalidInput(f"must be at least 0 and below 1, not {epsilon}", "epsilon")
        if time_limit is not None and time_limit < 1:
            raise InvalidInput(f"must be at least 1, not {time_limit}", "time_limit")
        self.observation_space: gym.Space[Any] = gym.spaces.Discrete(states)
        self.action_space: gym.Space[Any] = gym.spaces.Discrete(actions)
        self.dynamics, self.time_limit = dynamics, time_limit or 10 * states
        rewards = (0, 1) if goal_only else (-1, -1)
        status = np.array([(dynamics.starts[0], 0, self.time_limit, slip, *rewards)], table.STATUS)
        self.table = table.Table(dynamics.successors, dynamics.goals, status, new_dice(self.np_random))
        self._slip, self._epsilon = slip, epsilon
        self._needed = 0.0

    @property
    def state(self) -> int:
        return int(self.table.status["state"][0])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.table.dice[:] = new_dice(self.np_random)
        self.table.status["state"], self.table.status["elapsed"] = self.np_random.choice(self.dynamics.starts), 0
        self._needed = self._steps_ahead()
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < self.table.successors.shape[1] or action != int(action):
            raise InvalidInput(f"must be from 0 to {self.table.successors.shape[1] - 1}, not {action!r}", "action")
        state, reward, flags = table.step(self.table, int(action))
        return state, reward, flags == TERMINATED, flags == TRUNCATED, {}

    def change_dynamics(self, dynamics: Dynamics) -> None:
        """Takes effect at once, also within an episode."""
        if dynamics.successors.shape != self.dynamics.successors.shape:
            raise InvalidInput("a world cannot change its number of states or actions")
        self._needed -= self._steps_ahead()
        self.dynamics = dynamics
        self.table = self.table._replace(successors=dynamics.successors, goals=dynamics.goals)
        self._needed += self._steps_ahead()

    def outcome(self, steps: Batch) -> dict[str, float]:
        """Of the episode that has just ended."""
        return {"avoidable_steps": round(len(steps) - self._needed, 3)}

    def _steps_ahead(self) -> float:
        return min(float(self.dynamics.expected_steps(self._slip, self._epsilon)[self.state]), self.time_limit)
