"""Means over seeds, with 95% confidence intervals."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd_client.experiments.base import Experiment, Results

Floats = NDArray[np.float64]
Samples = dict[tuple[str, str], dict[str, list[float]]]
"""By scenario and agent, and then by measure: a value for each seed."""


class Estimate(NamedTuple):
    scenario: str
    agent: str
    measure: str
    mean: float
    ci95: float
    """Half the interval's width; NaN from one seed."""
    seeds: int


def summarize(experiment: Experiment, results: Results) -> list[Estimate]:
    samples: Samples = {}
    for trial, run in results:
        for measure, value in experiment.measure(trial, run).items():
            samples.setdefault((trial.scenario, trial.agent), {}).setdefault(measure, []).append(value)
    return list(_estimates(experiment, samples))


def _estimates(experiment: Experiment, samples: Samples) -> Iterator[Estimate]:
    for (scenario, agent), measures in samples.items():
        for measure, sample in measures.items():
            values = np.array(sample, float)
            if len(known := values[~np.isnan(values)]):
                yield Estimate(scenario, agent, measure, float(known.mean()), float(half_width(known)), len(known))
            for name, under in _denominators(experiment, samples, scenario, measure).items():
                if len(under) == len(values) and (paired := ~np.isnan(values + under)).any() and under[paired].mean():
                    ratio, spread = _ratio(values[paired], under[paired])
                    yield Estimate(scenario, agent, f"{measure}/{name}", ratio, spread, int(paired.sum()))


def _denominators(experiment: Experiment, samples: Samples, scenario: str, measure: str) -> dict[str, Floats]:
    if measure not in experiment.relative:
        return {}
    run = {
        agent: np.array(each[measure]) for (at, agent), each in samples.items() if at == scenario and measure in each
    }
    found = {agent: values for agent, values in run.items() if agent == experiment.relative[measure]}
    if baselines := [run[agent] for agent in experiment.baselines if agent in run]:
        found["best"] = min(baselines, key=lambda values: float(values.mean()))
    return found


def _ratio(over: Floats, under: Floats) -> tuple[float, float]:
    """A ratio of means over the same seeds, with its interval by the delta method."""
    ratio = over.mean() / under.mean()
    return float(ratio), float(half_width((over - ratio * under) / under.mean()))


def half_width(values: Floats) -> Any:
    """Of Student's 95% interval for the mean along the first axis."""
    count = len(values)
    return _t_quantile(count - 1) * values.std(axis=0, ddof=1) / math.sqrt(count) if count > 1 else math.nan


@cache
def _t_quantile(freedom: int) -> float:
    """With t = sqrt(freedom) tan(a), the density of a is proportional to cos(a) ** (freedom - 1)."""
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))
