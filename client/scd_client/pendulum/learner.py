"""Reinforcement learning with a value-gradient policy: one of the paper's modules."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from scd.errors import InvalidInput
from scd.jit import lean
from scd.steps import TERMINATED, Batch, flags_of
from scd.verdicts import Region
from scd_client.learners.base import Learner
from scd_client.learners.tape import Tape
from scd_client.pendulum import networks
from scd_client.pendulum.networks import adjust_critic, adjust_model, choose_torque, featurize
from scd_client.pendulum.physics import Floats, swing
from scd_client.pendulum.world import WindyPendulum

Flags = NDArray[np.uint8]
Columns = tuple[Floats, Floats, Floats, Flags]
"""A tape's states, actions, rewards and flags."""


class Exploration:
    """The noise of one agent, whose modules share it. Draws are made ahead, in one order however they are used."""

    def __init__(self, seed: int | None) -> None:
        self._generator = np.random.default_rng(seed).spawn(1)[0]
        self._draws = np.zeros(0)
        self.wander = np.zeros(1)

    def ahead(self, count: int) -> Floats:
        if len(self._draws) < count:
            self._draws = np.concatenate([self._draws, self._generator.standard_normal(count + 4096)])
        return self._draws

    def spend(self, count: int) -> None:
        self._draws = self._draws[count:]


class ValueGradient(Learner):
    """Pushes along the critic's gradient, as far as the forward model says that torque can.

    The paper's model learns ever more slowly. With `plasticity` it keeps to that many times its first rate.
    """

    def __init__(self, seed: int | None = None, plasticity: float = 0.0) -> None:
        if not 0 <= plasticity <= 50:
            raise InvalidInput(f"must be from 0 to 50, not {plasticity}", "plasticity")
        self.plasticity = float(plasticity)
        self.module = networks.blank_module()
        self.exploration = Exploration(seed)
        self.features = np.zeros((2, networks.FEATURE_ROWS, networks.BASES))

    def act(self, state: Floats) -> Floats:
        featurize(np.array(state, np.float64).reshape(2), self.features[0])
        torque = choose_torque(self.module, self.features[0], self.exploration.wander, self.exploration.ahead(1)[0])
        self.exploration.spend(1)
        return np.array([torque])

    def learn(
        self, state: Floats, action: Floats, reward: float, next_state: Floats, terminated: bool, truncated: bool
    ) -> None:
        states, next_states = np.array([state, next_state], np.float64).reshape(2, 1, 2)
        actions, flags = (
            np.array(action, np.float64).reshape(1, 1),
            np.array([flags_of(terminated, truncated)], np.uint8),
        )
        _replay(
            self.module,
            self.features,
            self.plasticity,
            (states, actions, np.array([reward], np.float64), flags),
            next_states,
        )

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.module = self.module.copy()
        return twin

    def forget(self, region: Region) -> None:
        """Where the dynamics changed, the model counts as inexperienced, so that it learns at its first rate again.

        The weights stay as a first guess. The critic never slows down, so it follows a new reward by itself.
        """
        for box in region:
            if box["outputs"] != ["reward"]:
                near = _bases_near(box["low"], box["high"])
                self.module[networks.VARIANCE :, near] = networks.blank_module()[networks.VARIANCE :, near]

    def successor(self, stored: Sequence[Self]) -> Self:
        """Swinging up in another wind is a better start than knowing nothing."""
        return self.copy()

    def restart(self) -> None:
        self.module[networks.TRACE] = self.exploration.wander[0] = 0

    def advance(self, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        if type(world) is WindyPendulum:
            self.play(_play, world, tape, stop)
        else:
            super().advance(world, tape, stop)

    def play(self, loop: Any, world: WindyPendulum, tape: Tape, stop: int, *more: Any) -> None:
        """Run a compiled `loop`, which takes the arguments of `_play` and then `more`."""
        world.require_running()
        tape.reserve(stop)
        start, noise = tape.size, self.exploration
        columns = (tape.states, tape.actions, tape.rewards, tape.flags)
        agent = (self.module, self.features, noise.wander, noise.ahead(stop - start), self.plasticity)
        tape.size = loop(world.body, world.noise, agent, columns, start, stop, *more)
        noise.spend(tape.size - start)

    def replay(self, steps: Batch) -> None:
        states, next_states = _rows(steps, "states", 2), _rows(steps, "next_states", 2)
        columns = (states, _rows(steps, "actions", 1), _rows(steps, "rewards", 1).ravel(), steps.flags)
        _replay(self.module, self.features, self.plasticity, columns, next_states)


def _rows(steps: Batch, name: str, width: int) -> Floats:
    """A column that is fit for a kernel, which does not check bounds."""
    column: Floats | None = getattr(steps, name)
    if column is None or column.size != len(steps) * width:
        raise InvalidInput(f"must have a width of {width}", name)
    return np.ascontiguousarray(column, np.float64).reshape(-1, width)


def _bases_near(low: list[float], high: list[float]) -> NDArray[np.bool_]:
    """The bases whose centres lie within one spacing of a box of states."""
    turns = networks.ANGLE_CENTRES + 2 * np.pi * np.array([[-1], [0], [1]])
    angles = abs(turns - turns.clip(low[0], high[0])).min(axis=0) <= networks.ANGLE_SPACING
    edge = networks.VELOCITY_CENTRES[-1]
    nearest = networks.VELOCITY_CENTRES.clip(min(low[1], edge), max(high[1], -edge))
    return np.outer(angles, abs(networks.VELOCITY_CENTRES - nearest) <= networks.VELOCITY_SPACING).ravel()


Working = tuple[Floats, Floats, Floats, Floats, float]
"""An agent's module, features of two states, exploration noise, draws and plasticity."""


@lean
def take_step(body: Floats, noise: Floats, agent: Working, columns: Columns, row: int, start: int) -> None:
    """Act, and write the step in `row`. Row i's state has its features in features[i % 2]."""
    module, features, wander, draws, _ = agent
    states, actions, rewards, flags = columns
    if row == start:
        featurize(states[row], features[row % 2])
    actions[row, 0] = choose_torque(module, features[row % 2], wander, draws[row - start])
    rewards[row], flags[row] = swing(body, noise, actions[row, 0], states[row + 1])
    featurize(states[row + 1], features[1 - row % 2])


@lean
def adjust(module: Floats, features: Floats, plasticity: float, columns: Columns, row: int, next_state: Floats) -> None:
    states, actions, rewards, flags = columns
    here, there = features[row % 2], features[1 - row % 2]
    adjust_model(module, here, actions[row, 0], states[row], next_state, plasticity)
    adjust_critic(module, here, there, rewards[row], flags[row] == TERMINATED)
    if flags[row]:
        for k in range(networks.BASES):
            module[networks.TRACE, k] = 0


@lean
def _play(body: Floats, noise: Floats, agent: Working, columns: Columns, start: int, stop: int) -> int:
    states, _, _, flags = columns
    for row in range(start, stop):
        take_step(body, noise, agent, columns, row, start)
        adjust(agent[0], agent[1], agent[4], columns, row, states[row + 1])
        if flags[row]:
            return row + 1
    return stop


@lean
def _replay(module: Floats, features: Floats, plasticity: float, columns: Columns, next_states: Floats) -> None:
    states = columns[0]
    for row in range(len(states)):
        featurize(states[row], features[row % 2])
        featurize(next_states[row], features[1 - row % 2])
        adjust(module, features, plasticity, columns, row, next_states[row])
