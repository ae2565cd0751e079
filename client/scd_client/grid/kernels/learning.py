"""Fits the model to steps, and mends it when the world has changed."""

from scd.jit import inlined, lean
from scd.steps import TERMINATED, TRUNCATED
from scd_client.grid.kernels.model import NONE, Model, retarget, width
from scd_client.grid.kernels.options import outdate

PLAIN, REPAIRING, UNION = 0, 1, 2
WALLS, RUMOURS, PLACES, MOVES = 0, 1, 2, 3

# A world is taken for noisy once this share of the moves repeated within an episode, plus a few, turn out otherwise.
_NOISY_SHARE, _NOISY_COUNT = 0.02, 3


@lean
def observe(model: Model, state: int, action: int, reward: float, next_state: int, flags: int) -> bool:
    """Learn from a step. True if the model changed."""
    mind = model.mind[0]
    mind.clock += 1
    if reward < mind.worst_reward:
        mind.worst_reward, mind.stale = reward, True
    changed = _observe_move(model, state, action, next_state)
    changed |= _observe_place(model, next_state, reward, flags & TERMINATED != 0)
    if flags & (TERMINATED | TRUNCATED):
        mind.calm = mind.surprised_at <= mind.episode_began
        mind.episode_began = mind.clock
    return changed


@inlined
def _observe_move(model: Model, state: int, action: int, outcome: int) -> bool:
    """Believe an outcome at once. In a noisy world, want it twice in a row, or three times to overturn a belief."""
    mind, move, index = model.mind[0], model.moves[state, action], state * width(model) + action
    link = model.links[index]
    if move.seen_at > mind.episode_began and not mind.noisy:
        _watch_for_noise(model, outcome != move.last)
    move.streak = min(move.streak + 1, 3) if outcome == move.last else 1
    move.last, move.seen_at = outcome, mind.clock
    if outcome == link.target:
        changed, link.doubted, move.held_at = link.doubted, False, mind.clock
        return bool(changed)
    if mind.noisy and move.streak < (2 if link.doubted else 3):
        return False
    if not link.doubted:
        _be_surprised(model, state, move.held_at)
    if link.target != NONE:
        mind.rerouted_at = mind.clock
    retarget(model, index, outcome)
    link.doubted, move.held_at = False, mind.clock
    mind.revisions += 1
    outdate(model, state)
    outdate(model, outcome)
    if outcome != state:
        move.worked = outcome
    return True


@inlined
def _observe_place(model: Model, state: int, reward: float, ends: bool) -> bool:
    place = model.places[state]
    differs = place.ends != ends or place.reward != reward
    changed = differs or place.doubted or not place.seen_at
    if differs and place.seen_at:
        outdate(model, state)
        if not place.doubted:
            _be_surprised(model, state, place.seen_at)
    place.reward, place.ends, place.doubted, place.seen_at = reward, ends, False, model.mind[0].clock
    if ends:
        place.ever_ended, model.mind[0].goal_reward = True, reward
    return bool(changed)


@inlined
def _watch_for_noise(model: Model, disagrees: bool) -> None:
    mind = model.mind[0]
    mind.repeats += 1
    mind.disagreements += disagrees
    if mind.disagreements > _NOISY_COUNT + _NOISY_SHARE * mind.repeats:
        mind.noisy = mind.stale = True
        for state in range(len(model.places)):
            for action in range(model.moves.shape[1]):
                model.links[state * width(model) + action].doubted |= model.moves[state, action].streak < 2


@lean
def _be_surprised(model: Model, state: int, held_at: int) -> None:
    """Only a belief that has held since the last change shows a further one."""
    mind = model.mind[0]
    mind.surprised_at = mind.clock
    mind.stale |= outdate(model, state)
    if held_at >= mind.changed_at:
        mind.changed_at = mind.clock
        if mind.recovery == UNION:
            _assume_the_best(model)


@inlined
def _assume_the_best(model: Model) -> None:
    """Take every move that ever worked to work, and every goal to be one, but for what this very step showed."""
    mind = model.mind[0]
    mind.stale = True
    for state, place in enumerate(model.places):
        if place.ever_ended and not place.ends:
            place.ends, place.reward = True, mind.goal_reward
            outdate(model, state)
        for action in range(model.moves.shape[1]):
            move, index = model.moves[state, action], state * width(model) + action
            if move.worked != NONE and model.links[index].target == state and move.seen_at < mind.clock:
                retarget(model, index, move.worked)
                outdate(model, state)


@lean
def borrow(model: Model, other: Model) -> None:
    """Take over from `other` the moves that are untried here, and those that work there but not here."""
    for state, place in enumerate(model.places):
        if other.places[state].seen_at and not place.seen_at:
            place.reward, place.ends, place.seen_at = other.places[state].reward, other.places[state].ends, 1
        for index in range(state * width(model), state * width(model) + model.moves.shape[1]):
            mine, theirs = model.links[index], other.links[index]
            if theirs.target != NONE and theirs.target != mine.target and (mine.target == NONE or mine.target == state):
                retarget(model, index, theirs.target)
                mine.doubted = False
                model.moves[state, mine.action].worked = NONE if theirs.target == state else theirs.target
    model.mind[0].stale = True


@lean
def repair(model: Model) -> None:
    """The model shows no way to a goal: doubt the likeliest culprits among what was learned before the change."""
    mind, knows_goal = model.mind[0], False
    for place in model.places:
        knows_goal |= place.ends
    for _ in range(2):
        for suspect in (WALLS, RUMOURS, PLACES, MOVES) if knows_goal else (RUMOURS, PLACES, WALLS, MOVES):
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
    return found
