"""Fits a context: by a polynomial as long as that is enough, and otherwise by a network."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats
from scd.models.dynamics.design import Design
from scd.models.dynamics.inputs import Inputs, Units
from scd.models.dynamics.lesson import Lesson, Steps
from scd.models.dynamics.predictor import Predictor
from scd.models.dynamics.rough import by_network, minibatches_for
from scd.models.dynamics.smooth import by_polynomial
from scd.models.dynamics.track import Hearing, TrackRecord
from scd.saving.snapshot import kept

_OWN_NETWORK, _OWN_POLYNOMIAL = 400, 4096  # steps
_EXEMPLARS = 512
_LEAST_MOVE = 1e-4  # of a state's spread. Smaller changes are rounding


@kept
class Fit(NamedTuple):
    predictor: Predictor
    track: TrackRecord
    hearing: Hearing
    exemplars: Floats
    """Some of its states."""
    steps: int
    until: int
    minibatches: int
    """That the network has been trained on."""
    lender: "Fit | None"
    """The fit of an earlier context, while this one has too few steps to learn more than how it differs."""

    def lends_to(self, steps: Steps) -> bool:
        lent = self.predictor
        most = min(_OWN_POLYNOMIAL, 2 * self.steps) if lent.is_polynomial else min(_OWN_NETWORK, self.steps // 2)
        return len(steps.inputs) < most and lent.inputs.suit(steps.inputs) and lent.outputs.suit(steps.outputs)


def fit_to(steps: Steps, before: Fit | None, lender: Fit | None, track: TrackRecord, design: Design) -> Fit:
    """Go on from the fit `before`: this context's, or that of the context before it."""
    earlier, minibatches = (before.predictor, before.minibatches) if before else (None, 0)
    if lender and not lender.lends_to(steps):
        lender = None
    count, random = len(steps.inputs), np.random.default_rng(minibatches)
    lesson, found = Lesson.of(steps, *_units(steps, earlier, lender is not None, design), random), None
    if design.is_dense and (earlier is None or earlier.is_polynomial):
        found = by_polynomial(lesson, earlier, (lender.predictor, lender.exemplars) if lender else None)
        if found is None:
            earlier = lender = None  # a network can take over nothing from them
    if found is None:
        rounds = 0 if lender else minibatches_for(count, minibatches, track, design)
        found = by_network(lesson, earlier, range(minibatches, minibatches + rounds), design, random)
        track, minibatches = track.doubting(found.head.bends) if design.is_dense else track, minibatches + rounds
    predictor, hearing = Predictor.of(found, lesson, design.is_dense), Hearing.of(track, found.head, count, design)
    exemplars = steps.inputs[:: count // _EXEMPLARS + 1, : steps.states].copy()
    return Fit(predictor, track, hearing, exemplars, count, steps.until, minibatches, lender)


def _units(steps: Steps, earlier: Predictor | None, is_borrowed: bool, design: Design) -> tuple[Inputs, Units]:
    states = steps.states
    inputs = earlier.inputs if earlier else Inputs.untried(steps.inputs, states)
    outputs = earlier.outputs.following(steps.outputs) if earlier else None
    if not (outputs and is_borrowed):
        inputs = inputs.updated(steps.inputs, steps.outputs[:, :states], design.is_dense)
        outputs = Units.of(steps.outputs, outputs)
        outputs.spreads[:states] = np.maximum(outputs.spreads[:states], _LEAST_MOVE * inputs.units.spreads[:states])
    return inputs, outputs
