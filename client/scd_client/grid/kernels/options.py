"""Options: for each subgoal, the shortest known way to it from the rooms that it joins."""

import numpy as np

from scd.jit import inlined, lean
from scd_client.grid.kernels.model import NONE, Model, retarget, width


@inlined
def option_to(model: Model, state: int, subgoal: int) -> int:
    """The link from `state` to `subgoal`, or NONE. Asked for the subgoal NONE, it finds a free link."""
    row = width(model)
    for index in range(state * row + model.moves.shape[1], (state + 1) * row):
        if model.links[index].target == subgoal:
            return index
    return NONE


@lean
def outdate(model: Model, state: int) -> bool:
    """Mark the options that pass through `state`, or end there, to be learned again. True if there are any."""
    row, found = width(model), model.places[state].subgoal
    model.places[state].outdated |= found
    for index in range(state * row + model.moves.shape[1], (state + 1) * row):
        if model.links[index].target != NONE:
            found = model.places[model.links[index].target].outdated = True
    return bool(found)


@lean
def learn_options(model: Model) -> None:
    """Learn the outdated options from the model of the moves. `solve` must follow."""
    for state in range(len(model.places)):
        if model.places[state].outdated:
            _unlink(model, state)
    for state in range(len(model.places)):
        place = model.places[state]
        if place.outdated and place.subgoal:
            _search_back(model, state)
            model.mind[0].options_learned += 1
        place.outdated = False


@inlined
def _unlink(model: Model, subgoal: int) -> None:
    place, row = model.places[subgoal], width(model)
    index, place.first_link = place.first_link, NONE
    while index != NONE:
        link = model.links[index]
        following = link.sibling
        if index % row < model.moves.shape[1]:
            link.sibling, place.first_link = place.first_link, index
        else:
            link.target, link.value = NONE, -np.inf
        index = following


@inlined
def _search_back(model: Model, subgoal: int) -> None:
    """Breadth first from the subgoal, up to other subgoals. Each state gets the option's move, reward and gamma^k."""
    row, gamma, found = width(model), model.mind[0].gamma, model.queue
    found[0].listed, done, count = subgoal, 0, 1
    while done < count:
        state = found[done].listed
        place, reward, discount = model.places[state], 0.0, 1.0
        done += 1
        if state != subgoal:
            if place.subgoal or place.ends:
                continue
            rest = model.links[option_to(model, state, subgoal)]
            reward, discount = place.reward + gamma * rest.reward, gamma * rest.discount
        index = place.first_link
        while index != NONE:
            origin, action = index // row, index % row
            usable = action < model.moves.shape[1] and not model.links[index].doubted and origin != subgoal
            free = option_to(model, origin, NONE)
            if usable and free != NONE and option_to(model, origin, subgoal) == NONE:
                retarget(model, free, subgoal)
                option = model.links[free]
                option.action, option.reward, option.discount = action, reward, discount
                found[count].listed = origin
                count += 1
            model.mind[0].backups += 1
            index = model.links[index].sibling
    model.places[subgoal].reach = count
