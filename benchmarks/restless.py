"""False alarms on restless streams that never change, and delays on changes that anyone would see.

python -m benchmarks.restless [--seeds FIRST STOP]
"""

import argparse

import numpy as np
from river.drift import ADWIN

from benchmarks.discrete import row
from benchmarks.restless_scenarios import PLAIN, RESTLESS
from benchmarks.series import Alarm, adwin, alarms_of, first_alarms
from scd import Detector

LENGTH, YOUTH = 50_000, 5000


def scd(columns):
    return alarms_of(Detector().update_many(**columns).events)


def peer(columns):
    """ADWIN with its defaults: on each channel, or on each symbol's surprise given the one before or the move."""
    if "actions" not in columns:
        return adwin(columns["states"])
    actions = columns["actions"].tolist()
    if "states" in columns:
        cells, outcomes = zip(columns["states"].tolist(), actions, strict=True), columns["next_states"].tolist()
    else:
        cells, outcomes = [None, *actions[:-1]], actions
    detector, seen, alarms = ADWIN(), {}, []
    for step, (cell, outcome) in enumerate(zip(cells, outcomes, strict=True)):
        counts = seen.setdefault(cell, {})
        detector.update(np.log((sum(counts.values()) + 1) / (counts.get(outcome, 0) + 0.5)))
        counts[outcome] = counts.get(outcome, 0) + 1
        if detector.drift_detected:
            alarms.append(Alarm(step, step))
    return alarms


def restless(seeds):
    row("unchanged", f"alarms in a run's first {YOUTH:,} steps", "later, in 100,000 steps", "ADWIN: first", "later")
    for name, source in RESTLESS.items():
        streams = [source(np.random.default_rng(seed), LENGTH) for seed in seeds]
        row(name, *false_alarms(scd, streams), *false_alarms(peer, streams))


def false_alarms(detect, streams):
    steps = [alarm.at for stream in streams for alarm in detect(stream)]
    early = sum(step < YOUTH for step in steps)
    return early / len(streams), (len(steps) - early) * 100_000 / (len(streams) * (LENGTH - YOUTH))


def plain(seeds):
    row("change", "within", "found", "median delay", "other alarms", "ADWIN: found", "median delay", "other alarms")
    for name, change in PLAIN.items():
        cases = [change(np.random.default_rng(seed)) for seed in seeds]
        row(name, cases[0].within, *marks(scd, cases), *marks(peer, cases))


def marks(detect, cases):
    """A miss costs its whole stretch."""
    delays, others = [], 0
    for column, stretches, _ in cases:
        edges = np.cumsum(list(map(len, stretches))).tolist()
        starts, ends = edges[:-1], edges[1:]
        alarms = detect({column: np.concatenate(stretches)})
        found = first_alarms(alarms, starts, ends)
        delays += [(a.at + 1 if a else end) - start for a, start, end in zip(found, starts, ends, strict=True)]
        others += len(alarms) - sum(map(bool, found))
    return f"{sum(delay <= cases[0].within for delay in delays)} of {len(delays)}", np.median(delays), others


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 110))
    seeds = range(*parser.parse_args(arguments).seeds)
    restless(seeds)
    plain(seeds)


if __name__ == "__main__":
    main(None)
