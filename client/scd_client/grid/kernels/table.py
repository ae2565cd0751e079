"""The dynamics of a world that is a table of successors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined, lean
from scd.steps import TERMINATED, TRUNCATED
from scd_client.grid.kernels import Flags, Floats, Ints, Records, record
from scd_client.grid.kernels.dice import Dice, below, uniform

STATUS = record(state="i8", elapsed="i8", time_limit="i8", slip="f8", step_reward="f8", goal_reward="f8")


class Table(NamedTuple):
    successors: Ints  # (states, actions)
    goals: NDArray[np.bool_]  # (states,)
    status: Records  # (1,) of STATUS
    dice: Dice


@lean
def step(world: Table, action: int) -> tuple[int, float, int]:
    """The next state, the reward, and the step's flags. A slip takes one of the other actions."""
    status, actions = world.status[0], world.successors.shape[1]
    if status.slip > 0 and uniform(world.dice) < status.slip:
        action = (action + 1 + below(world.dice, actions - 1)) % actions
    status.state = world.successors[status.state, action]
    status.elapsed += 1
    if world.goals[status.state]:
        return status.state, status.goal_reward, TERMINATED
    return status.state, status.step_reward, TRUNCATED if status.elapsed >= status.time_limit else 0


@inlined
def step_onto_tape(
    world: Table, action: int, row: int, states: Ints, actions: Ints, rewards: Floats, flags: Flags
) -> bool:
    """Take a step and write it down. True if it ends the episode."""
    states[row + 1], rewards[row], ending = step(world, action)
    actions[row] = action
    flags[row] |= ending
    return ending != 0


@lean
def expected_steps(successors: Ints, goals: NDArray[np.bool_], noise: float, guide: Floats, steps: Floats) -> None:
    """Iterate `steps`, in place, to the mean steps to a goal when a share `noise` of the actions is drawn at random:

        T(s) = 1 + (1 - noise) T(s'(s, a*)) + noise mean_a T(s'(s, a)),  T(goal) = 0

    a* is the first action to the state that is lowest in `guide`. As its own guide, `steps` finds the best policy.
    States from which no goal can be reached must start at infinity, and stay there. They count as 0 in the mean: only
    a cell that has just turned into a wall can lead to both kinds.
    """
    count, actions = successors.shape
    change, backward = 1.0, False
    while change > 1e-6:
        change, backward = 0.0, not backward
        for index in range(count):
            state = count - 1 - index if backward else index
            best, total = successors[state, 0], 0.0
            for action in range(actions):
                successor = successors[state, action]
                best = successor if guide[successor] < guide[best] else best
                total += steps[successor] if steps[successor] < np.inf else 0.0
            mean = 0.0 if goals[state] else 1 + (1 - noise) * steps[best] + noise * total / actions
            if mean < np.inf:
                change = max(change, abs(mean - steps[state]))
                steps[state] = mean
