"""All that it takes to predict a step. A polynomial is held as a network without hidden units."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles
from scd.models.dynamics.head import Head
from scd.models.dynamics.inputs import Inputs, Units
from scd.models.dynamics.lesson import Lesson
from scd.models.dynamics.neighbours import ErrorMap
from scd.models.dynamics.network import Network
from scd.models.dynamics.places import Places
from scd.saving.snapshot import kept

_WILD = 30  # scales


class Solution(NamedTuple):
    inputs: Inputs
    network: Network
    head: Head
    errors: Singles
    scales: Singles
    """Both on some of a lesson's steps."""


@kept
class Predictor(NamedTuple):
    inputs: Inputs
    outputs: Units
    network: Network
    head: Head
    errors: ErrorMap
    places: Places

    @classmethod
    def of(cls, found: Solution, lesson: Lesson, is_dense: bool) -> "Predictor":
        rows, z = lesson.steps.inputs[lesson.some], found.errors / found.scales
        mapped, places, states = ErrorMap.empty(), Places.none(), slice(lesson.steps.states)
        if is_dense:
            bounds = _WILD * found.scales
            mapped = ErrorMap.of(found.inputs.plain(rows), found.errors.clip(-bounds, bounds), lesson.some)
        else:
            seen = found.inputs.features(rows).astype(np.float32, order="C")
            slowness = found.inputs.units.spreads[states] / lesson.outputs.spreads[states]
            slowness *= found.head.varies[states]  # one that seldom moves at all would make each episode a place
            places = Places.of(seen, z, slowness.astype(np.float32), found.head.exposure)
        inputs = found.inputs.explaining(rows, z.clip(-3, 3))
        return cls(inputs, lesson.outputs, found.network, found.head, mapped, places)

    @property
    def is_polynomial(self) -> bool:
        return not self.network.second.size

    def polynomial_at(self, values: Floats) -> Floats:
        """The outputs' means for these states and actions, in the stream's own units."""
        means = self.inputs.features(values) @ self.network.head
        return np.asarray(means[:, : self.network.outputs] * self.outputs.spreads + self.outputs.centres)
