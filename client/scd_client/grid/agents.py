"""Puts the tabular agents together: a learner times a source of verdicts."""

from collections.abc import Callable
from typing import Any

from scd.errors import InvalidInput
from scd_client.agents.loop import Agent
from scd_client.agents.sending import AnyDetector
from scd_client.agents.sources import Oracle, Source, Trying, Verdicts
from scd_client.grid.hierarchy import Hierarchical
from scd_client.grid.learners import PrioritizedSweeping, QLearning, Recovery, TabularLearner
from scd_client.grid.rlcd import RLCD
from scd_client.grid.verdicts import Curious, LateOracle
from scd_client.worlds.schedule import Scheduled

LEARNERS = ("sweeping", "q", "hrl")
_RECOVERIES = {"single": Recovery.PLAIN, "repairing": Recovery.REPAIRING}
_NEED_A_MODEL = ("repairing", "union", "oracle_late", "hrlcd")
_SPARED_RETRIES = ("oracle", "verdicts_actions")
"""The one is told when a door opens, and the other tries the stored policies."""


def tabular_agent(
    name: str,
    learner: str,
    world: Scheduled,
    detectors: Callable[..., AnyDetector],
    check_every: int,
    *,
    inherit: bool = True,
    **settings: Any,
) -> Agent:
    """`hrlcd` is always hierarchical. Agents that need a model sweep in place of Q-learning."""
    if learner not in LEARNERS:
        raise InvalidInput(f"must be one of {', '.join(LEARNERS)}, not {learner!r}", "learner")
    shape: tuple[int, int] = world.get_wrapper_attr("dynamics").successors.shape
    made: TabularLearner
    if learner == "q" and name not in _NEED_A_MODEL:
        made = QLearning(*shape, inherit=inherit, **settings)
    else:
        planner = Hierarchical if learner == "hrl" or name == "hrlcd" else PrioritizedSweeping
        recovery, retrying = _RECOVERIES.get(name, Recovery.UNION), name not in _SPARED_RETRIES
        made = planner(*shape, recovery=recovery, retrying=retrying, inherit=inherit, **settings)
    return Agent(world, made, _source(name, world, shape, detectors, check_every), check_every)


def _source(
    name: str, world: Scheduled, shape: tuple[int, int], detectors: Callable[..., AnyDetector], check_every: int
) -> Source:
    match name:
        case "single" | "repairing" | "union":
            return Source()
        case "oracle":
            return Oracle(world, partial=True)
        case "oracle_late":
            return LateOracle(world, partial=True)
        case "rlcd" | "hrlcd":
            return RLCD(*shape)
        case "verdicts":
            return Curious(detectors())
        case "verdicts_slwe":
            return Verdicts(detectors(method="slwe"), send="actions")
        case "verdicts_actions":
            return Trying(detectors(learner=True), check_every)
    raise InvalidInput(f"{name!r} is not a tabular agent", "agent")
