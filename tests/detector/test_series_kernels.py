"""Each kernel of the series model beside a slow, obvious version."""

import math

import numpy as np
import pytest

from benchmarks.series_scenarios import autoregression, spliced, wave
from scd.models.series import moments, shapes, whitening
from scd.models.series.shapes import NODE, WINDOWS
from scd.models.series.tape import BLOCK, SIZE
from scd.models.series.watcher import Watcher


def watched(values):
    watcher = Watcher(1, math.inf)
    watcher.take(values[:, None].copy())
    return watcher._tape, watcher._graph


@pytest.mark.parametrize("weights", [(0.0,), (0.7,), (1.6, -0.9), (0.3, 0.0, 0.0, 0.4), (1.0,), (1.5, -0.5)])
def test_the_filter_recovers_an_autoregression(weights):
    values = 50 + 3 * autoregression(*weights)(np.random.default_rng(0), 4000)
    fit = np.zeros(whitening.FIT_SIZE)
    whitening.fit_filter(values, fit, np.zeros((4, 4000)))
    assert fit[: whitening.TAPS] == pytest.approx(np.pad(weights, (0, whitening.TAPS - len(weights))), abs=0.06)
    assert 1 / fit[whitening.GAIN] == pytest.approx(3, rel=0.08)


def test_sums_equal_the_features_of_the_residuals():
    values = autoregression(0.8)(np.random.default_rng(1), 400).round(1)
    tape, _ = watched(values)
    fit = tape.fits[0]
    centred = values - fit[whitening.CENTRE]
    residuals = np.convolve(centred, np.r_[1, -fit[: whitening.TAPS]])[:400]
    residuals = ((residuals - fit[whitening.OFFSET]) * fit[whitening.GAIN]).clip(-3, 3)
    residuals[: whitening.TAPS] = 0
    paired = residuals.clip(-1.5, 1.5)
    features = [residuals, residuals**2, np.minimum(abs(residuals), 1), np.diff(values, prepend=values[0]) == 0]
    features += [paired * np.r_[np.zeros(lag), paired[:-lag]] for lag in (1, 2, 4, 8)]
    expected = np.column_stack([*features, centred, centred**2]).cumsum(axis=0)[BLOCK - 1 :: BLOCK]
    assert tape.sums[0, 1:51] == pytest.approx(expected)
    assert tape.squares[0] == pytest.approx(np.square(features).sum(axis=1))


@pytest.mark.parametrize(("hits_before", "hits_after"), [(30, 25), (150, 3), (1, 6)])
def test_surprise_at_a_coin_is_the_likelihood_ratio(hits_before, hits_after):
    def likelihood(hits, tosses):
        return hits * math.log(hits / tosses) + (tosses - hits) * math.log(1 - hits / tosses)

    hits = hits_before + hits_after
    mean = hits / 240
    expected = likelihood(hits_before, 200) + likelihood(hits_after, 40) - likelihood(hits, 240)
    found = moments.surprise(hits_after - 40 * mean, 200, 40, mean, mean * (1 - mean), moments.STUCK)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("split", [10, 50, 85])
def test_a_line_is_gradual_and_a_step_is_not(split):
    line, step = np.arange(100.0), 1.0 * (np.arange(100) >= split)
    assert moments.is_gradual(np.r_[0, line.cumsum()][:, None].copy(), 0, split, 100)
    assert not moments.is_gradual(np.r_[0, step.cumsum()][:, None].copy(), 0, split, 100)


@pytest.mark.parametrize("length", [640, 2720])
def test_neighbours_are_the_most_alike_windows(length):
    values = wave(23, 0.5)(np.random.default_rng(2), length)
    tape, graph = watched(values)
    taps = np.zeros(33)
    taps[[0, 14, 18, 19, 32]] = -1 / 32, 2 / 9, -1 / 9, -1 / 9, 1 / 32
    rises = np.r_[np.zeros(64 + 32), np.convolve(values, taps, "valid")]
    nodes, dropped = length // NODE, (length - tape.cursor[SIZE]) // NODE

    def window(end, size):
        part = rises[64 + end - size + 1 : 64 + end + 1]
        return part / (np.linalg.norm(part) or 1)

    def likeness(one, other, size):
        late, early = max(one, other), min(one, other)
        ends = range(early * NODE + NODE // 2, (early + 1) * NODE + NODE // 2)
        return max(window((late + 1) * NODE - 1, size) @ window(end, size) for end in ends)

    for level, span in enumerate(WINDOWS):
        for node in (nodes - 1, nodes - 12):
            others = [other for other in range(dropped, nodes) if abs(other - node) > span]
            expected = sorted(others, key=lambda other: -likeness(node, other, span * NODE))[:3]
            found = graph.neighbours[0, level, :, node - dropped]
            found = (found[found >= 0] + dropped).tolist()
            assert found
            assert found == expected[: len(found)]


def test_the_thinnest_cut_equals_a_count_over_all_places():
    values, (start,) = spliced(np.random.default_rng(3), [wave(20), wave(33)], 400)
    tape, graph = watched(values)
    nodes = tape.cursor[SIZE] // NODE
    arcs = np.array(
        [
            (min(node, other) - back, max(node, other) - back)
            for level, back in enumerate((1, 1, 2))
            for (_, node), other in np.ndenumerate(graph.neighbours[0, level, :, :nodes])
            if min(node, other) >= back
        ]
    )

    def deviance(cut):
        crossing = np.sum((arcs[:, 0] < cut) & (cut <= arcs[:, 1]))
        lengths = arcs[:, 1] - arcs[:, 0]
        expected = sum(np.mean([low < cut <= low + d for low in range(nodes - d)]) for d in lengths)
        share = np.mean(arcs < cut)
        expected *= min(share * (1 - share) / (cut / nodes * (1 - cut / nodes)), 1) ** 0.5
        return expected - crossing + crossing * math.log(max(crossing, 1e-9) / expected) if crossing < expected else 0

    deviances = {cut: deviance(cut) for cut in range(4, nodes - 3)}
    evidence, cut = shapes.thinnest_cut(graph, 0, nodes, 4, nodes - 4, tape.scratch)
    assert cut == max(deviances, key=deviances.get)
    assert evidence == pytest.approx(deviances[cut] * shapes._NATS / 9)
    assert abs(cut * NODE - start) <= 2 * NODE
