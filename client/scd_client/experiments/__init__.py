"""Comparisons of agents over seeds. Experiments are named here and loaded on demand."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from scd.errors import InvalidInput

if TYPE_CHECKING:
    from scd_client.experiments.base import Experiment

EXPERIMENTS = {
    "accuracy": "scd_client.experiments.accuracy:Accuracy",
    "rooms": "scd_client.experiments.rooms:Rooms",
    "options": "scd_client.experiments.options:Options",
    "ball": "scd_client.experiments.ball:Ball",
    "pendulum": "scd_client.experiments.pendulum:Pendulum",
}

# `scd agent NAME` runs the agent `verdicts`, `verdicts_actions` or `verdicts_slwe` of an experiment.
AGENTS = {"grid": "rooms", "pendulum": "pendulum", "ball": "ball"}


def load(name: str) -> "Experiment":
    if name not in EXPERIMENTS:
        raise InvalidInput(f"must be one of {', '.join(EXPERIMENTS)}, not {name!r}", "experiment")
    experiment: Experiment = resolve_name(EXPERIMENTS[name])()
    return experiment
