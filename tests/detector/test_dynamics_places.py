"""Worlds with many inputs, in which a run lingers in places that differ."""

import numpy as np
import pytest

from scd import Detector
from scd.models.dynamics.inputs import Inputs
from scd.models.dynamics.places import Places, _nearest
from scd.models.dynamics.track import TrackRecord

seeds = pytest.mark.parametrize("seed", range(3))


def walker(seed, steps=9000, pushed_from=None):
    """Its first state says whether it has fallen over, which it does for whole episodes. That reverses its motors."""
    rng = np.random.default_rng(seed)
    is_fallen = np.isin(np.arange(steps) // 700, (2, 5, 9))
    states, actions = rng.normal(size=(steps, 12)), rng.uniform(-1, 1, (steps, 3))
    states[:, 0] = 3 * is_fallen + 0.1 * states[:, 0]
    moves = rng.normal(0, 0.1, states.shape) - 0.5 * np.tanh(2 * states) * (np.arange(12) > 0)
    moves[:, 1:4] += 0.3 * actions * np.where(is_fallen, -1, 1)[:, None]
    moves[pushed_from or steps :, 5] += 0.3
    return {"states": states, "actions": actions, "next_states": states + moves}


@seeds
def test_falling_over_again_is_no_change_and_hides_none(seed):
    events = Detector().update_many(**walker(seed, pushed_from=8000)).events
    alarms = [event.at for event in events if event.revises is None and event.at > 3500]
    assert 8000 <= alarms[0] < 8100


def test_batches_change_no_event():
    columns, detector = walker(0, 4000, 3000), Detector()
    for start in range(0, 4000, 37):
        detector.update_many(**{name: column[start : start + 37] for name, column in columns.items()})
    assert list(detector.events()) == list(Detector().update_many(**columns).events) != []


@seeds
def test_a_slow_state_is_left_out_only_among_few_inputs(seed):
    columns = walker(seed, 2100)
    values, moves = np.hstack([columns["states"], columns["actions"]]), columns["next_states"] - columns["states"]
    inputs = Inputs.untried(values, 12)
    assert inputs.updated(values, moves, is_dense=False).heeded.all()
    assert not inputs.updated(values, moves, is_dense=True).heeded[0]


@seeds
def test_a_rare_place_gets_a_plane_that_mends_its_errors_and_knows_its_reach(seed):
    rng = np.random.default_rng(seed)
    inputs, is_rare = rng.normal(size=(2000, 6)).astype(np.float32), np.arange(2000) < 200
    inputs[:, 0], inputs[:, -1] = 0.05 * inputs[:, 0] + 3 * is_rare, 1
    errors = (rng.normal(size=2000) + 2 * inputs[:, 4] * is_rare)[:, None].astype(np.float32)
    places = Places.of(inputs, errors, np.array([10, 1, 1], np.float32), exposure=0.05)
    probes = np.array([[3, 0, 0, 0, 1, 1], [0, 0, 0, 0, 1, 1], [-4, 0, 0, 0, 1, 1]], np.float32)
    nearest = _nearest(probes[:, :3] * places.weights, places.centres)
    found = np.einsum("ij,ijk->ik", probes, places.planes[nearest])
    assert found[0, 0] > 1 > 2 * abs(found[1, 0])
    assert (found[2, 1:] ** 2).sum() > 5 * (found[1, 1:] ** 2).sum()


@seeds
def test_errors_that_last_count_as_the_fits_own(seed):
    rng = np.random.default_rng(seed)
    errors = np.column_stack([np.repeat(rng.normal(size=40), 25), rng.normal(size=1000)]).astype(np.float32)
    states, actions = rng.normal(size=(2, 1000, 20)).astype(np.float32)
    lasting, fleeting = TrackRecord.untried(2).after(errors, states, actions, 1.0).misfit
    assert lasting > 0.7 > 2 * fleeting
