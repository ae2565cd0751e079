"""Q-learning (Watkins, 1989): Q(s, a) += alpha (r + gamma max_a' Q(s', a') - Q(s, a))."""

from typing import NamedTuple

from scd.jit import inlined, lean
from scd.steps import TERMINATED
from scd_client.grid.kernels import Flags, Floats, Ints
from scd_client.grid.kernels.dice import Dice, below, uniform
from scd_client.grid.kernels.table import Table, step_onto_tape


class Values(NamedTuple):
    q: Floats  # (states, actions)
    alpha: float
    gamma: float


@inlined
def _greedy(values: Values, state: int) -> int:
    best = 0
    for action in range(1, values.q.shape[1]):
        if values.q[state, action] > values.q[state, best]:
            best = action
    return best


@lean
def choose(values: Values, state: int, epsilon: float, dice: Dice) -> int:
    """Epsilon-greedy, and at random in a state where nothing has been learned."""
    blank = True
    for action in range(values.q.shape[1]):
        blank &= values.q[state, action] == 0
    if blank or (epsilon > 0 and uniform(dice) < epsilon):
        return below(dice, values.q.shape[1])
    return _greedy(values, state)


@lean
def learn(values: Values, state: int, action: int, reward: float, next_state: int, flags: int) -> None:
    ahead = 0.0 if flags & TERMINATED else values.q[next_state, _greedy(values, next_state)]
    values.q[state, action] += values.alpha * (reward + values.gamma * ahead - values.q[state, action])


@lean
def replay(values: Values, states: Ints, actions: Ints, rewards: Floats, next_states: Ints, flags: Flags) -> None:
    for row in range(len(flags)):
        learn(values, states[row], actions[row], rewards[row], next_states[row], flags[row])


@lean
def advance(
    values: Values,
    world: Table,
    states: Ints,
    actions: Ints,
    rewards: Floats,
    flags: Flags,
    start: int,
    stop: int,
    epsilon: float,
    dice: Dice,
) -> int:
    """Fill a tape's rows from `start` until `stop` or the end of the episode, and return its new size."""
    for row in range(start, stop):
        action = choose(values, states[row], epsilon, dice)
        ended = step_onto_tape(world, action, row, states, actions, rewards, flags)
        learn(values, states[row], action, rewards[row], states[row + 1], flags[row])
        if ended:
            return row + 1
    return stop
