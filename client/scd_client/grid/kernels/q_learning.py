"""Q-learning (Watkins, 1989), with options if there are doorways:

    Q(s, a) += alpha (r + gamma V(s') - Q(s, a)),   V(s) = max(max_a Q(s, a), max_o R(s, o) + D(s, o) V(doorway of o))

Each step also teaches every option that can go on from s' its reward R and discount D, whichever policy chose the
step (intra-option learning: Sutton, Precup and Singh, 1999). These outlast a goal, so once a doorway has a value, the
whole room behind it has one. A move's latest target serves to explore and to find doorways, never to update a value.
"""

from typing import NamedTuple

import numpy as np

from scd.jit import inlined, lean
from scd.steps import TERMINATED
from scd_client.grid.kernels import Flags, Floats, Ints, Records, record
from scd_client.grid.kernels.dice import Dice, below, uniform
from scd_client.grid.kernels.model import NONE
from scd_client.grid.kernels.table import Table, step_onto_tape

MOVE = record(value="f8", target="i8")
OPTION = record(reward="f8", discount="f8", target="i8", action="i8")
PLACE = record(value="f8", seen_at="i8", doorway="i8", ends="?")  # V(s), as of the last visit
MIND = record(alpha="f8", gamma="f8", clock="i8", backups="i8", revisions="i8", starts_over="?")


class Values(NamedTuple):
    moves: Records  # (states, actions) of MOVE
    options: Records  # (states, options) of OPTION
    places: Records  # (states,) of PLACE
    mind: Records  # (1,) of MIND


def blank_values(states: int, actions: int, options: int) -> Values:
    parts = (((states, actions), MOVE), ((states, options), OPTION), (states, PLACE), (1, MIND))
    values = Values(*(np.zeros(shape, kind) for shape, kind in parts))
    values.moves["target"] = values.options["target"] = values.places["doorway"] = NONE
    return values


@lean
def best(values: Values, state: int) -> tuple[float, int]:
    """V(s), and the first action that gives it."""
    value, action = -np.inf, 0
    for each, move in enumerate(values.moves[state]):
        if move.value > value:
            value, action = move.value, each
    for option in values.options[state]:
        if option.target != NONE:
            values.mind[0].backups += 1
            onward = option.reward + option.discount * values.places[option.target].value
            if onward > value:
                value, action = onward, option.action
    return value, action


@lean
def choose(values: Values, state: int, epsilon: float, dice: Dice) -> int:
    """Epsilon-greedy. With nothing learned: an untried move, or else the one to the state seen longest ago."""
    actions = values.moves.shape[1]
    if epsilon > 0 and uniform(dice) < epsilon:
        return below(dice, actions)
    value, action = best(values, state)
    blank = value == 0
    for move in values.moves[state]:
        blank &= move.value == 0
    if blank:
        first, oldest = below(dice, actions), values.mind[0].clock + 1
        for turn in range(actions):
            target = values.moves[state, (first + turn) % actions].target
            seen_at = -1 if target == NONE else values.places[target].seen_at
            if seen_at < oldest:
                oldest, action = seen_at, (first + turn) % actions
    return action


@lean
def learn(values: Values, state: int, action: int, reward: float, next_state: int, flags: int) -> None:
    mind, move, place = values.mind[0], values.moves[state, action], values.places[next_state]
    ends = flags & TERMINATED != 0
    if mind.starts_over and place.ends and not ends:
        for each, other in enumerate(values.places):
            other.value = 0.0
            for stale in values.moves[each]:
                stale.value = 0.0
    mind.clock, mind.backups = mind.clock + 1, mind.backups + 1
    mind.revisions += move.target != next_state
    move.target, place.seen_at, place.ends = next_state, mind.clock, ends
    place.value = 0.0 if ends else best(values, next_state)[0]
    move.value += mind.alpha * (reward + mind.gamma * place.value - move.value)
    if place.doorway != NONE and not ends:
        _teach(values, state, action, next_state, reward, mind.gamma)
    for onward in values.options[next_state]:
        if onward.target != NONE and place.doorway == NONE and not ends:
            _teach(
                values, state, action, onward.target, reward + mind.gamma * onward.reward, mind.gamma * onward.discount
            )


@inlined
def _teach(values: Values, state: int, action: int, target: int, reward: float, discount: float) -> None:
    """The step leads on to `target`. The option there moves toward that if it takes this action, and switches to this
    action if that is quicker."""
    doorway, alpha, slot = values.places[target].doorway, values.mind[0].alpha, NONE
    for each, option in enumerate(values.options[state]):
        if option.target != NONE and values.places[option.target].doorway == doorway:
            slot = each
            break
        if option.target == NONE and slot == NONE:
            slot = each
    if slot == NONE or values.places[state].doorway == doorway:
        return
    option = values.options[state, slot]
    values.mind[0].backups += 1
    if option.target != NONE and option.action == action:
        option.target = target
        option.reward += alpha * (reward - option.reward)
        option.discount += alpha * (discount - option.discount)
    elif option.target == NONE or discount > option.discount:
        option.target, option.action, option.reward, option.discount = target, action, reward, discount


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
