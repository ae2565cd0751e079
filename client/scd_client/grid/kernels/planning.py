"""Prioritized sweeping over moves and options (Algorithm 1, with a step size of 1):

    Q(s, a) = r + gamma^k max_a' Q(s', a')

The queue holds states, by how far their value has moved since it was last passed on (Moore and Atkeson, 1993).
"""

import numpy as np

from scd.jit import inlined, lean
from scd_client.grid.kernels.model import NONE, Model, width
from scd_client.grid.kernels.queue import pop, push

THRESHOLD = 1e-9
_UNLIMITED = 2**62


@inlined
def floor(model: Model) -> float:
    """The value of never arriving."""
    return float(model.mind[0].worst_reward / (1 - model.mind[0].gamma))


@inlined
def best_value(model: Model, state: int, row: int) -> float:
    best = -np.inf
    for index in range(state * row, (state + 1) * row):
        best = max(best, model.links[index].value)
    return best


@inlined
def _origin(index: int, row: int) -> int:
    """The state that a link leaves. Unsigned division is the quicker."""
    return int(np.uint32(index) // np.uint32(row))


@inlined
def _entering(model: Model, state: int) -> float:
    place = model.places[state]
    ahead = 0.0 if place.ends else max(place.value, 0.0) if place.doubted else place.value
    return float(place.reward + model.mind[0].gamma * ahead)


@inlined
def evaluate(model: Model, index: int) -> None:
    link = model.links[index]
    if link.doubted:
        link.value = 0.0
    elif link.target != NONE:
        link.value = link.reward + link.discount * _entering(model, link.target)


@lean
def back_up(model: Model, state: int) -> None:
    """Pass a state's value on to the links that lead to it, and queue the states whose own value moves."""
    place, row, backups = model.places[state], width(model), 1
    place.value = best_value(model, state, row)
    entering, index = _entering(model, state), place.first_link
    while index != NONE:
        link = model.links[index]
        value = link.reward + link.discount * entering
        if not link.doubted and value != link.value:
            link.value = value
            origin = _origin(index, row)
            priority = abs(best_value(model, origin, row) - model.places[origin].value)
            if priority > THRESHOLD:
                push(model, origin, priority)
        index = link.sibling
        backups += 1
    model.mind[0].backups += backups


@lean
def sweep(model: Model, budget: int) -> None:
    """Work through the queue for about `budget` backups."""
    mind = model.mind[0]
    before = mind.backups
    while mind.queued > 0 and mind.backups - before < budget:
        back_up(model, pop(model))


@inlined
def _drop_if_falling(model: Model, state: int, dropped: int) -> int:
    """If a state's links no longer bear out its value, put it on the floor and on the list of `dropped` states."""
    place = model.places[state]
    if best_value(model, state, width(model)) >= place.value - THRESHOLD:
        return dropped
    place.value, model.queue[dropped].listed = floor(model), state
    return dropped + 1


@lean
def settle(model: Model) -> None:
    """Empty the queue.

    Under plain sweeping, values that must fall prop each other up, and creep down by a step's cost each round. So
    they are first dropped to the floor, with all that rests on them. Rising from there, the best are settled first
    and each state is passed on once, as in Dijkstra's algorithm (Ramalingam and Reps, 1996).
    """
    row, dropped, done = width(model), 0, 0
    for position in range(model.mind[0].queued):
        dropped = _drop_if_falling(model, model.queue[position].state, dropped)
    while done < dropped:
        index = model.places[model.queue[done].listed].first_link
        while index != NONE:
            evaluate(model, index)
            dropped = _drop_if_falling(model, _origin(index, row), dropped)
            index = model.links[index].sibling
            model.mind[0].backups += 1
        done += 1
    for done in range(dropped):
        _queue_if_above_floor(model, model.queue[done].listed)
    sweep(model, _UNLIMITED)


@lean
def solve(model: Model) -> None:
    """Work out all values afresh, from the floor."""
    lowest, row = floor(model), width(model)
    model.mind[0].queued = 0
    for place in model.places:
        place.value, place.position = lowest, NONE
    for state, place in enumerate(model.places):
        for index in range(state * row, (state + 1) * row):
            evaluate(model, index)
        if place.first_link == NONE:
            place.value = best_value(model, state, row)
        else:
            _queue_if_above_floor(model, state)
    sweep(model, _UNLIMITED)


@inlined
def _queue_if_above_floor(model: Model, state: int) -> None:
    height = best_value(model, state, width(model)) - floor(model)
    if height > THRESHOLD:
        push(model, state, height)
