"""What a planning learner does about a changed world by itself, with no verdict."""

from scd.jit import inlined, lean
from scd_client.grid.kernels.model import NONE, Model, width
from scd_client.grid.kernels.options import reroute
from scd_client.grid.kernels.planning import back_up, evaluate, unsettle

PLAIN, REPAIRING, UNION = 0, 1, 2
WALLS, RUMOURS, PLACES, MOVES = 0, 1, 2, 3


@lean
def reopen_moves(model: Model) -> None:
    """Take every move that ever worked to work, but for what this very step showed."""
    for state in range(len(model.places)):
        for action in range(model.moves.shape[1]):
            move, index = model.moves[state, action], state * width(model) + action
            if move.worked != NONE and model.links[index].target == state and move.seen_at < model.mind[0].clock:
                reroute(model, state, action, move.worked)
                evaluate(model, index)
                unsettle(model, state)


@inlined
def recall_goals(model: Model) -> None:
    for state, place in enumerate(model.places):
        if place.rumoured and not place.ends and place.seen_at < model.mind[0].clock:
            place.doubted = True
            back_up(model, state)


@lean
def doubt_move(model: Model, state: int, action: int) -> None:
    link = model.links[state * width(model) + action]
    link.doubted, link.value = True, model.mind[0].hope
    unsettle(model, state)


@lean
def doubt_wall(model: Model, state: int, action: int, before: int) -> None:
    """A door may have moved along its wall. Try each move there again that was last made `before` that time."""
    row = width(model)
    for sideways in range(model.moves.shape[1]):
        cell = state
        for _ in range(0 if sideways == action else len(model.places)):  # a wall may go round
            last, cell = cell, model.links[cell * row + sideways].target
            if cell in (NONE, last, state) or model.links[cell * row + action].target != cell:
                break
            if model.moves[cell, action].held_at < before:
                doubt_move(model, cell, action)


@inlined
def stop_looking(model: Model) -> None:
    """As many goals have been found as went missing."""
    for state, place in enumerate(model.places):
        if place.doubted:
            place.doubted, model.mind[0].unsettled = False, True
            back_up(model, state)


@lean
def repair(model: Model) -> None:
    """The model shows no way to a goal: doubt the likeliest culprits among what was learned before the change."""
    mind = model.mind[0]
    for _ in range(2):
        for suspect in (WALLS, RUMOURS, PLACES, MOVES) if mind.endings else (RUMOURS, PLACES, WALLS, MOVES):
            if _doubt(model, suspect, mind.changed_at):
                return
        # All of that has been tried again, so the world has changed once more.
        mind.changed_at = mind.clock


@inlined
def _doubt(model: Model, suspect: int, before: int) -> bool:
    found = False
    for state, place in enumerate(model.places):
        if suspect in (RUMOURS, PLACES):
            old = 0 < place.seen_at < before and not (place.ends or place.doubted)
            if old and (suspect == PLACES or place.rumoured):
                found = place.doubted = True
            continue
        for action in range(model.moves.shape[1]):
            link = model.links[state * width(model) + action]
            old = model.moves[state, action].held_at < before and not link.doubted
            if old and (suspect == MOVES or link.target == state):
                found = link.doubted = True
    model.mind[0].stale |= found
    return found
