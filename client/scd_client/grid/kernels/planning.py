"""Prioritized sweeping over moves and options (Algorithm 1, with a step size of 1):

    Q(s, a) = r + gamma^k max_a' Q(s', a')

The queue holds states, by how far their value has moved since it was last passed on (Moore and Atkeson, 1993).
"""

import numpy as np

from scd.jit import inlined, lean
from scd_client.grid.kernels.model import NONE, Model, in_doorway, width
from scd_client.grid.kernels.queue import pop, push

THRESHOLD = 1e-9


@inlined
def floor(model: Model) -> float:
    """The value of never arriving."""
    return float(model.mind[0].worst_reward / (1 - model.mind[0].gamma))


@inlined
def best_value(model: Model, state: int, row: int) -> float:
    """Over the moves, and in a doorway the options too."""
    best = -np.inf
    for index in range(state * row, state * row + (row if in_doorway(model, state) else model.moves.shape[1])):
        best = max(best, model.links[index].value)
    return best


@inlined
def _entering(model: Model, state: int) -> float:
    place, mind = model.places[state], model.mind[0]
    ahead = 0.0 if place.ends else max(place.value, mind.hope) if place.doubted else place.value
    return float(place.reward + mind.gamma * ahead)


@inlined
def _leaves_room(model: Model, index: int, row: int) -> bool:
    """Such a move is left to the option that ends with it."""
    if not in_doorway(model, model.links[index].target):
        return False
    return index % row < model.moves.shape[1] and not in_doorway(model, index // row)


@inlined
def evaluate(model: Model, index: int) -> None:
    link = model.links[index]
    if link.doubted:
        link.value = model.mind[0].hope
    elif link.target != NONE:
        onward = link.reward + link.discount * _entering(model, link.target)
        link.value = floor(model) if _leaves_room(model, index, width(model)) else onward
        model.mind[0].backups += 1


@lean
def best_link(model: Model, state: int) -> int:
    """The first of the best moves and options, so that a settled policy has one route."""
    row = width(model)
    best = state * row
    for index in range(best + 1, best + row):
        if index >= state * row + model.moves.shape[1] and not in_doorway(model, state):
            evaluate(model, index)
        if model.links[index].value > model.links[best].value + THRESHOLD:
            best = index
    return best


@lean
def unsettle(model: Model, state: int) -> None:
    """Have a change to the state's links worked through before the next step."""
    model.mind[0].unsettled = True
    push(model, state, abs(best_value(model, state, width(model)) - model.places[state].value))


@lean
def back_up(model: Model, state: int) -> None:
    """Pass a state's value on to the links that lead to it, and queue the states whose own value moves."""
    place, row, backups = model.places[state], width(model), 1
    place.value = best_value(model, state, row)
    entering, index = _entering(model, state), place.first_link
    while index != NONE:
        link = model.links[index]
        value = link.reward + link.discount * entering
        if not link.doubted and value != link.value and not _leaves_room(model, index, row):
            link.value = value
            origin = index // row
            priority = abs(best_value(model, origin, row) - model.places[origin].value)
            if priority > THRESHOLD:
                push(model, origin, priority)
        index = link.sibling
        backups += 1
    model.mind[0].backups += backups


@lean
def sweep(model: Model, budget: float) -> None:
    """Work through the queue for about `budget` backups."""
    mind = model.mind[0]
    before = mind.backups
    while mind.queued > 0 and mind.backups - before < budget:
        back_up(model, pop(model))


@inlined
def _drop_if_falling(model: Model, state: int) -> None:
    """If a state's links no longer bear out its value, put it on the floor and on the list of dropped states."""
    place, mind = model.places[state], model.mind[0]
    if best_value(model, state, width(model)) < place.value - THRESHOLD:
        place.value, model.queue[mind.dropped].listed = floor(model), state
        mind.dropped += 1


@lean
def settle(model: Model) -> None:
    """Empty the queue.

    Under plain sweeping, values that must fall prop each other up, and creep down by a step's cost each round. So
    they are first dropped to the floor, with all that rests on them. Rising from there, the best are settled first
    and each state is passed on once, as in Dijkstra's algorithm (Ramalingam and Reps, 1996).
    """
    mind, done = model.mind[0], 0
    mind.dropped = 0
    for position in range(mind.queued):
        _drop_if_falling(model, model.queue[position].state)
    while done < mind.dropped:
        index = model.places[model.queue[done].listed].first_link
        while index != NONE:
            evaluate(model, index)
            _drop_if_falling(model, index // width(model))
            index = model.links[index].sibling
        done += 1
    for done in range(mind.dropped):
        _queue_if_above_floor(model, model.queue[done].listed)
    sweep(model, np.inf)


@lean
def solve(model: Model) -> None:
    """Work out all values afresh, from the floor."""
    lowest, row = floor(model), width(model)
    model.mind[0].queued = 0
    for place in model.places:
        place.value, place.position = lowest, NONE
    for state, place in enumerate(model.places):
        for index in range(state * row, state * row + (row if in_doorway(model, state) else model.moves.shape[1])):
            evaluate(model, index)
        if place.first_link == NONE:
            place.value = best_value(model, state, row)
        else:
            _queue_if_above_floor(model, state)
    sweep(model, np.inf)


@inlined
def _queue_if_above_floor(model: Model, state: int) -> None:
    height = best_value(model, state, width(model)) - floor(model)
    if height > THRESHOLD:
        push(model, state, height)
