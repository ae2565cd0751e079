"""`scd agent`, `scd experiment` and `scd demo`."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scd.errors import InvalidInput, ScdError
from scd_client.experiments import AGENTS, EXPERIMENTS, load

Server = Annotated[str | None, Option(metavar="URL", help="Ask this server. Without it the detector is embedded.")]
CheckEvery = Annotated[int | None, Option(min=1, metavar="N", help="Steps between verdicts, within an episode.")]
Episodes = Annotated[int | None, Option(min=1, metavar="N", help="Episodes between changes.")]
LearnerName = Annotated[str | None, Option(metavar="NAME", help="The learner, in grid worlds.")]
Options = Annotated[list[str] | None, Option("--option", metavar="NAME=VALUE", help="Set any option. Repeatable.")]


class Send(StrEnum):
    TRANSITIONS = "transitions"
    ACTIONS = "actions"


class Method(StrEnum):
    EVIDENCE = "evidence"
    SLWE = "slwe"


def agent(
    world: Annotated[str, Argument(help=", ".join(AGENTS))],
    server: Server = None,
    check_every: CheckEvery = None,
    send: Annotated[Send | None, Option(help="What the detector is shown.  [default: transitions]")] = None,
    method: Annotated[Method, Option(help="The detector's. slwe is shown actions.")] = Method.EVIDENCE,
    learner: LearnerName = None,
    scenario: Annotated[str | None, Option(metavar="NAME", help="How the world changes.")] = None,
    episodes: Episodes = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the world and the learner.")] = 0,
    option: Options = None,
) -> None:
    """Run one learning agent on a fresh stream, and show its verdicts beside the truth."""
    from scd_client.experiments.base import Detectors
    from scd_client.experiments.console import compile_notice, narrate, say
    from scd_client.experiments.runner import plan

    if world not in AGENTS:
        raise InvalidInput(f"{world!r} is not one of {', '.join(AGENTS)}", "world")
    chosen = load(AGENTS[world])
    slwe = method == Method.SLWE
    send = send or (Send.ACTIONS if slwe else Send.TRANSITIONS)
    if slwe and send != Send.ACTIONS:
        raise InvalidInput("slwe takes actions alone", "--send")
    name = "verdicts_slwe" if slwe else "verdicts_actions" if send == Send.ACTIONS else "verdicts"
    if name not in chosen.agents:
        raise InvalidInput(f"the {world} agent sends transitions only", "--method" if slwe else "--send")
    options = _options(option, learner=learner, episodes=episodes)
    trial = plan(chosen, [seed], [scenario] if scenario else [], [name], check_every, options)[0]
    with compile_notice(), Detectors(server, world) as detectors:
        runner = chosen.agent(trial, detectors)
        say(f"Scenario {trial.scenario}, sending {send} to {', '.join(detectors.streams) or 'an embedded detector'}.")
        narrate(runner, seed)


def experiment(
    name: Annotated[str, Argument(help=", ".join(EXPERIMENTS))],
    seeds: Annotated[str, Option(metavar="FIRST:STOP", help="STOP itself is left out.")] = "0:10",
    out: Annotated[Path | None, Option(metavar="DIR", help="For tables and plots.  [default: results/NAME]")] = None,
    scenario: Annotated[str, Option(metavar="A,B", help="Only these scenarios.")] = "",
    agents: Annotated[str, Option(metavar="A,B", help="Only these agents.")] = "",
    server: Server = None,
    check_every: CheckEvery = None,
    learner: LearnerName = None,
    episodes: Episodes = None,
    option: Options = None,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Processes.  [default: one a core]")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")] = None,
) -> None:
    """Compare agents over seeds, and write tables and plots."""
    from scd_client.experiments.console import compile_notice, progress_bar, say, show_summary
    from scd_client.experiments.runner import plan, run_trials, write

    chosen = load(name)
    options = _options(option, learner=learner, episodes=episodes)
    trials = plan(chosen, _seeds(seeds), _names(scenario), _names(agents), check_every, options)
    with _output(out or Path("results", name)) as folder:
        with compile_notice(), progress_bar("runs") as progress:
            task = progress.add_task("", total=len(trials))
            results = run_trials(
                chosen,
                trials,
                server=server,
                jobs=jobs or _cores(),
                cluster=cluster,
                after_trial=lambda: progress.advance(task),
            )
        show_summary(write(chosen, results, folder))
    say(f"Means over seeds {seeds}, with 95% confidence intervals. Tables and plots are in {folder}.")


def demo(out: Annotated[Path, Option(metavar="DIR", help="For the plots.")] = Path("results/demo")) -> None:
    """Start a server, run three agents against it, show their verdicts and save plots."""
    from scd_client.experiments.console import say
    from scd_client.experiments.demo import show
    from scd_server.process import ServerProcess

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped then too
    with _output(out) as folder, ServerProcess() as server:
        say(f"Started a server at {server.url}. The agents run in this process, and are not told of any change.")
        show(server.url, folder)


def _seeds(text: str) -> range:
    match = re.fullmatch(r"(\d{1,18}):(\d{1,18})", text)
    if not (match and 0 < len(seeds := range(int(match[1]), int(match[2]))) <= 100_000):
        raise InvalidInput(f"must be FIRST:STOP, such as 0:10, for 1 to 100,000 seeds, not {text!r}", "--seeds")
    return seeds


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _options(pairs: list[str] | None, **named: object) -> dict[str, object]:
    options = {name: value for name, value in named.items() if value is not None}
    for pair in pairs or []:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InvalidInput(f"must be NAME=VALUE, not {pair!r}", "--option")
        options[name] = value
    return options


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _output(folder: Path) -> Iterator[Path]:
    """Makes the folder first, so that a bad one costs no run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        raise ScdError(str(error)) from error
