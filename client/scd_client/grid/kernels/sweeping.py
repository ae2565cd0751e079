"""A planning learner's step: choose, act, learn, sweep."""

from math import sqrt

from scd.jit import inlined, lean
from scd_client.grid.kernels import Flags, Floats, Ints
from scd_client.grid.kernels.dice import Dice, below, uniform
from scd_client.grid.kernels.learning import PLAIN, observe, repair
from scd_client.grid.kernels.model import NONE, Model, width
from scd_client.grid.kernels.options import learn_options, option_to
from scd_client.grid.kernels.planning import THRESHOLD, back_up, best_value, evaluate, floor, settle, solve, sweep
from scd_client.grid.kernels.table import Table, step_onto_tape

# A surprise is worked through before the next step, and so is whatever has misled the agent this many times.
_PATIENCE = 2
_CHAINING = 0.5
_ROOMS_AN_OPTION = 2


@lean
def refresh(model: Model) -> None:
    """Bring stale options and values up to date."""
    mind = model.mind[0]
    if mind.stale:
        learn_options(model)
        solve(model)
        mind.stale = False


@lean
def mend(model: Model, state: int) -> None:
    """Repair the refreshed model until it shows a way on from `state`."""
    mind = model.mind[0]
    if mind.recovery != PLAIN and mind.worst_reward < 0:
        for _ in range(3):
            if best_value(model, state, width(model)) - floor(model) > THRESHOLD:
                return
            repair(model)
            solve(model)


@lean
def choose(model: Model, state: int, epsilon: float, dice: Dice) -> int:
    """Epsilon-greedy. The first of the best links is taken, so a settled policy has one route."""
    if epsilon > 0 and uniform(dice) < epsilon:
        return below(dice, model.moves.shape[1])
    row = width(model)
    best = best_value(model, state, row)
    if best - floor(model) <= THRESHOLD:
        return _wander(model, state, dice)
    model.mind[0].pursued, model.mind[0].stride = NONE, 0
    index = state * row
    while model.links[index].value < best - THRESHOLD:
        index += 1
    return int(model.links[index].action)


@inlined
def _wander(model: Model, state: int, dice: Dice) -> int:
    """With no reward in sight: go on with the running option, or else try an untried move, or else draw at random.

    Options taken as often as moves would keep the agent in the doorways. So it takes a few in a row, strides into the
    room beyond the last, and walks at random for about as many steps as a room has cells.
    """
    mind, actions = model.mind[0], model.moves.shape[1]
    option = NONE if mind.pursued == NONE else option_to(model, state, mind.pursued)
    if option == NONE and mind.pursued == state:
        option = _option_to_oldest(model, state) if uniform(dice) < _CHAINING else NONE
        mind.stride = int(sqrt(model.places[state].reach / 8))
    elif option == NONE and mind.stride == 0:
        drawn = below(dice, actions)
        for turn in range(actions):
            if model.links[state * width(model) + (drawn + turn) % actions].target == NONE:
                return int((drawn + turn) % actions)
        option = _option_to_oldest(model, state)
        if option == NONE or uniform(dice) * model.places[model.links[option].target].reach >= _ROOMS_AN_OPTION:
            mind.pursued = NONE
            return drawn
    if option == NONE:
        mind.pursued, mind.stride = NONE, max(mind.stride - 1, 0)
    else:
        mind.pursued, mind.heading = model.links[option].target, model.links[option].action
    return int(mind.heading)


@inlined
def _option_to_oldest(model: Model, state: int) -> int:
    """The option whose subgoal was seen longest ago, or NONE."""
    oldest, seen_at, row = NONE, model.mind[0].clock + 1, width(model)
    for index in range(state * row + model.moves.shape[1], (state + 1) * row):
        subgoal = model.links[index].target
        if subgoal != NONE and model.places[subgoal].seen_at < seen_at:
            oldest, seen_at = index, model.places[subgoal].seen_at
    return oldest


@lean
def learn(model: Model, state: int, action: int, reward: float, next_state: int, flags: int) -> None:
    mind = model.mind[0]
    changed = observe(model, state, action, reward, next_state, flags)
    if mind.stale or not (changed or mind.queued):
        return
    index = state * width(model) + action
    promised = model.links[index].value
    evaluate(model, index)
    back_up(model, next_state)
    back_up(model, state)
    mind.misled = 0 if changed else mind.misled + (model.links[index].value < promised - THRESHOLD)
    if mind.surprised_at == mind.clock or mind.misled >= _PATIENCE:
        mind.misled = 0
        settle(model)
    else:
        sweep(model, mind.budget)


@lean
def replay(model: Model, states: Ints, actions: Ints, rewards: Floats, next_states: Ints, flags: Flags) -> None:
    """Learn from recorded steps, and leave the planning until values are needed."""
    for row in range(len(flags)):
        model.mind[0].stale |= observe(model, states[row], actions[row], rewards[row], next_states[row], flags[row])


@lean
def advance(
    model: Model,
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
        refresh(model)
        mend(model, states[row])
        action = choose(model, states[row], epsilon, dice)
        ended = step_onto_tape(world, action, row, states, actions, rewards, flags)
        learn(model, states[row], action, rewards[row], states[row + 1], flags[row])
        if ended:
            return row + 1
    return stop
