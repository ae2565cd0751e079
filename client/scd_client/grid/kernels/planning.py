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
            origin = np.uint32(index) // np.uint32(row)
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
    mind.overdue = mind.overdue + mind.backups - before if mind.queued else 0


@lean
def solve(model: Model) -> None:
    """Work out all values afresh.

    Values that must fall creep down by a step's cost each sweep. Raised from the floor instead, the best are settled
    first and each state is passed on once, as in Dijkstra's algorithm.
    """
    lowest, row = floor(model), width(model)
    model.mind[0].queued = 0
    for place in model.places:
        place.value, place.position = lowest, NONE
    for state in range(len(model.places)):
        for index in range(state * row, (state + 1) * row):
            evaluate(model, index)
        best = best_value(model, state, row)
        if model.places[state].first_link == NONE:
            model.places[state].value = best
        elif best - lowest > THRESHOLD:
            push(model, state, best - lowest)
    sweep(model, _UNLIMITED)
