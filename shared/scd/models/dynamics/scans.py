"""What a whole run of steps says against each output, beyond the sums of its signals."""

import numpy as np

from scd.arrays import Floats, Singles
from scd.jit import direct, lean
from scd.models.dynamics.prediction import Predictions

_BURST_PRICE = 10.0  # nats
_RIDGE = 0.1


def scanned(wider: Singles, shifts: Singles, found: Predictions, slack: Floats) -> Floats:
    """In nats. By step and output: the gains of the bet on larger errors, and the scores of a shift."""
    bursts = np.empty(len(slack))
    direct(_bursts)(np.ascontiguousarray(wider.T), bursts)
    return np.maximum(bursts, _pattern(np.nan_to_num(shifts), found, slack))


@lean
def _bursts(gains: Singles, bursts: Floats) -> None:
    """The most that a bet wins if it may pick its stretches, at a price for each.

    A change in a place that is seldom passed through is lost in a sum over all steps.
    """
    for output in range(len(bursts)):
        idle, betting = 0.0, -_BURST_PRICE
        for gain in gains[output]:
            betting = max(betting, idle - _BURST_PRICE) + gain
            idle = max(idle, betting)
        bursts[output] = idle


def _pattern(shifts: Singles, found: Predictions, slack: Floats) -> Floats:
    """How well states and actions foretell the errors. A push one way here and the other way there sums to nothing."""
    features = np.hstack([np.ones((len(shifts), 1)), found.states, found.states**2, found.actions])
    moments, gram = features.T @ shifts, features.T @ features + _RIDGE * np.eye(features.shape[1])
    size = np.sqrt((moments * np.linalg.solve(gram, moments)).sum(axis=0).clip(0))
    return np.asarray((size - slack * np.sqrt(len(shifts))).clip(0) ** 2 / 2 - len(gram))
