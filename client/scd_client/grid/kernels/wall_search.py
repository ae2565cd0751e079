"""Puts off the search for openings in old walls, for as long as none of them could shorten the way."""

from scd.jit import inlined, lean
from scd_client.grid.kernels.habits import doubt_move
from scd_client.grid.kernels.model import NONE, Model, width
from scd_client.grid.kernels.planning import evaluate, unsettle

_STATES_A_STEP = 128  # a look takes in every state, so on a large map it waits for more steps


@inlined
def _undoing(model: Model, state: int, target: int) -> int:
    """The actions that lead back from `target`, as bits."""
    bits = 0
    for action in range(model.moves.shape[1]):
        bits |= (model.links[target * width(model) + action].target == state) << action
    return bits


@inlined
def _has_direct_way(model: Model) -> bool:
    """Whether a goal is reached without an action that undoes an earlier one. A breadth-first search."""
    for place in model.places:
        place.backward = NONE
    model.queue[0].listed, done, listed = model.mind[0].start, 0, 1
    model.places[model.mind[0].start].backward = 0
    while done < listed:
        state = model.queue[done].listed
        place, done = model.places[state], done + 1
        if place.ends:
            return True
        for action in range(model.moves.shape[1]):
            target = model.links[state * width(model) + action].target
            if target != NONE and model.places[target].backward == NONE and not place.backward >> action & 1:
                model.places[target].backward = place.backward | _undoing(model, state, target)
                model.queue[listed].listed, listed = target, listed + 1
    return False


@lean
def pace_search(model: Model) -> None:
    mind = model.mind[0]
    if (mind.clock - mind.paced_at) * _STATES_A_STEP < len(model.places):
        return
    mind.paced, mind.paced_at, is_content = mind.revisions, mind.clock, _has_direct_way(model)
    for state in range(len(model.places)):
        for action in range(model.moves.shape[1]):
            move, index = model.moves[state, action], state * width(model) + action
            link = model.links[index]
            if is_content and link.doubted and link.target == state:
                move.postponed_at, link.doubted = max(move.postponed_at, mind.clock), False
                evaluate(model, index)
                unsettle(model, state)
            elif not (is_content or link.doubted) and move.postponed_at >= mind.changed_at:
                doubt_move(model, state, action)
