"""A model that only predicts gets the whole contract from the engine and the judge."""

import numpy as np
import pytest

from scd.saving import archive
from tests.detector.toy import ToyDetector

STAY = 600
MEANS = {"A": [0, 0, 0, 0], "B": [3, -3, 3, -3], "a": [0, 0, 3, 0]}


def readings(seed, plan="ABAa"):
    means = np.repeat([MEANS[name] for name in plan], STAY, axis=0)
    return means + np.random.default_rng(seed).normal(size=means.shape)


def state(detector):
    return detector.events(), detector.contexts(), detector.report(), detector.scores()


def test_it_gives_all_four_verdicts():
    expected = [
        ("new_context", 1, None, []),
        ("known_context", 0, None, []),
        ("partial_change", 2, 0, [{"channel": 2}]),
    ]
    right = 0
    for seed in range(10):
        detector, stays = ToyDetector(), np.split(readings(seed), 4)
        first, *later = (detector.update_many(states=stay) for stay in stays)
        told = [(e.verdict, e.context, e.base, e.region) for report in later for e in report.events[-1:]]
        right += first.verdict == "no_change" and first.armed and told == expected
    assert right >= 8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [7, 601])
def test_batching_changes_nothing(seed, size):
    rows, whole, pieces = readings(seed), ToyDetector(), ToyDetector()
    assert whole.update_many(states=rows)
    for start in range(0, len(rows), size):
        pieces.update_many(states=rows[start : start + size])
    assert state(pieces) == state(whole)


def test_single_steps_equal_a_batch():
    rows, whole, single = readings(0), ToyDetector(), ToyDetector()
    assert whole.update_many(states=rows)
    for row in rows:
        single.update(state=row)
    assert state(single) == state(whole)


@pytest.mark.parametrize("cut", [5, STAY + 1, STAY + 20, 3 * STAY + 100])
def test_it_goes_on_exactly_from_a_file(cut, tmp_path):
    rows, whole, first = readings(0), ToyDetector(), ToyDetector()
    assert whole.update_many(states=rows)
    first.update_many(states=rows[:cut])
    first.save(tmp_path / "toy.scd")
    loaded = ToyDetector.load(tmp_path / "toy.scd")
    loaded.update_many(states=rows[cut:])
    assert not loaded.rebuilt
    assert state(loaded) == state(whole)


def test_another_version_rebuilds_its_contexts():
    known = 0
    for seed in range(10):
        rows, first = readings(seed, "ABA"), ToyDetector()
        first.update_many(states=rows[: 2 * STAY])
        record, _ = archive.unpack(first.to_bytes())
        rebuilt = ToyDetector.from_parts(record, None)
        assert rebuilt.rebuilt
        assert rebuilt.events() == first.events()
        report = rebuilt.update_many(states=rows[2 * STAY :])
        known += (report.verdict, report.context) == ("known_context", 0)
    assert known >= 8
