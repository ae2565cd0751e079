"""Fits each output by a few products of inputs. Where that is enough, it is exact, quick, and holds between steps."""

import math
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Integers, Singles
from scd.models.dynamics import endings
from scd.models.dynamics.head import TOLERANCE, Head
from scd.models.dynamics.inputs import FEW_CHOICES, MOST_FACTORS, Inputs, features_of, table_of
from scd.models.dynamics.lesson import GLITCH, Lesson
from scd.models.dynamics.neighbours import WRAP
from scd.models.dynamics.network import Network
from scd.models.dynamics.predictor import Predictor, Solution
from scd.models.dynamics.regions import MOST_BOXES, changed_boxes, within
from scd.models.dynamics.robust import quantile, spread
from scd.models.dynamics.stepwise import selected

Lender = tuple[Predictor, Floats]
"""An earlier context's polynomial, and some of its states."""

_MOST_OFFERED = 130  # mixed products. All of one degree are offered, or none
_PRICE, _PRICE_BY_FACTOR = 10.0, 2.0  # variances that a term must explain
_MOST_TERMS = 24  # for one output, besides the inputs and choices
_REPEATED = 0.3  # the share of a rounded state's values that others equal
_INTRICATE = 15  # terms. If most outputs take so many, further ones are surely missing
_TOLERANCE_IF_FLAT, _TOLERANCE_BY_BEND = 0.4, 2.0  # shares of the most
_STEEP, _STEEP_BY_NOISE, _STEEP_BY_BEND = 0.05, 0.5, 0.12
_YOUTH, _YOUTH_BY_BEND = 100, 400  # steps, at which the steepness is 1 more


def by_polynomial(lesson: Lesson, earlier: Predictor | None, lender: Lender | None) -> Solution | None:
    """None if no short one is enough. Given a lender, only the difference from it is fitted."""
    inputs, rows = lesson.inputs, lesson.steps.inputs[lesson.some]
    errors = targets = lesson.targets[lesson.some, :-1].T.astype(float, order="C")
    if earlier:
        errors = targets - lesson.outputs.applied(earlier.polynomial_at(rows), GLITCH).T
    if lender:
        boxes = _changed_boxes(lesson, *lender)
        errors[:, within(boxes, rows)] = quantile(errors.T, 0.5)[:, None]
        boxes = [*lender[0].inputs.boxes, *boxes][:MOST_BOXES]
        inputs = inputs._replace(boxes=np.array(boxes).reshape(-1, *inputs.boxes.shape[1:]))
    factors, heeded = inputs.factors(rows), np.flatnonzero(inputs.heeded)
    offered = _offered(
        tuple(heeded.tolist()), range(rows.shape[1] + inputs.slots * (inputs.slots > FEW_CHOICES), factors.shape[1])
    )
    features, degrees = features_of(factors, offered), _degrees(factors, offered)
    prices = np.where(degrees > 1, _PRICE + _PRICE_BY_FACTOR * degrees, _PRICE * degrees)
    prices[heeded] *= lender is not None

    lent = np.zeros((len(targets), len(features)))
    if lender:
        is_lent = degrees < 2
        is_lent[degrees > 1] = (offered[:, None] == lender[0].inputs.terms).all(axis=2).any(axis=1)
        lent[:, is_lent] = lender[0].network.head[:, : len(targets)].T
    weights = selected(features, targets - lent @ features, errors, prices, _MOST_TERMS + len(inputs.choices))
    if np.mean(np.count_nonzero(weights[:, degrees > 1], axis=1) >= _INTRICATE) > 0.5:
        return None
    is_used = (weights + lent).any(axis=0) | (degrees < 2)
    is_used[degrees == 2] |= np.equal(*offered[degrees[degrees > 1] == 2, :2].T)  # squares tell where episodes end
    inputs = inputs._replace(terms=offered[is_used[degrees > 1]])
    free = len(rows) - np.count_nonzero(weights, axis=1)
    return _solution(lesson, inputs, factors, (weights + lent)[:, is_used].T, free, lender is not None)


@cache
def _offered(heeded: tuple[int, ...], marks: range) -> Integers:
    """Low products of all inputs, high powers of each, and each input under each mark."""
    degree = max(
        [2, *(most for most in range(MOST_FACTORS + 1) if math.comb(len(heeded) + most, most) <= _MOST_OFFERED)]
    )
    terms = [term for size in range(2, degree + 1) for term in combinations_with_replacement(heeded, size)]
    terms += [(one,) * size for size in range(degree + 1, MOST_FACTORS + 1) for one in heeded]
    return table_of(terms + [(one, mark) for one in heeded[:-1] for mark in marks])


def _degrees(factors: Singles, terms: Integers) -> Integers:
    """Of each feature."""
    return np.concatenate([np.ones(factors.shape[1], int), (terms >= 0).sum(axis=1), [0]])


def _changed_boxes(lesson: Lesson, lender: Predictor, exemplars: Floats) -> list[Floats]:
    """They get marks, since a polynomial would blur their sides."""
    rows, outputs, states = lesson.steps.inputs[lesson.some], lesson.steps.outputs[lesson.some], lesson.steps.states
    z = (outputs - lender.polynomial_at(rows)) / (lender.outputs.spreads * lender.head.scales)
    z[(np.abs(outputs[:, :states]) > WRAP * np.ptp(exemplars, axis=0)).any(axis=1)] = 0
    return changed_boxes(rows[:, :states], z.clip(-GLITCH, GLITCH), np.ones(len(z), np.float32), exemplars)[0]


def _grains(lesson: Lesson) -> Floats:
    """For each output, in its units: the step to which its state is rounded, or 0."""
    gaps = np.diff(np.sort(lesson.steps.inputs[lesson.some, : lesson.steps.states], axis=0), axis=0)
    least, grains = gaps.min(axis=0, initial=np.inf, where=gaps > 0), np.zeros(len(lesson.outputs.spreads))
    grains[: len(least)] = np.where(((gaps == 0).mean(axis=0) > _REPEATED) & np.isfinite(least), least, 0)
    return grains / lesson.outputs.spreads


def _whitening(features: Floats, is_used: NDArray[np.bool_]) -> Floats:
    """Makes the features that are used orthonormal over these steps, and ignores the others."""
    gram = features[:, is_used].T @ features[:, is_used]
    whitening = np.zeros((len(is_used), len(gram)))
    whitening[is_used] = np.linalg.inv(np.linalg.cholesky(gram + 1e-6 * np.diag(gram.diagonal() + len(features)))).T
    return whitening


def _solution(
    lesson: Lesson, inputs: Inputs, factors: Singles, weights: Floats, free: Integers, is_borrowed: bool
) -> Solution:
    """`free` has each output's degrees of freedom."""
    features, degrees = features_of(factors, inputs.terms).T, _degrees(factors, inputs.terms)
    targets, count = lesson.targets[lesson.some], len(factors)
    means, linear = (features @ weights).astype(np.float32), _whitening(features, degrees < 2)
    errors, plane = targets[:, :-1] - means, features @ linear
    bends = (means - plane @ (plane.T @ means)).std(axis=0)
    tolerances = TOLERANCE * np.minimum(_TOLERANCE_IF_FLAT + _TOLERANCE_BY_BEND * bends, 1)
    scales = np.hypot(spread(errors) * count / np.maximum(free, count / 3), tolerances).astype(np.float32)
    roundings = _grains(lesson) / 2 * (quantile(np.abs(errors), 0.99) > 2 * tolerances)
    scales = np.maximum(scales, roundings).astype(np.float32)
    steepness = _STEEP + _STEEP_BY_NOISE * scales + _STEEP_BY_BEND * bends + (_YOUTH + _YOUTH_BY_BEND * bends) / count
    # A lender's curves hold where these steps have not been.
    whitening = linear if is_borrowed else _whitening(features, degrees >= 0)
    whitening = whitening * np.sqrt(count / ((features @ whitening) ** 2).sum())
    head = Head.of(whitening, targets, errors, scales, scales)._replace(
        tolerances=tolerances.astype(np.float32), steepness=steepness.astype(np.float32)
    )
    # Where errors are uneven, the error map may narrow a scale. But rounding errors that seldom come are no smaller.
    is_rounded = roundings > scales / 4
    least = np.where((head.is_even > 0) | is_rounded, scales, np.minimum(scales, np.float32(TOLERANCE)))
    head = head._replace(least_log_scales=np.log(least), is_even=head.is_even * ~is_rounded)
    quadratic = _whitening(features, degrees <= 2 * targets[:, -1].any())
    log_odds = quadratic @ endings.log_odds(features @ quadratic, targets[:, -1])
    weights = np.column_stack([weights, np.outer(degrees == 0, np.log(scales)), log_odds])
    none = np.zeros((0, 0), np.float32)
    network = Network(none.reshape(len(weights), 0), none, none.reshape(1, 0), weights.astype(np.float32, order="C"))
    return Solution(inputs, network, head, errors, scales)
