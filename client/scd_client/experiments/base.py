"""What an experiment is: scenarios, agents, and what to measure and draw."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from scd_client.agents.loop import Agent, Run
from scd_client.agents.sending import AnyDetector


@dataclass(frozen=True)
class Trial:
    """One agent in one scenario, with one seed."""

    scenario: str
    agent: str
    seed: int
    check_every: int
    options: Mapping[str, Any] = field(default_factory=dict)


Results = Sequence[tuple[Trial, Run]]


class Detectors(ExitStack):
    """Call it with a detector's settings for a fresh one: embedded, or a stream on `server`, until the block ends."""

    def __init__(self, server: str | None = None, prefix: str = "agent") -> None:
        super().__init__()
        self.server, self.prefix = server, prefix
        self.streams: list[str] = []

    def __call__(self, **settings: Any) -> AnyDetector:
        if self.server is None:
            from scd import Detector

            return Detector(**settings)
        from scd_client import Client

        self.streams.append(f"{self.prefix}-{uuid.uuid4().hex[:8]}")
        return self.enter_context(Client(self.server)).stream(self.streams[-1], **settings)


class Experiment:
    """A subclass writes `agent` or `play`, and `measure` and `plot`. Trials run in other processes."""

    scenarios: ClassVar[Sequence[str]]
    agents: ClassVar[Sequence[str]]
    check_every: ClassVar[int] = 10
    options: ClassVar[Mapping[str, Any]] = {}
    """Defaults, which also give each option's type: bool, int, float or str."""
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}
    """The values that an option may take, where they are few."""
    relative: ClassVar[Mapping[str, str]] = {}
    """Measures that are also shown over those of a baseline agent, by that agent's name."""
    baselines: ClassVar[Sequence[str]] = ()
    """If those measures are costs: the agents without a detector, over the cheapest of which they are shown too."""

    def scenarios_with(self, options: Mapping[str, Any]) -> Sequence[str]:
        return self.scenarios

    def agent(self, trial: Trial, detectors: Detectors) -> Agent:
        """The trial's world, learner and source, put together."""
        raise NotImplementedError

    def play(self, trial: Trial, detectors: Detectors) -> Run:
        return self.agent(trial, detectors).run(trial.seed)

    def measure(self, trial: Trial, run: Run) -> dict[str, float]:
        """The summary shows each measure's mean over seeds. NaN is left out."""
        raise NotImplementedError

    def plot(self, results: Results, folder: Path) -> None:
        raise NotImplementedError


def grouped(results: Results) -> Iterator[tuple[str, dict[str, list[Run]]]]:
    """Each scenario with its runs by agent, in the order of the seeds."""
    scenarios: dict[str, dict[str, list[Run]]] = {}
    for trial, run in results:
        scenarios.setdefault(trial.scenario, {}).setdefault(trial.agent, []).append(run)
    return iter(scenarios.items())
