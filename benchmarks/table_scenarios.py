"""Generated tables. A source takes a generator and the times of its rows, in seconds, and returns named columns."""

import numpy as np

from benchmarks.series_scenarios import autoregression

DAY = 86_400
MONDAY = 1_772_409_600  # 2 March 2026


def clock(days, minutes):
    return MONDAY + 60.0 * np.arange(0, days * 1440, minutes)


def at_work(times):
    day, second = np.divmod(times - MONDAY, DAY)
    return (day % 7 < 5) & (second >= 8 * 3600) & (second < 17 * 3600)


def sun(times):
    return -np.cos(2 * np.pi * times / DAY)


def with_gaps(rng, readings, share):
    return np.where(rng.random(np.shape(readings)) < share, np.nan, readings)


def office(rng, times):
    return {"power": 20 + 12 * at_work(times) + rng.normal(size=len(times))}


def greenhouse(rng, times):
    """A smooth cycle under smooth noise, with gaps, beside a channel that has no cycle."""
    degrees = 18 + 6 * sun(times) + 0.2 * autoregression(0.8)(rng, len(times))
    return {"temperature": with_gaps(rng, degrees, 0.1), "pressure": rng.normal(1000, 2, len(times))}


def traffic(rng, times):
    """Counts, which vary the more, the higher they are."""
    return {"requests": rng.poisson(20 * np.exp(1.5 * sun(times) + 1.5)).astype(float)}


def workshop(rng, times):
    """Out of hours a motor stands still, its gauge sends nothing, and another shift is on."""
    on = at_work(times)
    return {
        "current": on * rng.normal(30, 2, len(times)),
        "gauge": np.where(on, rng.normal(5, 1, len(times)), np.nan),
        "shift": np.where(on, "day", "watch"),
    }


def meter(rng, times):
    """Rises for ever, with a daily swing."""
    return {"reading": 3 * (times - MONDAY) / DAY + 4 * sun(times) + rng.normal(size=len(times))}


CYCLES = {source.__name__: source for source in (office, greenhouse, traffic, workshop, meter)}
"""Each repeats with the day or the week, and never changes."""
