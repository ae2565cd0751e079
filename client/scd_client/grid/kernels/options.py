"""Options: for each doorway, the shortest known way to it from the rooms that it joins."""

import numpy as np

from scd.jit import inlined, lean
from scd_client.grid.kernels.model import NONE, Model, in_doorway, retarget, width
from scd_client.grid.kernels.planning import THRESHOLD, evaluate, unsettle


@inlined
def _option_to(model: Model, state: int, doorway: int) -> int:
    """The link from `state` to `doorway`, or else a free one, or else NONE."""
    row, free = width(model), NONE
    for index in range(state * row + model.moves.shape[1], (state + 1) * row):
        target = model.links[index].target
        if target == NONE:
            free = index if free == NONE else free
        elif model.places[target].doorway == doorway:
            return index
    return free


@inlined
def _outdate_way_to(model: Model, state: int) -> None:
    model.places[state].outdated = model.mind[0].outdated = True


@lean
def _reconsider(model: Model, state: int, action: int) -> None:
    """A move has changed: outdate the options that take it, and those that it could shorten."""
    row, doorway = width(model), model.places[state].doorway
    target = model.links[state * row + action].target
    if in_doorway(model, target) and model.places[target].doorway != doorway:
        _outdate_way_to(model, target)
    for slot in range(model.moves.shape[1], row):
        own, onward = model.links[state * row + slot], model.links[target * row + slot]
        if own.target != NONE and own.action == action:
            _outdate_way_to(model, own.target)
            model.mind[0].unsettled = True
        if onward.target == NONE or in_doorway(model, target) or model.places[target].ends:
            continue
        own = model.links[_option_to(model, state, model.places[onward.target].doorway)]
        shorter = own.target == NONE or own.discount < model.mind[0].gamma * onward.discount - THRESHOLD
        if shorter and model.places[onward.target].doorway != doorway:
            _outdate_way_to(model, onward.target)


@lean
def reroute(model: Model, state: int, action: int, target: int) -> None:
    """Give a move another target. A doorway that this cuts in two is one no more."""
    index, doorway = state * width(model) + action, model.places[state].doorway
    before = model.links[index].target
    if doorway != NONE and before not in (NONE, state) and model.places[before].doorway == doorway:
        dissolve(model, state)
    retarget(model, index, target)
    _reconsider(model, state, action)


@inlined
def reconsider_entering(model: Model, state: int) -> None:
    """The state's reward or ending has changed."""
    row, index = width(model), model.places[state].first_link
    while index != NONE and row > model.moves.shape[1]:
        if index % row < model.moves.shape[1]:
            _reconsider(model, index // row, index % row)
        index = model.links[index].sibling


@lean
def reassigned(model: Model, state: int) -> None:
    """The state has joined or left a doorway. Only the options and values of the rooms beside it are affected."""
    place, row = model.places[state], width(model)
    _outdate_way_to(model, state)
    for index in range(state * row + model.moves.shape[1], (state + 1) * row):
        if model.links[index].target != NONE:
            _outdate_way_to(model, model.links[index].target)
    unsettle(model, state)
    index = place.first_link
    while index != NONE:
        evaluate(model, index)
        unsettle(model, index // row)
        index = model.links[index].sibling


@inlined
def dissolve(model: Model, state: int) -> None:
    while in_doorway(model, state):
        beside = model.places[state].beside
        model.places[state].doorway, model.places[state].beside = NONE, state
        reassigned(model, state)
        state = beside


@lean
def learn_options(model: Model) -> None:
    """Learn the outdated options from the model of the moves. `settle` or `solve` must follow."""
    mind = model.mind[0]
    while mind.outdated:
        mind.outdated = False
        for state, place in enumerate(model.places):
            if place.outdated:
                _unlink(model, state)
                cell = place.beside
                while cell != state:
                    _unlink(model, cell)
                    cell = model.places[cell].beside
        for state, place in enumerate(model.places):
            # A doorway that is dissolved outdates further options, which must first be unlinked.
            if place.outdated and not mind.outdated:
                place.outdated = False
                if in_doorway(model, state) and not _search_back(model, state):
                    dissolve(model, state)


@lean
def _unlink(model: Model, state: int) -> None:
    """Drop the options that end in `state`."""
    place, row = model.places[state], width(model)
    lists = place.first_link, place.first_option
    place.first_link = place.first_option = NONE
    for index in lists:
        while index != NONE:
            link = model.links[index]
            following = link.sibling
            if index % row < model.moves.shape[1]:
                link.sibling, place.first_link = place.first_link, index
            else:
                link.target, link.value = NONE, -np.inf
                if in_doorway(model, index // row):
                    unsettle(model, index // row)
            index = following


@inlined
def _search_back(model: Model, cell: int) -> bool:
    """Breadth first from the doorway of `cell`, up to other doorways. Each state gets the option's move, reward and
    gamma^k. False if one has no room for a further option."""
    row, mind, found, doorway = width(model), model.mind[0], model.queue, model.places[cell].doorway
    done = count = 0
    while count == 0 or cell != found[0].listed:
        found[count].listed, model.places[cell].outdated = cell, False
        cell, count = model.places[cell].beside, count + 1
    mind.options_learned += 1
    while done < count:
        end = state = found[done].listed
        place, reward, discount = model.places[state], 0.0, 1.0
        done += 1
        if place.doorway != doorway:
            rest = model.links[_option_to(model, state, doorway)]
            end, reward, discount = rest.target, place.reward + mind.gamma * rest.reward, mind.gamma * rest.discount
        index = place.first_link
        while index != NONE:
            origin, action = index // row, index % row
            index = model.links[index].sibling
            if action >= model.moves.shape[1] or model.places[origin].doorway == doorway:
                continue
            mind.backups += 1
            slot = _option_to(model, origin, doorway)
            if slot == NONE:
                return False
            option = model.links[slot]
            if option.target == NONE:
                option.action, option.reward, option.discount = action, reward, discount
                _link(model, slot, end)
                if not (in_doorway(model, origin) or model.places[origin].ends):
                    found[count].listed, count = origin, count + 1
    return True


@inlined
def _link(model: Model, index: int, end: int) -> None:
    """Only the options between doorways take part in sweeping."""
    option, origin = model.links[index], index // width(model)
    if in_doorway(model, origin):
        retarget(model, index, end)
        evaluate(model, index)
        unsettle(model, origin)
    else:
        option.target, option.sibling, model.places[end].first_option = end, model.places[end].first_option, index
