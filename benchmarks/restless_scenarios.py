"""Streams that fit no model. A source takes a generator and a length; a plain change gives its stream's stretches."""

from typing import NamedTuple

import numpy as np

from benchmarks.series_scenarios import autoregression


def retry_storms(rng, n):
    """Twelve routine lines of a service. Now and then a call fails, and is retried for some tens of lines."""
    lines = []
    while len(lines) < n:
        lines += np.minimum(rng.geometric(0.3, rng.geometric(1 / 150)), 12).tolist()
        lines += [20, 21, 22] * rng.geometric(1 / 6) + [23]
    return {"actions": np.array(lines[:n])}


def shoppers(rng, n):
    """Visits of about 25 clicks. Each visitor has tastes of their own among 60 pages."""
    pages, popularity = [], 1 / np.arange(1, 61)
    while len(pages) < n:
        pages += [60, *rng.choice(60, rng.geometric(1 / 25), p=rng.dirichlet(popularity))]
    return {"actions": np.array(pages[:n])}


def job_queue(rng, n):
    """A queue of up to 15 jobs is served or left. Arrivals come in unseen waves of about 30 steps."""
    waves = np.tanh(0.4 * autoregression(0.97)(rng, n))
    arrivals, actions, lengths = rng.poisson(0.45 + 0.4 * waves), rng.integers(2, size=n), [0]
    for arrived, served in zip(arrivals.tolist(), actions.tolist(), strict=True):
        lengths.append(min(max(lengths[-1] + arrived - served, 0), 15))
    return {"states": np.array(lengths[:-1]), "actions": actions, "next_states": np.array(lengths[1:])}


def latencies(rng, n):
    """Skewed response times. Every few hundred requests comes a pause, which takes a few more to clear."""
    pauses = (rng.random(n) < 1 / 300) * rng.uniform(50, 200, n)
    return {"states": 10 * rng.lognormal(0, 0.4, n) + np.convolve(pauses, 0.5 ** np.arange(8))[:n]}


def thermostat(rng, n):
    """A room's temperature and its heater's current. Draughts make the cycles uneven."""
    degrees, heating, rows = 20.0, False, []
    for draught in autoregression(0.9)(rng, n).tolist():
        heating = degrees < (21 if heating else 19)
        degrees += 0.25 * heating - 0.1 + 0.015 * draught
        rows.append((degrees, 8.0 * heating))
    return {"states": rows + 0.05 * rng.normal(size=(n, 2))}


def aftershocks(rng, n):
    """Counts of events, each of which sets off 0.7 more within the next few steps."""
    excitement, counts = 0.0, []
    for _ in range(n):
        counts.append(rng.poisson(0.5 + excitement))
        excitement = 0.8 * excitement + 0.14 * counts[-1]
    return {"states": np.array(counts, float)}


RESTLESS = {
    source.__name__.replace("_", " "): source
    for source in (retry_storms, shoppers, job_queue, latencies, thermostat, aftershocks)
}
"""None of these ever changes."""


class Plain(NamedTuple):
    column: str
    stretches: list
    within: int
    """Steps in which anyone would see each change."""


def slowing_counter(rng):
    """A running total of requests, whose rate falls from 20 a step to 8."""
    total = np.cumsum(rng.poisson(np.repeat([20, 8], [700, 400]))).astype(float)
    return Plain("states", np.split(total, [700]), 40)


def log_outage(rng):
    """For 400 lines, nine in ten of a bursty log are of five kinds that it has never had."""
    before, during, after = (retry_storms(rng, n)["actions"] for n in (6000, 400, 2000))
    errors = np.repeat(rng.integers(30, 35, 100), 4)
    return Plain("actions", [before, np.where(rng.random(400) < 0.9, errors, during), after], 100)


def lost_heartbeat(rng):
    """The commonest line of a bursty log stops coming."""
    before, after = (retry_storms(rng, n)["actions"] for n in (6000, 2000))
    return Plain("actions", [before, after[after != 1]], 200)


def frozen_sensor(rng):
    """One of three smooth channels holds its last reading."""
    rows = np.column_stack([autoregression(0.9)(rng, 1300) for _ in range(3)])
    rows[900:, 1] = rows[899, 1]
    return Plain("states", np.split(rows, [900]), 40)


def clipped_wave(rng):
    """An amplifier begins to saturate, at half of a wave's height."""
    wave = np.sin(np.arange(1800) / 7 + rng.uniform(0, 7))
    wave[1200:] = wave[1200:].clip(-0.5, 0.5)
    return Plain("states", np.split(wave + 0.05 * rng.normal(size=1800), [1200]), 100)


def slow_release(rng):
    """Response times that have pauses become three times as long."""
    before, after = (latencies(rng, n)["states"] for n in (2500, 500))
    return Plain("states", [before, 3 * after], 40)


PLAIN = {
    change.__name__.replace("_", " "): change
    for change in (slowing_counter, log_outage, lost_heartbeat, frozen_sensor, clipped_wave, slow_release)
}
