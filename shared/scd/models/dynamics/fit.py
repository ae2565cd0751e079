"""Fits a context: trains its network a little further, solves for its head, and maps the errors that are left."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles
from scd.models.dynamics.design import HIDDEN, Design
from scd.models.dynamics.head import Head, quantile, solved
from scd.models.dynamics.inputs import Inputs, Units
from scd.models.dynamics.neighbours import ErrorMap
from scd.models.dynamics.network import MINIBATCH, Network, trained, untrained
from scd.models.dynamics.trial import Hearing, Trial
from scd.saving.snapshot import kept

_MINIBATCHES, _MINIBATCHES_IF_ROUGH = 80, 200
_ROUGH, _TRAINED = 0.15, 12_000  # a misfit, and the minibatches after which more of them will not mend it
_OWN_NETWORK = 400  # steps
_DECAY = 0.6  # over the root of the steps
_SOLVED_ROWS, _EXEMPLARS = 3072, 512
_WILD = 30  # scales
_COMMON_STEPS = 600  # what all the steps in one place are worth together
_GLITCH, _MOST_GLITCHES = 1e4, 0.05  # spreads, at which a step teaches nothing; and the share of such steps
_LEAST_MOVE = 1e-4  # of a state's spread. Smaller changes are rounding


class Steps(NamedTuple):
    inputs: Floats
    """States and actions."""
    outputs: Floats
    """Changes of state, and rewards if there are any."""
    terminated: Floats
    states: int
    until: int
    """The step after the last."""


@kept
class Fit(NamedTuple):
    inputs: Inputs
    outputs: Units
    network: Network
    head: Head
    errors: ErrorMap
    trial: Trial
    hearing: Hearing
    exemplars: Floats
    """Some of its states."""
    steps: int
    until: int
    minibatches: int
    """That the network has been trained on."""
    taught: int
    """The steps that the latest were drawn from."""


def fit_to(steps: Steps, before: Fit | None, trial: Trial, design: Design) -> Fit:
    """Go on from the fit `before`: this context's, or that of the context before it."""
    (count, width), states, minibatches = steps.inputs.shape, steps.states, before.minibatches if before else 0
    random = np.random.default_rng(minibatches)
    inputs = before.inputs if before else Inputs.untried(steps.inputs, width - states, design.is_dense)
    # A new context's few steps would only spoil what the network knows of the world.
    is_borrowed = before is not None and count < min(_OWN_NETWORK, before.taught // 2)
    units = before.outputs.following(steps.outputs) if before else None
    if not (units and is_borrowed):
        inputs = inputs.updated(steps.inputs, steps.outputs[:, :states])
        units = Units.of(steps.outputs, units)
        units.spreads[:states] = np.maximum(units.spreads[:states], _LEAST_MOVE * inputs.units.spreads[:states])
    seen = inputs.applied(steps.inputs)
    targets = np.column_stack([units.applied(steps.outputs, _GLITCH), steps.terminated.astype(np.float32)])

    is_glitch = np.abs(targets).max(axis=1) >= _GLITCH
    rarity = _rarity(seen[:, :width]) * ~(is_glitch & (is_glitch.mean() < _MOST_GLITCHES))
    some = np.flatnonzero(random.random(count) < rarity * min(_SOLVED_ROWS / rarity.sum(), 2.0))
    if before:
        network = before.network
    else:
        network = untrained(seen.shape[1], HIDDEN, len(units.spreads), random)
        network, *_ = solved(network, seen[some], targets[some], design.ridge, count)
    is_rough = design.is_dense and trial.misfit.max() > _ROUGH and minibatches < _TRAINED
    rounds = min(_MINIBATCHES_IF_ROUGH, count // 3) if is_rough else min(_MINIBATCHES, count // 4)
    rounds *= not is_borrowed
    # Half of each minibatch is from the latest quarter, where a policy that drifts has got to.
    half = min(MINIBATCH, count) // 2
    reached = np.cumsum(rarity)
    picks = reached.searchsorted(random.uniform([0, reached[count * 3 // 4]] * half, reached[-1], (rounds, 2 * half)))
    rate = design.rate / (1 + minibatches / 2000) ** 0.5
    network = trained(network, seen[picks], targets[picks], rate, design.is_dense * _DECAY / count**0.5)
    network, head, errors, scales = solved(network, seen[some], targets[some], design.ridge, count)
    trial = trial.doubting(head.bends) if design.is_dense else trial
    return Fit(
        inputs.explaining(steps.inputs[some], (errors / scales).clip(-3, 3)),
        units,
        network,
        head,
        ErrorMap.of(seen[some, :width], errors.clip(-_WILD * scales, _WILD * scales), some)
        if design.is_dense
        else ErrorMap.empty(),
        trial,
        Hearing.of(trial, head, count, design),
        steps.inputs[:: count // _EXEMPLARS + 1, :states].copy(),
        count,
        steps.until,
        minibatches + rounds,
        before.taught if before and is_borrowed else count,
    )


def _rarity(inputs: Singles) -> Floats:
    """How much each step should count. A good policy keeps to one place, and a change drives it from there."""
    offsets = inputs - quantile(inputs, 0.5)
    distances: Floats = (offsets * offsets).mean(axis=1, dtype=float)
    return (_COMMON_STEPS / len(inputs) + 2 * distances).clip(max=1.0)
