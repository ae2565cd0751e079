"""Paces the search for openings in old walls, by the shortest way that the learner has ever had."""

from scd.jit import inlined, lean
from scd_client.grid.kernels.habits import doubt_move
from scd_client.grid.kernels.model import NONE, Model, width
from scd_client.grid.kernels.planning import evaluate, unsettle


@lean
def _nearest_goal(model: Model) -> int:
    """Or NONE. A breadth-first search from the start, which leaves its `distance`."""
    for place in model.places:
        place.distance = NONE
    model.queue[0].listed, done, listed = model.mind[0].start, 0, 1
    model.places[model.mind[0].start].distance = 0
    while done < listed:
        state = model.queue[done].listed
        place, done = model.places[state], done + 1
        if place.ends:
            return int(state)
        for action in range(model.moves.shape[1]):
            target = model.links[state * width(model) + action].target
            if target != NONE and model.places[target].distance == NONE:
                model.places[target].distance, model.queue[listed].listed = place.distance + 1, target
                listed += 1
    return NONE


@inlined
def measure_way(model: Model) -> None:
    """After an episode that has borne the model out."""
    model.mind[0].measured = model.mind[0].revisions
    goal = _nearest_goal(model)
    if goal != NONE:
        place = model.places[goal]
        place.nearest = min(place.nearest, place.distance) if place.nearest else place.distance


@lean
def pace_search(model: Model) -> None:
    """Walls are worth trying again only while the way is longer than it has been."""
    mind, goal = model.mind[0], _nearest_goal(model)
    is_content = goal != NONE and model.places[goal].distance <= model.places[goal].nearest
    for state in range(len(model.places)):
        for action in range(model.moves.shape[1]):
            move, index = model.moves[state, action], state * width(model) + action
            if is_content and model.links[index].doubted and model.links[index].target == state:
                move.postponed_at, model.links[index].doubted = max(move.postponed_at, mind.clock), False
                evaluate(model, index)
                unsettle(model, state)
            elif not is_content and move.postponed_at >= mind.changed_at:
                doubt_move(model, state, action)
