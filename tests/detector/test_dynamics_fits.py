"""The kernels of the model of continuous transitions, beside plain NumPy."""

from itertools import combinations

import numpy as np
import pytest

from scd.models.dynamics.endings import log_odds
from scd.models.dynamics.inputs import PRODUCT_GAIN, features_of, table_of
from scd.models.dynamics.neighbours import MOST_EXEMPLARS, NEIGHBOURS, find_nearest
from scd.models.dynamics.scans import _BURST_PRICE, _bursts
from scd.models.dynamics.stepwise import selected

seeds = pytest.mark.parametrize("seed", range(3))


def test_features_are_the_factors_their_products_and_a_constant():
    factors = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)
    x, y = factors.T.astype(float)
    expected = [x, y, PRODUCT_GAIN * x * y, PRODUCT_GAIN * y**3, np.ones(5)]
    np.testing.assert_allclose(features_of(factors, table_of([(0, 1), (1, 1, 1)])), expected)


@seeds
def test_selection_finds_the_true_terms_and_their_least_squares_without_the_outliers(seed):
    rng = np.random.default_rng(seed)
    terms, true = np.vstack([np.ones(600), rng.normal(size=(20, 600))]), [0, 3, 11]
    terms[5] += terms[3] + terms[11]  # a stand-in, which is picked first and has to be dropped
    target = [1.0, 2.0, 2.0] @ terms[true] + rng.uniform(-0.2, 0.2, 600)
    target[:10] += 100
    (weights,) = selected(terms, target[None], target[None], np.append(0.0, np.full(20, 20.0)), 10)
    assert np.flatnonzero(weights).tolist() == true
    np.testing.assert_allclose(weights[true], np.linalg.lstsq(terms[true, 10:].T, target[10:])[0], atol=1e-5)


@pytest.mark.parametrize("count", [16, 301, MOST_EXEMPLARS])
def test_the_neighbours_are_the_nearest_exemplar_and_others_about_as_near(count):
    rng = np.random.default_rng(count)
    exemplars, room = rng.normal(size=(3, count)).astype(np.float32), np.empty(MOST_EXEMPLARS, np.float32)
    for point in rng.normal(size=(20, 3)).astype(np.float32):
        least = find_nearest(exemplars, point, room, keys := room.view(np.int32))
        distances = ((exemplars.T - point) ** 2).sum(axis=1)
        ranks = distances.argsort().argsort()[keys[:NEIGHBOURS]]
        assert least == pytest.approx(distances.min(), rel=1e-3)
        assert len(set(ranks)) == NEIGHBOURS and ranks.max() < 3 * NEIGHBOURS


@seeds
def test_bursts_are_the_best_choice_of_stretches(seed):
    gains, found = np.random.default_rng(seed).normal(2, 12, (1, 9)).astype(np.float32), np.empty(1)
    totals = np.append(0, gains.cumsum())
    choices = (np.array(ends) for size in range(2, 11, 2) for ends in combinations(range(10), size))
    best = max((totals[ends[1::2]] - totals[ends[::2]] - _BURST_PRICE).sum() for ends in choices)
    _bursts(gains, found)
    assert found[0] == pytest.approx(max(best, 0), abs=1e-4)


@seeds
def test_the_chance_of_an_ending_is_that_of_a_logistic_regression(seed):
    rng = np.random.default_rng(seed)
    places = rng.normal(size=4000)
    ended = rng.random(4000) < 1 / (1 + np.exp(3 - 2 * places))
    whitened, _ = np.linalg.qr(np.column_stack([np.ones(4000), places]))
    odds = whitened @ log_odds(whitened, ended.astype(np.float32))
    np.testing.assert_allclose(np.polyfit(places, odds, 1), [2, -3], atol=0.4)
