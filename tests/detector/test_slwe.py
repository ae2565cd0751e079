import numpy as np
import pytest

from scd import Detector
from scd.errors import InvalidInput
from scd.evidence.log import DATA
from scd.evidence.record import Record, Signals
from scd.models.slwe.score import ESTIMATORS, POWERS, converged, follow

FORWARD, BACKWARD = (0.05 + 0.8 * np.roll(np.eye(4), shift, axis=1) for shift in (1, -1))
ONE_ROW = np.vstack([FORWARD[:3], [0.05, 0.05, 0.85, 0.05]])


def markov(tables, length=3000, seed=0):
    random, symbols = np.random.default_rng(seed), [0]
    for table in tables:
        for draw in random.random(length):
            symbols.append(int(table[symbols[-1]].cumsum()[:3].searchsorted(draw)))
    return symbols[1:]


def last_words(events):
    revised = {event.revises for event in events}
    return [event for event in events if event.id not in revised]


@pytest.fixture(scope="module")
def symbols():
    return markov([FORWARD, BACKWARD, FORWARD, ONE_ROW])


def test_distances_equal_those_of_the_plain_update():
    codes = np.array(markov([FORWARD, BACKWARD], 700))
    tracks, cells = converged(codes[:0])
    estimates = [np.zeros((2, *[4] * (order + 1))) for order, *_ in ESTIMATORS]
    padded = (0, 0, *codes.tolist())
    record, rows = Record(Signals(scans=1), 10**12), np.zeros((len(codes), DATA + 1))
    gains, rows[:, DATA] = np.zeros(record.signals.width, np.float32), codes
    for step in range(len(codes)):
        follow(tracks, cells, POWERS, record.banks, gains, 0, rows, step, step + 1)
        for track, pair, (order, *rates) in zip(tracks, estimates, ESTIMATORS, strict=True):
            for estimate, rate in zip(pair, rates, strict=True):
                estimate *= rate
                estimate[padded[step + 2 - order : step + 3]] += 1 - rate
            assert abs(track["fast"] - track["slow"] - np.maximum(pair[0] - pair[1], 0).sum()) < 1e-9


def test_gives_new_known_and_partial(symbols):
    new, known, partial = last_words(Detector(method="slwe").update_many(symbols).events)
    assert (new.verdict, known.verdict, partial.verdict) == ("new_context", "known_context", "partial_change")
    assert (known.context, partial.base, partial.region) == (0, 0, [{"after": [3]}])
    assert [event.changed_at for event in (new, known, partial)] == pytest.approx([3000, 6000, 9000], abs=40)


def test_the_score_curve_peaks_at_the_changes(symbols):
    detector = Detector(method="slwe")
    detector.update_many(symbols)
    curve = detector.scores()
    steps, scores = np.array(curve.steps), np.array(curve.scores)
    assert all(scores[(change <= steps) & (steps < change + 200)].max() >= 1 for change in (3000, 6000, 9000))
    assert np.median(scores) < 0.6


def test_finds_a_change_of_the_second_order_alone():
    random, symbols = np.random.default_rng(0), [0, 1]
    for step in range(8000):
        noisy = random.random() < 0.3
        symbols.append(int(random.integers(4)) if noisy else (symbols[-1] + symbols[-2] + (step >= 5000)) % 4)
    [event] = last_words(Detector(method="slwe").update_many(symbols).events)
    assert event.verdict == "new_context"
    assert event.changed_at + 30 >= 5000 and event.changed_at < 5200


def test_is_quiet_while_nothing_changes():
    detector = Detector(method="slwe")
    assert not detector.update_many([7] * 100).armed
    report = detector.update_many([7] * 50_000)
    assert report.armed and not report.events and report.score < 1
    events = Detector(method="slwe").update_many(markov([FORWARD], 300_000)).events
    assert sum(event.revises is None for event in events) <= 3  # as promised


def test_probing_steps_raise_no_alarm():
    detector = Detector(method="slwe")
    detector.update_many(markov([FORWARD]))
    assert not detector.update_many(markov([BACKWARD], 500), probing=[True] * 500)
    assert detector.update_many(markov([BACKWARD], 500))


def test_batching_renaming_and_saving_change_nothing(symbols):
    whole = Detector(method="slwe")
    whole.update_many(symbols[:7000])
    pieces = Detector(method="slwe")
    for start in range(0, 7000, 350):
        names = ["wxyz"[3 - symbol] for symbol in symbols[start : start + 350]]
        if start % 700:
            pieces.update_many(names)
        else:
            for name in names:
                pieces.update(name)
        pieces = Detector.from_bytes(pieces.to_bytes())
    assert whole.events()
    assert (pieces.events(), pieces.report()) == (whole.events(), whole.report())


@pytest.mark.parametrize(
    ("step", "form"), [({"state": 1, "action": 0, "next_state": 2}, "transitions"), ({"state": 0.5}, "continuous")]
)
def test_refuses_other_streams_and_stays_usable(step, form):
    detector = Detector(method="slwe")
    with pytest.raises(InvalidInput, match=f"slwe.*{form}"):
        detector.update(**step)
    assert detector.update("left").steps == 1
