"""Turns a reward into one of a few classes, so that it can be part of an outcome whatever its scale and noise.

Each move (state, action, next state) is classed by itself. While its rewards repeat, each value is a class. Rewards
that never repeat are noise, and are classed by their distance from the move's first few.
"""

import math
from typing import Any

from scd.jit import inlined, lean
from scd.models.tables.arrays import CLASS_BITS, EXACT_REWARDS

NO_PLACE = -1

_STEADY_TIES = 8  # a final reward that starts with so many does not depend on the time taken
_MIDDLE = 1 << (CLASS_BITS - 1)
_TELLING_SAMPLES = 4  # a later repeat is a chance tie of rounded numbers
_REFERENCE_SAMPLES = 8
_NEAR, _FAR = 0.7, 3.0  # in deviations


@inlined
def _is_same(one: float, other: float) -> bool:
    """Rewards that are worked out, as the difference of two running totals is, differ in their last digits."""
    return abs(one - other) <= 1e-10 * abs(other)


@inlined
def start_move(move: Any, reward: float, place: int, terminated: bool) -> None:
    move.values[0], move.mean, move.place = reward, reward, place
    move.exact = move.samples = 1
    move.timed = terminated


@inlined
def _time_explains(move: Any, reward: float, place: int) -> bool:
    """Whether a final reward only ever falls with the time taken: it then says how well the agent did.

    If that time is unknown, it could explain any reward that has varied from the start and keeps its sign.
    """
    first = move.values[0]
    move.varied |= not _is_same(reward, first)
    if place == NO_PLACE or move.place == NO_PLACE:
        move.ties += not move.varied
        return bool(move.ties < _STEADY_TIES and (reward == first or reward * first > 0))
    return bool((reward < first) == (place > move.place) and (reward > first) == (place < move.place))


@inlined
def reward_class(move: Any, reward: float, place: int) -> int:
    """`place` is the step's place in its episode, or NO_PLACE."""
    if move.timed:
        if _time_explains(move, reward, place):
            move.repeated |= reward == move.values[0]
            return 0
        move.timed = False
    if _is_same(reward, move.values[0]):
        move.repeated |= move.samples < _TELLING_SAMPLES
        return 0
    return _other_class(move, reward)


@lean
def _other_class(move: Any, reward: float) -> int:
    for index in range(1, move.exact):
        if _is_same(reward, move.values[index]):
            move.repeated |= move.samples < _TELLING_SAMPLES
            return int(move.classes[index])
    if move.repeated and move.exact < EXACT_REWARDS:
        kind = int(move.exact)
    else:
        offset, settled = reward - move.mean, move.samples == _REFERENCE_SAMPLES
        deviation = math.sqrt(move.squares / (move.samples - 1)) if move.samples > 1 else abs(offset) / 2
        distance = _distance(abs(offset) / deviation) if settled else int(abs(offset) > _NEAR * deviation)
        kind = _MIDDLE + (distance if offset > 0 else -distance) if distance or move.repeated else 0
    if move.exact < EXACT_REWARDS:
        move.values[move.exact], move.classes[move.exact] = reward, kind
        move.exact += 1
    if move.samples < _REFERENCE_SAMPLES:
        _add_sample(move, reward)
    return kind


@inlined
def _distance(deviations: float) -> int:
    """One class within _NEAR and one up to _FAR; then one for every two deviations, and past 200 for every 6% more."""
    if deviations <= _FAR:
        return int(deviations > _NEAR)
    steps = (deviations - _FAR) / 2 if deviations < 200 else 100 + 16 * math.log(deviations / 200)
    return 2 + int(min(steps, _MIDDLE - EXACT_REWARDS - 3))


@inlined
def _add_sample(move: Any, reward: float) -> None:
    move.samples += 1
    offset = reward - move.mean
    move.mean += offset / move.samples
    move.squares += offset * (reward - move.mean)
