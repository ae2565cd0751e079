"""Public detectors, given every advantage, and the delay of a detector that is told everything.

A peer is told what the true cells are, is restarted at each true change, and only has to raise an alarm. For each
scenario it takes the best of two signals and of its own settings, at the false-alarm rate that SCD promises.
"""

import math
from collections import Counter, defaultdict
from functools import partial

import numpy as np
from changepoint_online import Bernoulli, Focus, Gaussian
from river.drift import ADWIN, PageHinkley

PATIENCE = 100_000


class Case:
    """One segment and the next."""

    def __init__(self, stream, index):
        start, change, stop = [*stream.starts, len(stream)][index - 1 : index + 2]
        self.steps = list(zip(stream.cells[start:stop], stream.outcomes[start:stop], strict=True))
        self.change = change - start
        self.before, self.after = (stream.chances[name] for name in stream.plan[index - 1 : index + 1])

    def delay(self, alarm):
        return (len(self.steps) if alarm is None else alarm + 1) - self.change


def cases_of(streams):
    return [Case(stream, index) for stream in streams for index in range(1, len(stream.starts))]


def limit(cases):
    """Page's CUSUM on the true probabilities, started at the change, at the level log(PATIENCE)."""

    def alarm(case):
        evidence = 0.0
        for index, (cell, outcome) in enumerate(case.steps[case.change :], case.change):
            ratio = case.after[cell][outcome] / case.before[cell].get(outcome, 1e-300)
            if (evidence := max(0.0, evidence + math.log(ratio))) >= math.log(PATIENCE):
                return index
        return None

    return np.mean([case.delay(alarm(case)) for case in cases])


def hits(case):
    """Whether each of its cell's four likeliest outcomes came."""
    likeliest = {cell: sorted(row, key=row.get)[-4:] for cell, row in case.before.items()}
    return [[((cell, one), int(one == outcome)) for one in likeliest[cell]] for cell, outcome in case.steps]


def surprise(case):
    """The log loss of a model that counts outcomes, once it has had half a segment to learn."""
    counts, size, signal = defaultdict(Counter), len({outcome for _, outcome in case.steps}), []
    for index, (cell, outcome) in enumerate(case.steps):
        loss = math.log((counts[cell].total() + 1) / (counts[cell][outcome] + 1 / size))
        signal.append([(None, loss)] if 2 * index >= case.change else [])
        counts[cell][outcome] += 1
    return signal


def _allowance(cases):
    return math.ceil(sum(case.change for case in cases) / PATIENCE)


def _mean_delay(cases, alarms):
    """Cases lost to a false alarm are left out."""
    return np.mean([delay for case, alarm in zip(cases, alarms, strict=True) if (delay := case.delay(alarm)) > 0])


def _first_alarm(signal, make):
    bank = defaultdict(make)
    for index, values in enumerate(signal):
        for key, value in values:
            bank[key].update(value)
            if bank[key].drift_detected:
                return index
    return None


def _tuned(cases, signals, makers):
    """`makers` run from the most sensitive to the least; the first that keeps the promise is taken."""
    for make in makers:
        alarms, false_alarms = [], 0
        for case, signal in zip(cases, signals, strict=True):
            alarms.append(_first_alarm(signal, make))
            if (false_alarms := false_alarms + (case.delay(alarms[-1]) <= 0)) > _allowance(cases):
                break
        else:
            return _mean_delay(cases, alarms)
    return math.inf


def _focus(cases, signals, family):
    """FOCuS has a statistic, so its threshold is read off the quiet stretches."""

    def running_peaks(signal):
        bank, peak = defaultdict(lambda: Focus(family())), 0.0
        for values in signal:
            for key, value in values:
                bank[key].update(value)
                peak = max(peak, bank[key].statistic())
            yield peak

    runs = [running_peaks(signal) for signal in signals]
    quiet = [[next(run) for _ in range(case.change)][-1] for case, run in zip(cases, runs, strict=True)]
    level = sorted(quiet)[-1 - _allowance(cases)]
    alarms = [
        0 if peak > level else next((index for index, value in enumerate(run, case.change) if value > level), None)
        for case, run, peak in zip(cases, runs, quiet, strict=True)
    ]
    return _mean_delay(cases, alarms)


def peer_delays(cases):
    by_hits, by_surprise = [hits(case) for case in cases], [surprise(case) for case in cases]
    adwins = [partial(ADWIN, delta=0.9 * 0.3**power, clock=4) for power in range(16)]
    hinkleys = [
        _tuned(cases, signals, [partial(PageHinkley, 5, slack, 3 * 1.2**power, mode=mode) for power in range(28)])
        for signals, mode in ((by_hits, "both"), (by_surprise, "up"))
        for slack in (0.02, 0.08, 0.25)
    ]
    return {
        "ADWIN": min(_tuned(cases, signals, adwins) for signals in (by_hits, by_surprise)),
        "PageHinkley": min(hinkleys),
        "FOCuS": min(_focus(cases, by_hits, Bernoulli), _focus(cases, by_surprise, Gaussian)),
    }
