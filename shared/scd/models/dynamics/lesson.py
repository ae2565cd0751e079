"""A context's steps as a fit learns from them: in its units, and with most weight on places that are seldom seen."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, Singles
from scd.models.dynamics.inputs import Inputs, Units
from scd.models.dynamics.robust import quantile

GLITCH = 1e4
"""Spreads of an output, at which a step teaches nothing."""

_MOST_GLITCHES = 0.05  # of the steps
_SOLVED_ROWS = 2048
_COMMON_STEPS = 600  # what all the steps in one place are worth together


class Steps(NamedTuple):
    inputs: Floats
    """States and actions."""
    outputs: Floats
    """Changes of state, and rewards if there are any."""
    terminated: Floats
    states: int
    until: int
    """The step after the last."""


class Lesson(NamedTuple):
    steps: Steps
    inputs: Inputs
    outputs: Units
    targets: Singles
    """The outputs in those units, and last whether the episode terminated."""
    rarity: Floats
    """How much each step should count. A good policy keeps to one place, and a change drives it from there."""
    some: Integers
    """Steps drawn by their rarity, for least squares."""

    @classmethod
    def of(cls, steps: Steps, inputs: Inputs, outputs: Units, random: np.random.Generator) -> "Lesson":
        targets = np.column_stack([outputs.applied(steps.outputs, GLITCH), steps.terminated.astype(np.float32)])
        places, is_glitch = inputs.plain(steps.inputs), np.abs(targets).max(axis=1) >= GLITCH
        distances = ((places - quantile(places, 0.5)) ** 2).mean(axis=1, dtype=float)
        rarity = (_COMMON_STEPS / len(places) + 2 * distances).clip(max=1.0)
        rarity *= ~(is_glitch & (is_glitch.mean() < _MOST_GLITCHES))
        some = np.flatnonzero(random.random(len(places)) < rarity * min(_SOLVED_ROWS / rarity.sum(), 2.0))
        return cls(steps, inputs, outputs, targets, rarity, some)
