"""A planning learner's step: choose, act, learn, sweep."""

from scd.jit import inlined, lean
from scd_client.grid.kernels import Flags, Floats, Ints
from scd_client.grid.kernels.dice import Dice, below, uniform
from scd_client.grid.kernels.habits import PLAIN, repair
from scd_client.grid.kernels.learning import observe
from scd_client.grid.kernels.model import Model, width
from scd_client.grid.kernels.options import learn_options
from scd_client.grid.kernels.planning import THRESHOLD, back_up, best_link, evaluate, floor, settle, solve, sweep
from scd_client.grid.kernels.table import Table, step_onto_tape

# A surprise is worked through before the next step, and so is whatever has misled the agent this many times.
_PATIENCE = 2
_MOST_REPAIRS = 3


@lean
def choose(model: Model, state: int, epsilon: float, dice: Dice, mending: bool) -> tuple[int, float]:
    """An action and the state's value, once options and values are fit to act on. With `mending`, a model that shows
    no way on is repaired. The action is epsilon-greedy, and drawn at random if there is no way."""
    mind, repairs = model.mind[0], _MOST_REPAIRS if mending else 0
    while True:
        if mind.stale or mind.unsettled:
            learn_options(model)
            if mind.stale:
                solve(model)
            else:
                settle(model)
            mind.stale = mind.unsettled = False
        best = best_link(model, state)
        link = model.links[best]
        lost = link.value - floor(model) <= THRESHOLD
        # An option is a long walk, and not to be set out on for a value that is about to fall.
        sets_out = best % width(model) >= model.moves.shape[1]
        if (lost and mind.outdated) or ((lost or sets_out) and mind.queued):
            mind.unsettled = True
        elif lost and repairs:
            repair(model)
            repairs -= 1
        else:
            at_random = lost or (epsilon > 0 and uniform(dice) < epsilon)
            return below(dice, model.moves.shape[1]) if at_random else link.action, link.value


@inlined
def _sweep_after(model: Model, state: int, action: int, next_state: int, changed: bool) -> None:
    mind = model.mind[0]
    if mind.stale or not (changed or mind.queued):
        return
    index = state * width(model) + action
    promised = model.links[index].value
    evaluate(model, index)
    back_up(model, next_state)
    back_up(model, state)
    mind.misled = 0 if changed else mind.misled + (model.links[index].value < promised - THRESHOLD)
    if mind.unsettled or mind.misled >= _PATIENCE:
        mind.misled, mind.unsettled = 0, True
    else:
        sweep(model, mind.budget)


@lean
def learn(model: Model, state: int, action: int, reward: float, next_state: int, flags: int) -> None:
    _sweep_after(model, state, action, next_state, observe(model, state, action, reward, next_state, flags))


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
    """Fill a tape's rows from `start` until `stop`, the end of the episode or a surprise, and return its new size."""
    mind = model.mind[0]
    for row in range(start, stop):
        action, _ = choose(model, states[row], epsilon, dice, mind.recovery != PLAIN)
        ended = step_onto_tape(world, action, row, states, actions, rewards, flags)
        changed = observe(model, states[row], action, rewards[row], states[row + 1], flags[row])
        _sweep_after(model, states[row], action, states[row + 1], changed)
        if ended or mind.corrected_at == mind.clock:
            return row + 1
    return stop
