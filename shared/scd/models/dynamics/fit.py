"""Fits a context to its exemplars: what it predicts, how well, and where it knows nothing."""

import numpy as np

from scd.models.base import Floats
from scd.models.dynamics import features
from scd.models.dynamics.features import COLUMN, FARTHEST_TARGET, GAIN, LIMIT, PERIOD, Indices, Mask
from scd.models.dynamics.history import BOOKS, STEP, continues
from scd.models.dynamics.patches import MISFIT, SCALE, Patches, survey
from scd.models.dynamics.prediction import IDLE_LEEWAY, Fit
from scd.models.dynamics.regression import FOLDS, RUNS, Regression, regress, whitener_of

MOST_AXES = 8
SETTLED = 256
"""With fewer exemplars, every input is taken to matter."""
FLOOR, TOLERANCE = 0.001, 0.013
"""The error that is always allowed, as a share of an output's deviation: if it is exactly linear, and otherwise."""


def fit_to(rows: Floats, states: int, inputs: int, boxes: Floats) -> Fit:
    """`boxes` hold states where the world may behave otherwise than just outside."""
    rows = _without_extremes(rows, states, inputs)
    rows = rows[len(rows) % RUNS :]
    columns, linked = np.ascontiguousarray(rows.T), continues(rows)
    targets = columns[inputs:-BOOKS].copy()
    targets[:states] -= columns[:states]
    scales = features.scales_of(columns[:inputs], targets[:states])
    marks = features.marks_of(columns[:inputs], states, boxes)
    output_scales = _standardise(targets, scales, rows[0, inputs:-BOOKS], states)
    floors = np.append(np.full(len(targets) - 1, FLOOR), 0.15)  # no smooth fit follows termination, 0 or 1, closely

    def solve(ranked: Indices) -> tuple[Indices, Floats, Regression, Floats]:
        """The chosen terms, the scaled inputs, the regression and the couplings, with curves in `ranked` inputs."""
        offered = features.dictionary(inputs, len(marks), tuple(ranked.tolist()))
        for rounds_left in (2, 1, 0):
            values = features.design(rows, scales, marks, offered)
            regression = regress(values, targets, 1 + inputs, floors, linked)
            if not (rounds_left and _is_intricate(regression, inputs)):
                break
            offered = features.extended(offered[regression.chosen], inputs, ranked)
        if len(ranked) and (emphasis := _emphasis(regression, states)) is not None:
            weighted = regress(values * emphasis, targets * emphasis, 1 + inputs, floors, linked)
            whitener = whitener_of(values[weighted.chosen])
            regression = weighted._replace(whitener=whitener, residuals=weighted.residuals / emphasis)
        terms, values = offered[regression.chosen], values[regression.chosen]
        return terms, values[1 : 1 + inputs], regression, _couplings(terms, values, regression, marks, states, inputs)

    clocks, drifters = _slow_inputs(columns[:inputs], targets[:states], columns[STEP])
    ranked = np.arange(inputs)
    if inputs - drifters.sum() > features.MOST_CURVED:
        ranked = _by_importance(solve(ranked[:0])[-1])
    terms, scaled, regression, couplings = solve(ranked[~drifters[ranked]])

    idle = (couplings == 0) & (len(rows) >= SETTLED)
    axes = _by_importance(couplings)
    axes = np.sort(axes[~(clocks | (idle & ~idle[:states].all()))[axes]][:MOST_AXES])
    points, folds = scaled[axes], np.arange(len(rows)) * RUNS // len(rows) % FOLDS
    patches, wildness = survey(points, np.where(axes < states, 1.0, 0.15), regression.residuals, folds, linked, floors)
    allowances = _allowances(regression, patches, wildness, floors, _youth(points[axes < states]), inputs)

    scales[LIMIT, idle & drifters] = 1.0  # their small weights are chance, and must not be extrapolated
    leeway = np.where(idle, IDLE_LEEWAY, np.where(clocks, np.inf, 1.0))
    if len(rows) >= 4 * SETTLED and not regression.weights[1 + inputs :].any():
        leeway[:states] = np.maximum(leeway[:states], 2.0)  # a linear world is likely to stay so a little further
    return Fit(
        np.vstack([scales, leeway]),
        np.vstack([output_scales, *allowances]),
        marks,
        terms,
        np.ascontiguousarray(np.hstack([regression.whitener, regression.weights])),
        axes,
        np.array([points.mean(axis=1), 1 / np.maximum(points.std(axis=1), 0.01)]),
        *patches,
    )


def _without_extremes(rows: Floats, states: int, inputs: int) -> Floats:
    """Leave out absurd inputs, which would squeeze all others into a point, and the rare steps that may hit a wall."""
    values = np.ascontiguousarray(rows[:, : inputs + states].T)
    low, high = features.bulk(values[:inputs])
    dropped = ((np.abs(2 * values[:inputs] - low - high) > 10 * (high - low)) & (high > low)).any(axis=0)
    low, high = values[inputs:].min(axis=1, keepdims=True), values[inputs:].max(axis=1, keepdims=True)
    for at_edge in (values[inputs:] < low + 0.005 * (high - low), values[inputs:] > high - 0.005 * (high - low)):
        dropped |= at_edge[np.count_nonzero(at_edge, axis=1) < len(rows) / 25][:MOST_AXES].any(axis=0)
    return rows[~dropped] if dropped.mean() < 0.25 else rows


def _standardise(targets: Floats, scales: Floats, magnitudes: Floats, states: int) -> Floats:
    """Bring each output but termination to deviation 1, in place, and return the scales. Rounding counts as none."""
    for angle in np.flatnonzero(periods := scales[PERIOD]):
        targets[angle] -= periods[angle] * np.rint(targets[angle] / periods[angle])
    usual = np.clip(targets, *features.bulk(targets))
    centres = usual.mean(axis=1)
    targets -= centres[:, None]
    rounding = 1e-13 * np.abs(magnitudes) + 1e-12 * np.abs(centres) + 1e-100
    rounding[:states] += 2e-6 / scales[GAIN, :states]
    gains = np.append(1 / np.maximum(_sizes(usual - centres[:, None]), rounding / FLOOR)[:-1], 1.0)
    np.clip(targets * gains[:, None], -FARTHEST_TARGET, FARTHEST_TARGET, out=targets)
    return np.array([centres, gains])


def _is_intricate(regression: Regression, inputs: int) -> bool:
    """Whether it took so many terms that more are surely missing."""
    return len(regression.chosen) > inputs + 45


def _emphasis(regression: Regression, states: int) -> Floats | None:
    """A factor for each step, if wild stretches that no fit can follow would otherwise spoil the calm ones."""
    if regression.residuals.shape[1] < SETTLED:
        return None
    errors = regression.residuals[:states] / np.maximum(regression.deviations[:states], TOLERANCE)[:, None]
    energy = np.convolve(np.mean(np.minimum(errors**2, 100), axis=0), np.full(9, 1 / 9), "same")
    calm, wild = np.quantile(energy, [0.2, 0.8])
    if wild < max(5 * calm, 0.5):
        return None
    weights = 1 / (energy + calm + 0.01)
    return np.asarray(np.sqrt(weights / weights.mean()))


def _slow_inputs(inputs: Floats, moves: Floats, steps: Floats) -> tuple[Mask, Mask]:
    """The states that run one way, like a clock; and those together with the ones that wander by themselves.

    Neither passes a place often enough to show whether it matters there, so any curve would fit them by chance.
    """
    clocks, drifters, count = np.zeros(len(inputs), bool), np.zeros(len(inputs), bool), len(steps)
    if count < SETTLED:
        return clocks, drifters
    standard = inputs - inputs.mean(axis=1, keepdims=True)
    standard /= _sizes(standard)[:, None] + 1e-100
    slowness = _sizes(standard[: len(moves)].reshape(len(moves), RUNS, -1).mean(axis=2))
    for state in np.flatnonzero(slowness > 0.77):
        if np.count_nonzero(np.diff(inputs[state])) > count / 2:
            clocks[state] = abs(standard[state] @ (steps - steps.mean())) > 0.95 * steps.std() * count
            drivers = np.delete(np.abs(standard @ moves[state]), state) / count
            drifters[state] = clocks[state] or drivers.max() < 0.25
    return clocks, drifters


def _couplings(
    terms: Indices, values: Floats, regression: Regression, marks: Floats, states: int, inputs: int
) -> Floats:
    """How strongly each input is tied to the rest of the world: 0 for a state that only follows itself, linearly."""
    weights = regression.weights
    doubt = np.sum(regression.whitener**2, axis=1)[:, None] * regression.deviations**2
    effects = np.abs(weights) * values[:, :: 1 + values.shape[1] // 512].std(axis=1)[:, None]
    effects = np.minimum(effects, 1) * ((weights**2 > 25 * doubt) & (effects > 0.03))
    effects[1 + np.arange(states), np.arange(states)] = 0
    owners = np.concatenate([[-1], np.arange(inputs), np.arange(inputs), marks[:, COLUMN]]).astype(np.int64)
    couplings = np.zeros(inputs + 1)
    np.add.at(couplings, owners[terms], effects.sum(axis=1)[:, None])
    couplings[:states] += 0.01 * effects[:, :states].sum(axis=0)
    couplings[states:] += 0.01
    return couplings[:inputs]


def _youth(places: Floats) -> float:
    """Extra caution while exemplars are few: a few passes can agree with each other and still mislead.

    Small strides cover less ground, and count for less.
    """
    stride = np.sqrt(np.sum(np.diff(places) ** 2, axis=0)).mean()
    return float(max(0, 400 / places.shape[1] - 0.15) * np.clip(0.15 / (stride + 1e-9), 1, 2))


def _allowances(
    regression: Regression, patches: Patches, wildness: Floats, floors: Floats, youth: float, inputs: int
) -> list[Floats]:
    """The rows of `Fit.outputs` from ECHO on."""
    residuals, echoes = regression.residuals, regression.echoes
    steps, sizes = residuals.shape[1], _sizes(residuals)
    curvature = np.abs(regression.weights[1 + inputs :]).sum(axis=0)
    least = np.where(curvature > 0, TOLERANCE * (1 + min(youth, 1)), np.minimum(4 * sizes, TOLERANCE))
    least = np.maximum(least, floors)
    # Noise on the states leaks into every output, by an amount that depends on where the agent spends its time.
    leak = np.where(echoes > 0, 0.4, 0.8 * echoes.any())
    noisy = (patches.errors[:, MISFIT].mean(axis=0) < 0.15) & (sizes > 3 * least)
    decay = np.maximum(0.03 + 25 * wildness, 0.25 * ~noisy)
    light_tails = _sizes(residuals**2) < 1.9 * sizes**2
    even = patches.errors[:, SCALE].max(axis=0) < 3 * patches.errors[:, SCALE].min(axis=0)
    steady = noisy & light_tails & even & (steps >= 600)
    intricate = np.full(len(sizes), _is_intricate(regression, inputs))
    # Cancelling an echo adds up the model's own errors along a trajectory, so curves and new places need more room.
    slack = 0.1 + leak + youth + 0.4 * (curvature > 2) * (echoes > 0) + intricate
    steepness = (0.5 + intricate) * (1 + youth) * (1 + 2 * echoes)
    return [echoes, least**2, slack, 4 * leak**2, decay, steady, steepness]


def _by_importance(couplings: Floats) -> Indices:
    return np.argsort(-couplings.round(4), kind="stable")


def _sizes(values: Floats) -> Floats:
    """Each row's root mean square."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1]))
