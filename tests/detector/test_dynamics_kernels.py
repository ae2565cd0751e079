"""Each kernel of the model for continuous transitions, beside a slow and obvious twin."""

import numpy as np
import pytest

from benchmarks.continuous_worlds import interleaved, pendulum
from scd.layout import Layout
from scd.models.dynamics import evidence, features, history, patches, prediction, regression
from scd.models.dynamics.context import spread
from scd.models.dynamics.fit import fit_to
from scd.models.dynamics.rows import Rows
from scd.steps import Batch

STATES, INPUTS = 3, 4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rows_of(stream):
    batch = Batch.parse(stream.columns)
    layout = Layout.of(batch)
    rows = Rows(layout).encode(layout.conform(batch))
    history.link(rows, 0, len(rows), 0, STATES, INPUTS)
    return rows


def test_link_finds_each_steps_predecessor_among_parallel_copies(rng):
    stream = interleaved(pendulum, rng, copies=5, plan="A", length=700)
    states, following, ended = (stream.columns[name] for name in ("states", "next_states", "truncated"))
    expected = [
        next((at - before for before in range(at) if (following[before] == state).all() and not ended[before]), 0)
        for at, state in enumerate(states)
    ]
    assert 5 in expected
    assert rows_of(stream)[:, history.BACK].tolist() == expected


def test_design_multiplies_scaled_inputs_and_marks(rng):
    rows = rng.uniform(-5, 5, (50, 2))
    scales = np.array([[1, 0], [0.2, 0.5], [0, 4], [1e6, 1e6]])
    marks = np.array([[0, 0, 3, 0, 0], [1, -np.inf, 1, 1, 0]])
    x, y = (rows[:, 0] - 1) * 0.2, ((rows[:, 1] + 2) % 4 - 2) * 0.5
    box = (rows[:, 0] >= 0) & (rows[:, 0] <= 3) & (rows[:, 1] <= 1)
    terms = np.array([[0, 0, 0, 0], [1, 2, 0, 0], [3, 3, 1, 4], [6, 2, 0, 0]])
    np.testing.assert_allclose(features.design(rows, scales, marks, terms), [x**0, x * y, x**5 * y**2, box * y])


def test_select_is_forward_selection(rng):
    terms = rng.normal(size=(12, 200)) + rng.normal(size=200)
    targets = np.array([terms[7] + 0.3 * terms[4], 0.5 * terms[9]]) + rng.normal(0, 0.3, (2, 200))

    def squares(chosen):
        return np.linalg.lstsq(terms[chosen].T, targets.T)[1]

    chosen = [0, 1]
    while True:
        left = squares(chosen)
        gains = {p: max(1 - squares([*chosen, p]) / left) * (200 - len(chosen)) for p in range(12) if p not in chosen}
        if max(gains.values()) <= 10:
            break
        chosen.append(max(gains, key=gains.get))
    found = regression.select(terms @ terms.T, terms @ targets.T, (targets**2).sum(axis=1), np.zeros(2), 200, 2, 10.0)
    assert found.tolist() == chosen
    assert {4, 7, 9} <= set(chosen)


def test_cancel_echo_whitens_each_trajectory_exactly(rng):
    values, continues = rng.normal(size=(2, 20)), np.ones(20)
    continues[[0, 7, 8]] = 0
    neighbours = np.diag(continues[1:], 1)
    covariance = (1 + 0.7**2) * np.eye(20) - 0.7 * (neighbours + neighbours.T)
    expected = np.linalg.solve(np.linalg.cholesky(covariance), values.T).T
    np.testing.assert_allclose(regression.cancel_echo(values, continues, 0.7), expected)


def test_spread_picks_the_farthest_point_each_time(rng):
    points, picked = rng.normal(size=(3, 60)), [0]
    distances = np.linalg.norm(points[:, :, None] - points[:, None], axis=0)
    while len(picked) < 15:
        picked.append(distances[picked].min(axis=0).argmax())
    assert spread(points, 15).tolist() == picked


def told_by(points, residuals, point):
    distances = ((points.T - point) ** 2).sum(axis=1)
    nearest = np.argsort(distances)[: patches.NEIGHBOURS]
    mean = np.average(residuals[nearest], axis=0, weights=1 / (distances[nearest] + 1e-5))
    squares = [((residuals[nearest] - centre) ** 2).mean(axis=0) for centre in (mean, 0)]
    return np.array([mean, *squares]), distances.min() ** 0.5


def test_members_are_examined_by_neighbours_from_other_folds(rng):
    points, residuals, folds = rng.normal(size=(1, 2, 30)), rng.normal(size=(1, 30, 3)), rng.integers(0, 4, (1, 30))
    found, spacings = patches._cross_examine(points, residuals, folds)
    for member, point in enumerate(points[0].T):
        others = folds[0] != folds[0, member]
        told, across = told_by(points[0][:, others], residuals[0, others], point)
        along = np.sort(np.linalg.norm(points[0].T[~others] - point, axis=1))[1]
        np.testing.assert_allclose(found[0, member], told, atol=1e-3)
        assert spacings[0, member] == pytest.approx(min(across, 2.5 * along))


@pytest.fixture(scope="module")
def replayed():
    """A fit to one pendulum, and the replay of steps in the middle of which it changes."""
    stream = pendulum(np.random.default_rng(0), "AC", 2000)
    rows, change = rows_of(stream), stream.starts[1]
    fit = fit_to(rows[: change - 100], STATES, INPUTS, np.zeros((0, 2, STATES)))
    rows, details = rows[change - 100 : change + 100], np.zeros((200, 4, 5))
    return fit, rows, details, evidence.replay(fit, rows, STATES, details)[0]


def test_every_exemplar_is_located_in_its_own_patch(replayed):
    fit = replayed[0]
    located = [[patches.locate.py_func(fit.splits, point.copy()) for point in points.T] for points in fit.points]
    assert located == [[patch] * fit.points.shape[2] for patch in range(len(fit.points))]


def test_a_step_is_assessed_by_the_regression_and_its_neighbours(replayed):
    fit, rows, details, _ = replayed
    reward = STATES
    outputs, scaled = fit.outputs[:, reward], (rows[:, :INPUTS] - fit.inputs[0]) * fit.inputs[1]
    assert not outputs[prediction.ECHO]
    mapped = features.design(rows, fit.inputs, fit.marks, fit.terms).T @ fit.weights
    errors = (rows[:, INPUTS + reward] - outputs[0]) * outputs[1] - mapped[:, len(fit.terms) + reward]
    leverages = (mapped[:, : len(fit.terms)] ** 2).sum(axis=1)
    for point, error, leverage, z in zip(scaled[:, fit.axes], errors, leverages, details[:, 0, reward], strict=True):
        patch = patches.locate.py_func(fit.splits, point.copy())
        told, distance = told_by(fit.points[patch], fit.residuals[patch], point)
        plain, scale, misfit, helps, spacing = fit.errors[patch, :, reward]
        local = max(told[1 if helps else 2, reward], plain)
        strangeness = np.clip(distance / (spacing + 0.02), 1, 4) ** 2 - 1
        variance = scale * local * (1 + leverage + max(misfit, 1 - plain / local) * strangeness)
        variance += outputs[prediction.LEAST] + (outputs[prediction.STEEPNESS] * max(0, distance - 1.5 * spacing)) ** 2
        assert z == pytest.approx((error - helps * told[0, reward]) / variance**0.5, abs=0.01)


def test_evidence_is_the_best_sum_of_ratios_over_any_run_of_latest_steps(replayed):
    fit, rows, details, gathered = replayed
    speed = 2
    z, slack, trust = details[:, :3, speed].T

    def best_sum(ratios):
        caps = evidence.CAP * np.minimum(2.5 * np.maximum(trust - 0.12, 0), 0.25 + 0.75 * trust)
        gains = np.where(ratios > 0, np.minimum(ratios, caps), np.maximum(ratios, -evidence.LOSS_CAP) * trust)
        return max(gains[start:].sum() for start in range(len(gains) + 1))

    wider = best_sum(0.375 * np.maximum(np.abs(z) - slack, 0) ** 2 - 0.7)
    assert gathered.sums[speed, evidence.WIDER] == pytest.approx(wider)
    assert wider > 20
    scaled = ((rows[:, :INPUTS] - fit.inputs[0]) * fit.inputs[1])[:, fit.axes]
    leans = [np.ones(len(z)), *np.clip((scaled - fit.directions[0]) * fit.directions[1], -2, 2).T]
    small, z = 0.5 + fit.outputs[prediction.ECHO, speed] / 2, np.clip(z, -slack - 3, slack + 3)
    shifts = [size * lean for lean in leans for size in (small, -small, small + 1, -small - 1)]
    bias = np.minimum(slack, np.maximum(np.abs(z), 1))
    expected = [best_sum(shift * z - np.abs(shift) * bias - shift**2 / 2) for shift in shifts]
    np.testing.assert_allclose(gathered.sums[speed, evidence.SHIFTS :], expected, atol=1e-9)
