"""Tables: alarms on daily and weekly cycles, and what names, gaps and times cost beside a bare array.

python -m benchmarks.tables
"""

import numpy as np

from benchmarks.series import alarms_of, scd
from benchmarks.table_scenarios import CYCLES, DAY, MONDAY, clock, with_gaps
from benchmarks.timing import best_seconds
from scd import Detector

WEEKS, SETTLED = 6, 15 * DAY
STEPS, CHANNELS = 40_000, 8


def cycles(seeds):
    print(f"Mean alarms in {WEEKS} unchanged weeks, a row every 5 minutes")
    print(f"{'':12}  first 15 days   later  later, without times")
    for name, source in CYCLES.items():
        counts = []
        for seed in seeds:
            rng = np.random.default_rng(seed)
            times = clock(7 * WEEKS, 5) + 300 * rng.integers(7 * 288)
            table, is_late = source(rng, times), times - times[0] >= SETTLED
            timed, untimed = (
                is_late[[alarm.at for alarm in alarms_of(Detector().update_many(states=table, times=sent).events)]]
                for sent in (times, None)
            )
            counts.append([np.sum(~timed), np.sum(timed), np.sum(untimed)])
        print("{:12}{:15.1f}{:8.1f}{:22.1f}".format(name, *np.mean(counts, axis=0)))


def cost():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(STEPS, CHANNELS))
    table = {f"sensor {number}": with_gaps(rng, column, 0.05) for number, column in enumerate(rows.T)}
    print(f"\n{CHANNELS} named channels with times and 5% gaps, over the bare array (target 1.5 at most)")
    for name, seconds in {"second": 1, "minute": 60, "5 minutes": 300, "hour": 3600, "day": DAY}.items():
        times = MONDAY + seconds * np.arange(STEPS, dtype=float)
        named = best_seconds(lambda times=times: Detector().update_many(states=table, times=times), 3)
        print(f"a row every {name:10}{named / best_seconds(lambda: scd(rows), 3):6.2f}")


if __name__ == "__main__":
    cycles(range(1000, 1005))
    cost()
