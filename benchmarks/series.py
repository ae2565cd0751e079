"""Sensor series: delays, false alarms and speed, beside river's ADWIN, a blind timer and a silent detector.

    python -m benchmarks.series [FOLDER ...]

With folders, labelled series are scored in place of generated ones. A folder holds NAME.csv files, with a header and
a column a channel, and a labels.json of the form {NAME: {"change_points": [steps]}}.
"""

import argparse
import json
import time
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from river.drift import ADWIN

from benchmarks.series_scenarios import CHANGES, DRIFTS, QUIET, gait, noise, spliced, wave
from scd import Detector

SEGMENT = 1000
IN_TIME = 200  # steps after a labelled change within which an alarm counts as finding it


class Alarm(NamedTuple):
    at: int
    changed_at: int
    context: int | None = None
    stands: bool = True


def scd(rows):
    return alarms_of(Detector().update_many(states=rows).events)


def alarms_of(events):
    """One alarm a chain of events, with the context that the chain ends on, or that this was later merged into."""
    alarms = []
    for event in events:
        if event.is_merge:
            alarms = [a._replace(context=event.context) if a.context in event.retired else a for a in alarms]
        else:
            at = event.at if event.revises is None else alarms.pop().at
            alarms.append(Alarm(at, event.changed_at, event.context, event.verdict != "no_change"))
    return alarms


def adwin(rows):
    """One a channel, with river's defaults, on values in units of the first 100 steps' spread."""
    rows, steps = rows.reshape(len(rows), -1), set()
    for column in (rows / (rows[:100].std(axis=0) + 1e-12)).T.tolist():
        detector = ADWIN()
        for step, value in enumerate(column):
            detector.update(value)
            if detector.drift_detected:
                steps.add(step)
    return [Alarm(step, step) for step in sorted(steps)]


def timer(period):
    return lambda rows: [Alarm(step, step) for step in range(period, len(rows), period)]


def silent(rows):
    return []


def first_alarms(alarms, starts, ends):
    """For each change, the first alarm that stands before its end, or None."""
    spans = zip(starts, ends, strict=True)
    return [next((a for a in alarms if a.stands and start <= a.at < end), None) for start, end in spans]


def covering(alarms, starts, length):
    """Each true segment's best overlap with a reported one, weighted by its length."""
    reported = list(pairwise(sorted({0, length, *(alarm.changed_at for alarm in alarms if alarm.stands)})))
    return sum(
        (stop - start)
        / length
        * max((min(stop, b) - max(start, a)) / (max(stop, b) - min(start, a)) for a, b in reported)
        for start, stop in pairwise([0, *starts, length])
    )


def changes(seeds):
    peers = {"SCD": scd, "ADWIN": adwin, "timer": timer(SEGMENT // 2), "silent": silent}
    print(f"Mean delay (a miss costs its segment) and other alarms, in {4 * len(seeds)} changes")
    print(f"{'':26}{''.join(f'{name:>12}' for name in peers)}  SCD names the context")
    for name, (one, other) in CHANGES.items():
        streams = [spliced(np.random.default_rng(seed), [one, other, one, other, one], SEGMENT) for seed in seeds]
        cells, named = [], []
        for detect in peers.values():
            delays, others = [], 0
            for rows, starts in streams:
                alarms, ends = detect(rows), [*starts[1:], len(rows)]
                found = first_alarms(alarms, starts, ends)
                delays += [(a.at + 1 if a else end) - start for a, start, end in zip(found, starts, ends, strict=True)]
                others += len(alarms) - sum(map(bool, found))
                if detect is scd:
                    named += [bool(a) and a.context == turn % 2 for turn, a in enumerate(found, 1)]
            cells.append(f"{np.mean(delays):7.0f} {others:4}")
        print(f"{name:26}{''.join(cells)}  {np.mean(named):.0%}")


def count_alarms(title, sources, seeds, length):
    print(f"\n{title}: alarms in {len(seeds)} runs of {length:,} steps\n{'':26}     SCD   ADWIN")
    for name, source in sources.items():
        streams = [source(np.random.default_rng(seed), length) for seed in seeds]
        print(f"{name:26}" + "".join(f"{sum(len(detect(rows)) for rows in streams):8}" for detect in (scd, adwin)))


def seconds(job, *arguments, repeats=3):
    def once():
        start = time.process_time()
        job(*arguments)
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def one_by_one(rows):
    detector = Detector()
    for row in rows.tolist():
        detector.update(state=row)


def bare_adwin(columns):
    for column in columns:
        update = ADWIN().update
        for value in column:
            update(value)


def clasp(values):
    from claspy.streaming.segmentation import StreamingClaSPSegmentation

    detector = StreamingClaSPSegmentation(n_timepoints=2048, n_warmup=2048)
    for value in values:
        detector.update(value)


def speed():
    rng = np.random.default_rng(0)
    streams = {
        "noise, 1 channel": rng.normal(size=200_000),
        "noise, 256 channels": rng.normal(size=(4_000, 256)),
        "wave, 1 channel": wave(37.3)(rng, 100_000),
        "gait, 6 channels": gait(50, 1)(rng, 20_000),
        "a change every 1,000": spliced(rng, [noise(), noise(3), wave(30)] * 20, SEGMENT)[0],
    }
    print(f"\nMicroseconds a value\n{'':26} update_many  update   ADWIN  update_many / ADWIN")
    for name, rows in streams.items():
        columns = rows.reshape(len(rows), -1).T.tolist()
        times = np.array([seconds(scd, rows), seconds(one_by_one, rows), seconds(bare_adwin, columns)])
        many, one, peer = times / rows.size * 1e6
        print(f"{name:26}{many:12.2f}{one:8.2f}{peer:8.2f}{many / peer:8.1f}")
    if find_spec("claspy"):
        values = wave(30)(rng, 10_000)
        ours, peer = (seconds(job, values, repeats=2) / len(values) * 1e6 for job in (scd, clasp))
        print(f"ClaSS, with an equal window: {peer:.0f} against {ours:.2f}, or {peer / ours:.0f} times (target 2)")


def labelled(folder):
    labels = json.loads((folder / "labels.json").read_text())
    series = [
        (np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1), label["change_points"])
        for name, label in labels.items()
    ]

    def mean_covering(detect):
        return np.mean([covering(detect(rows), starts, len(rows)) for rows, starts in series])

    period = max(range(100, 3000, 10), key=lambda period: mean_covering(timer(period)))
    print(f"{folder.name}: {len(series)} series, {sum(len(starts) for _, starts in series)} changes")
    print(f"{'':20}covering  found in {IN_TIME} steps  mean delay  other alarms")
    for name, detect in {"SCD": scd, "ADWIN": adwin, f"best timer ({period})": timer(period), "silent": silent}.items():
        delays, alarmed = [], 0
        for rows, starts in series:
            alarms = detect(rows)
            found = first_alarms(alarms, starts, [start + IN_TIME for start in starts])
            delays += [alarm.at + 1 - start for alarm, start in zip(found, starts, strict=True) if alarm]
            alarmed += len(alarms)
        delay = f"{np.mean(delays):.0f}" if delays else "-"
        print(f"{name:20}{mean_covering(detect):8.3f}{len(delays):20}{delay:>12}{alarmed - len(delays):14}")


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args(arguments)
    for folder in options.folders:
        labelled(folder)
    if not options.folders:
        seeds = range(options.first_seed, options.first_seed + 10)
        changes(seeds)
        count_alarms("No change (promised: 5 at most)", QUIET, seeds, 50_000)
        count_alarms("Gradual change", DRIFTS, seeds[:5], 20_000)
        speed()


if __name__ == "__main__":
    main(None)
