"""The evidence engine by itself: signals in, alarms out."""

import numpy as np
import pytest

from benchmarks.series_scenarios import autoregression
from scd.evidence.log import DATA, SCORE, STEP
from scd.evidence.record import Record, Signals

SCORES = Signals(scores=1)
SOURCES = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "heavy-tailed": lambda rng, n: rng.standard_t(4, n) / 2**0.5,
    "autocorrelated": lambda rng, n: autoregression(0.8)(rng, n) * 0.6,
}
"""Each has mean 0 and variance 1, which is all that a score promises."""


def as_signals(scores):
    signals = np.zeros((len(scores), SCORES.width), np.float32)
    signals[:, SCORES.first_score] = scores
    return signals


def rows_for(signals):
    rows = np.zeros((len(signals), DATA))
    rows[:, STEP] = np.arange(len(rows))
    return rows


def alarms(record, signals):
    """Yields the step of each alarm, and then dismisses it."""
    rows, taken = rows_for(signals), 0
    while taken < len(rows):
        taken = record.take(signals[taken:], rows, taken)
        if rows[taken - 1, SCORE] >= 1:
            yield taken - 1
            record.dismiss()


def first_alarm(record, signals, start):
    return next((step for step in alarms(record, signals) if step >= start), len(signals))


def shifted(name, seed, size, start=5000, length=2000):
    return as_signals(
        SOURCES[name](np.random.default_rng(seed), start + length) + size * (np.arange(-start, length) >= 0)
    )


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("every", [10_000, 100_000])
def test_false_alarms_are_within_the_promise_once_there_is_a_record(name, every):
    runs, warm_up, count = 10, 3000, 0
    for seed in range(runs):
        signals = as_signals(SOURCES[name](np.random.default_rng(seed), warm_up + 2 * every))
        count += sum(step >= warm_up for step in alarms(Record(SCORES, every), signals))
    assert count <= 2 * runs


def test_a_fair_bet_keeps_the_promise_and_wins_once_it_is_right():
    bets, every, start = Signals(bets=(1.0,), typical=0), 10_000, 20_000
    false, delays = 0, []
    for seed in range(10):
        readings = np.random.default_rng(seed).normal(size=start + 500) + (np.arange(start + 500) >= start)
        signals = np.zeros((len(readings), bets.width), np.float32)
        signals[:, 0] = readings - 0.5  # the log-likelihood ratio of mean 1 to mean 0
        steps = list(alarms(Record(bets, every), signals))
        false += sum(step < start for step in steps)
        delays.append(min(step for step in steps if step >= start) - start)
    assert false <= 10 * start / every
    assert np.median(delays) < 2 * np.log(every) / 0.5


@pytest.mark.parametrize(("name", "within"), [("Gaussian", 50), ("heavy-tailed", 100), ("autocorrelated", 500)])
@pytest.mark.parametrize("size", [1, -1])
def test_a_shift_of_one_deviation_is_found(name, within, size):
    delays = [first_alarm(Record(SCORES, 100_000), shifted(name, seed, size), 5000) - 5000 for seed in range(15)]
    assert np.median(delays) < within
    assert max(delays) < 2000


@pytest.mark.parametrize(("size", "error"), [(3, 1), (1, 8), (0.5, 30)])
def test_the_onset_is_where_the_shift_began(size, error):
    errors = []
    for seed in range(21):
        record, signals = Record(SCORES, 100_000), shifted("Gaussian", seed, size)
        rows, taken = rows_for(signals), 0
        while (taken := record.take(signals[taken:], rows, taken)) <= 5000:
            record.dismiss()
        alarm = record.loudest()
        assert alarm.signal == SCORES.first_score
        first = taken - alarm.lasted
        errors.append(abs(first + record.onset(alarm, signals[first:taken]) - 5000))
    assert np.median(errors) <= error


def test_scores_that_say_nothing_raise_no_alarm_and_hide_no_shift():
    signals = shifted("Gaussian", 0, 2)
    signals[::2, SCORES.first_score] = signals[1000:2000, SCORES.first_score] = np.nan
    assert first_alarm(Record(SCORES, 10**7), signals, 0) in range(5000, 5100)


def test_batching_changes_no_score():
    signals = as_signals(SOURCES["autocorrelated"](np.random.default_rng(0), 3000) / 4)
    whole, pieces, record = rows_for(signals), rows_for(signals), Record(SCORES, 10**9)
    assert Record(SCORES, 10**9).take(signals, whole, 0) == len(signals)
    for start in range(0, len(signals), 7):
        record.take(signals[start : start + 7], pieces, start)
    assert whole[:, SCORE].any()
    assert (whole == pieces).all()


def test_a_run_speaks_against_a_context_only_if_it_differs():
    record, rng = Record(SCORES, 100_000), np.random.default_rng(0)
    list(alarms(record, as_signals(rng.normal(size=5000))))

    def against(mean):
        runs = mean + rng.normal(size=(100, 200))
        return np.array([record.weigh(as_signals(run), record)[SCORES.first_score] for run in runs])

    assert np.mean(against(0) > 3) <= 0.05
    assert np.mean(against(0.7) > 3) >= 0.95
