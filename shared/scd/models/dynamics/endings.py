"""Where episodes terminate, and the bet that they now do so in other places."""

import math

import numpy as np

from scd.arrays import Floats, Singles
from scd.jit import inlined

_NEWTON_STEPS, _LONGEST_STEP, _PRIOR = 10, 2.0, 0.01
_MORE, _MORE_BY_RATE, _MOST_ODDS = 0.02, 0.5, 5  # the chance that the bet adds everywhere; and what it can win
_SURE, _GOING_ON = 0.95, 0.4  # a chance; and nats. An episode ends once, but can fail to on step after step


def log_odds(whitened: Floats, ended: Singles) -> Floats:
    """The weights of a logistic regression, by Newton's method."""
    usual, precision = (ended.sum() + 0.5) / (len(ended) + 1), _PRIOR / len(ended)
    prior = weights = whitened.sum(axis=0) * np.log(usual / (1 - usual))
    for _ in range(_NEWTON_STEPS * bool(ended.any())):
        chances = 1 / (1 + np.exp(-(whitened @ weights).clip(-12, 12)))
        curvature = (whitened.T * (chances * (1 - chances))) @ whitened + precision * np.eye(len(weights))
        step = np.linalg.solve(curvature, (ended - chances) @ whitened - precision * (weights - prior))
        weights = weights + step / max(1.0, np.sqrt(step @ step / len(ended)) / _LONGEST_STEP)
    return np.asarray(weights)


@inlined
def ending_gain(chance: float, ended: int, rate: float) -> float:
    """An episode may hover at the brink for long, where no chance is exact. So only what seemed sure is bet against."""
    if chance > _SURE:
        return -2 * _GOING_ON if ended else _GOING_ON
    more = _MORE + _MORE_BY_RATE * rate
    return math.log(1 + more / (chance + more / _MOST_ODDS)) if ended else -more
