"""How well changes are detected: the Standard Accuracy Criteria, by Hamming distance and exploration."""

from collections.abc import Mapping, Sequence
from math import nan
from pathlib import Path
from statistics import median
from typing import Any, ClassVar, NamedTuple

import numpy as np

from scd.errors import InvalidInput
from scd.steps import Batch
from scd.verdicts import Event, Verdict
from scd_client.agents.loop import Run
from scd_client.agents.sending import AnyDetector
from scd_client.agents.sources import Memory, Source, Verdicts
from scd_client.experiments.base import Detectors, Experiment, Results, Trial
from scd_client.experiments.scoring import chains
from scd_client.grid.agents import LEARNERS, tabular_agent
from scd_client.grid.hamming import ROUTE_STEPS, maps_apart
from scd_client.grid.maps import GridWorld
from scd_client.worlds.schedule import Scheduled, Segment

REGIMES = 6
GRACE = 10
"""Episodes, from the one in which a change falls, within which an alarm counts for it."""


class Conditions(NamedTuple):
    hamming: int = 8
    epsilon: float = 0.1
    decay: float = 1.0


SWEEPS: dict[str, dict[float, Conditions]] = {
    "hamming": {distance: Conditions(hamming=distance) for distance in (1, 2, 4, 8, 16, 24)},
    "epsilon": {epsilon: Conditions(epsilon=epsilon) for epsilon in (0.02, 0.2, 0.4)},
    "decay": {decay: Conditions(epsilon=0.4, decay=decay) for decay in (0.9, 0.98, 0.995)},
}
SCENARIOS = {f"{name}-{value}": each for name, sweep in SWEEPS.items() for value, each in sweep.items()}

# Agents that act on their verdicts, by their names in `rooms`. The others only listen to a learner that mends itself.
_ACTING = {"evidence_probing": "verdicts_actions", "rlcd": "rlcd", "hrlcd": "hrlcd"}
_LISTENING: dict[str, dict[str, Any]] = {
    "evidence": {},
    "evidence_table": {"learner": False},
    "evidence_states": {},
    "slwe": {"method": "slwe"},
}


def schedule(conditions: Conditions, episodes: int, seed: int) -> Scheduled:
    """Regimes of random length around `episodes`, each at the Hamming distance from the one before."""
    if episodes < 1:
        raise InvalidInput(f"must be at least 1, not {episodes}", "episodes")
    random = np.random.default_rng([seed, 0])
    segments = []
    for regime, grid in enumerate(maps_apart(REGIMES, conditions.hamming, random)):
        length = max(1, round(episodes * random.uniform(2 / 3, 4 / 3)))
        segments.append(Segment(regime, grid, length, delay=int(random.integers(ROUTE_STEPS))))
    return Scheduled(GridWorld(segments[0].setting, epsilon=conditions.epsilon), segments)


class Listening(Source):
    """Sends steps to a detector and keeps its events, which the learner never hears of."""

    def __init__(self, detector: AnyDetector, *, states: bool) -> None:
        self.detector, self._states = detector, states
        self.events: list[Event] = []

    def hear(self, memory: Memory, steps: Batch) -> None:
        self.events += self.detector.feed(steps if self._states else Batch(steps.flags, actions=steps.actions)).events


def criteria(run: Run) -> dict[str, float]:
    """Counted per episode. A change is detected by the first alarm within GRACE episodes that is not withdrawn.

    Any other episode with an alarm is a false positive.
    """
    ends, delays = np.cumsum([row["steps"] for row in run.episodes]), []
    alarms = [(chain[0].at, chain[-1].verdict != Verdict.NO_CHANGE) for chain in chains(run.events)]
    for switch in run.switches:
        deadline = ends[min(switch.episode + GRACE, len(ends)) - 1]
        if timely := [at for at, stands in alarms if stands and switch.step <= at < deadline]:
            delays.append(timely[0] - switch.step)
            alarms.remove((timely[0], True))
    alarmed = set(np.searchsorted(ends, [at for at, _ in alarms], side="right").tolist())
    hits, false_alarms = len(delays), len(alarmed - {switch.episode for switch in run.switches})
    misses, quiet = len(run.switches) - hits, len(ends) - len(run.switches) - false_alarms

    def share(part: int, rest: int) -> float:
        return part / (part + rest) if part + rest else nan

    return {
        "sensitivity": share(hits, misses),
        "specificity": share(quiet, false_alarms),
        "false_negative_rate": share(misses, hits),
        "false_positive_rate": share(false_alarms, quiet),
        "predictive_value_positive": share(hits, false_alarms),
        "predictive_value_negative": share(quiet, misses),
        "false_alarm_rate": share(false_alarms, hits),
        "false_reassurance": share(misses, quiet),
        "delay": median(delays) if delays else nan,
    }


class Accuracy(Experiment):
    scenarios = tuple(SCENARIOS)
    agents = (*_LISTENING, *_ACTING, "silent", "timer")
    check_every = 16
    options: ClassVar[Mapping[str, Any]] = {"learner": "sweeping", "episodes": 60, "overheard": "repairing"}
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"learner": LEARNERS, "overheard": ("repairing", "union")}

    def play(self, trial: Trial, detectors: Detectors) -> Run:
        conditions, learner, episodes = SCENARIOS[trial.scenario], trial.options["learner"], trial.options["episodes"]
        world, name = schedule(conditions, episodes, trial.seed), _ACTING.get(trial.agent)
        settings: dict[str, Any] = {"epsilon": conditions.epsilon, "decay": conditions.decay, "seed": trial.seed}
        name = name or ("single" if learner == "q" else trial.options["overheard"])
        agent = tabular_agent(name, learner, world, detectors, trial.check_every, **settings)
        if trial.agent in _LISTENING:
            agent.source = Listening(detectors(**_LISTENING[trial.agent]), states=trial.agent == "evidence_states")
        run = agent.run(trial.seed)
        if isinstance(agent.source, Listening):
            run.events = agent.source.events
        if isinstance(agent.source, Listening | Verdicts):
            run.extras["scores"] = agent.source.detector.scores()
        if trial.agent == "timer":
            ticks = np.cumsum([row["steps"] for row in run.episodes], dtype=int)[episodes::episodes] - 1
            run.events = [Event(n, Verdict.NEW_CONTEXT, at, at, n, n - 1) for n, at in enumerate(ticks.tolist(), 1)]
        return run

    def measure(self, trial: Trial, run: Run) -> dict[str, float]:
        return criteria(run)

    def plot(self, results: Results, folder: Path) -> None:
        from scd_client.experiments.accuracy_plots import plot_criteria, plot_scores

        plot_criteria(self, results, folder / "criteria.png")
        plot_scores(results, folder)
