"""The score curve, beside the plain list of all scores."""

import numpy as np
import pytest

from scd.evidence.curve import Curve


def scores_with(alarms, steps):
    scores = np.random.default_rng(0).uniform(0, 0.9, steps).astype(np.float32).astype(float)
    scores[alarms] = 1.5
    return scores


def curve_of(scores, size):
    curve = Curve()
    for start in range(0, len(scores), size):
        curve.extend(scores[start : start + size])
    return curve


@pytest.mark.parametrize("alarms", [[5_000], np.arange(5_000, 1_000_000, 5_000)], ids=["one", "many"])
def test_an_early_alarm_stays_sharp_after_a_million_steps(alarms):
    scores = scores_with(alarms, 1_000_000)
    curve = curve_of(scores, 4096)

    near = curve.thinned(4_000, 6_000)

    assert {4_998, 4_999, 5_000, 5_001, 5_002} <= set(near.steps)
    assert near.scores[:-1] == np.maximum.reduceat(scores, near.steps)[:-1].round(4).tolist()
    assert curve.thinned().scores == np.maximum.reduceat(scores, np.arange(0, len(scores), 512)).round(4).tolist()
    assert len(curve.__getstate__()["peaks"]) < 20_000


def test_what_is_kept_does_not_depend_on_when_it_was_read():
    scores = scores_with(np.random.default_rng(1).integers(100_000, size=400), 100_000)
    often = Curve()
    for piece in np.array_split(scores, 300):
        often.extend(piece)
        state, often = often.__getstate__(), Curve()
        often.__setstate__(state)

    np.testing.assert_equal(often.__getstate__(), curve_of(scores, len(scores)).__getstate__())


def test_a_curve_of_even_cells_goes_on_past_a_gap():
    curve = Curve()
    curve.__setstate__({"peaks": np.full(1500, 0.5, np.float32), "stride": 4, "steps": 5998})
    curve.skip_to(7000)
    curve.extend(np.full(1000, 0.25))

    assert curve.thinned().scores == [0.5] * 1500 + [0] * 250 + [0.25] * 250
