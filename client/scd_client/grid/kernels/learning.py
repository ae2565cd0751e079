"""Fits the model to steps."""

from scd.jit import inlined, lean
from scd.steps import TERMINATED, TRUNCATED
from scd_client.grid.kernels.habits import UNION, doubt_wall, recall_goals, reopen_moves, stop_looking
from scd_client.grid.kernels.model import NONE, Model, width
from scd_client.grid.kernels.options import reconsider_entering, reroute
from scd_client.grid.kernels.wall_search import pace_search

# A world is taken for noisy once this share of the moves repeated within an episode, plus a few, turn out otherwise.
_NOISY_SHARE, _NOISY_COUNT = 0.02, 3


@lean
def observe(model: Model, state: int, action: int, reward: float, next_state: int, flags: int) -> bool:
    """Learn from a step. True if the model changed."""
    mind = model.mind[0]
    if mind.clock == mind.episode_began:
        mind.start = state
    mind.clock += 1
    if not mind.worst_reward <= reward <= mind.best_reward:
        mind.worst_reward, mind.best_reward = min(mind.worst_reward, reward), max(mind.best_reward, reward)
        mind.hope, mind.stale = mind.best_reward, True
    changed = _observe_move(model, state, action, next_state)
    changed |= _observe_place(model, next_state, reward, flags & TERMINATED != 0)
    if mind.recovery == UNION and mind.changed_at and mind.paced < mind.revisions:
        pace_search(model)
    if flags & (TERMINATED | TRUNCATED):
        mind.episode_began = mind.clock
        mind.unsettled |= mind.outdated
    return changed


@inlined
def _observe_move(model: Model, state: int, action: int, outcome: int) -> bool:
    """Believe an outcome at once. In a noisy world, want it twice in a row, or three times to overturn a belief."""
    mind, move, index = model.mind[0], model.moves[state, action], state * width(model) + action
    link = model.links[index]
    if move.seen_at > mind.episode_began and not mind.noisy:
        _watch_for_noise(model, outcome != move.last)
    move.streak = min(move.streak + 1, 3) if outcome == move.last else 1
    move.last, move.seen_at, move.postponed_at = outcome, mind.clock, 0
    if outcome == link.target:
        changed, link.doubted, move.held_at = link.doubted, False, mind.clock
        return bool(changed)
    if mind.noisy and move.streak < (2 if link.doubted else 3):
        return False
    if not link.doubted:
        _be_surprised(model, move.held_at)
        if mind.recovery == UNION and outcome == state and not move.failed:
            doubt_wall(model, state, action, mind.changed_at)
    if link.target != NONE:
        mind.corrected_at = mind.clock
    reroute(model, state, action, outcome)
    link.doubted, move.held_at = False, mind.clock
    mind.revisions += 1
    if outcome == state:
        move.failed = True
    else:
        move.worked = outcome
    return True


@inlined
def _observe_place(model: Model, state: int, reward: float, ends: bool) -> bool:
    mind, place = model.mind[0], model.places[state]
    seen_at, doubted, differs = place.seen_at, place.doubted, place.ends != ends or place.reward != reward
    mind.endings += int(ends) - int(place.ends)
    place.reward, place.ends, place.doubted, place.seen_at = reward, ends, False, mind.clock
    if differs:
        reconsider_entering(model, state)
        if seen_at and not doubted:
            _be_surprised(model, seen_at)
        if ends and mind.recovery == UNION:
            place.rumoured = True
            if mind.endings >= mind.most_endings:
                stop_looking(model)
            mind.most_endings = max(mind.most_endings, mind.endings)
    return bool(differs or doubted or not seen_at)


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
def _be_surprised(model: Model, held_at: int) -> None:
    """Only a belief that has held since the last change shows a further one."""
    mind = model.mind[0]
    mind.corrected_at, mind.unsettled = mind.clock, True
    if held_at >= mind.changed_at:
        mind.changed_at = mind.clock
        if mind.recovery == UNION:
            reopen_moves(model)
            recall_goals(model)
