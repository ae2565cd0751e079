"""What the agent, demo and experiment commands show in the terminal."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from numba.core import event as numba_events
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from scd.verdicts import Event, Verdict
from scd_client.agents.loop import Agent, Run
from scd_client.experiments.scoring import answers, detection, world_name
from scd_client.experiments.summary import Estimate

console = Console(markup=False, emoji=False, highlight=False)

_LINE = "{:>7} {:>8}  {:<34} {}"
_STYLES = {Verdict.NEW_CONTEXT: "yellow", Verdict.KNOWN_CONTEXT: "green", Verdict.PARTIAL_CHANGE: "magenta"}


def say(text: str, style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def progress_bar(unit: str) -> Progress:
    columns = BarColumn(), MofNCompleteColumn(), TextColumn(unit), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=console.is_terminal)


class _CompileNotice(numba_events.Listener):  # type: ignore[misc]
    def __init__(self, then: Callable[[], None]) -> None:
        self._then, self._said = then, False

    def on_start(self, event: object) -> None:
        if not self._said:
            self._said = True
            say("First run: compiling kernels. Later runs start at once.", "dim")
            self._then()

    def on_end(self, event: object) -> None:
        pass


@contextmanager
def compile_notice(then: Callable[[], None] = lambda: None) -> Iterator[None]:
    """The first time that a kernel is not in the cache, say so and call `then`."""
    with numba_events.install_listener("numba:compile", _CompileNotice(then)):
        yield


def narrate(agent: Agent, seed: int) -> Run:
    """Run an agent under a progress bar, with a line for each verdict beside the truth."""
    told = 0

    def tell(run: Run) -> None:
        nonlocal told
        episode = len(run.episodes) - 1
        for event in run.events[told:]:
            line = _LINE.format(episode, f"{event.at:,}", _verdict(event), _truth(run, event.at))
            say(line, _STYLES.get(event.verdict))
        told = len(run.events)
        if not told and len(run.episodes) == agent.world.segments[0].episodes:
            step = agent.world.steps - 1
            say(_LINE.format(episode, f"{step:,}", "no_change so far", _truth(run, step)))
        progress.advance(task)

    say(_LINE.format("episode", "step", "verdict", "truth"), "bold")
    with progress_bar("episodes") as progress:
        task = progress.add_task("", total=agent.world.episodes)
        run = agent.run(seed, tell)
    right = sum(answer.right for answer in answers(run))
    say(f"Changes named rightly: {right} of {len(run.switches)}. False alarms: {detection(run)['false_alarms']}.")
    return run


def _verdict(event: Event) -> str:
    if event.is_merge:
        return f"merged away {', '.join(map(str, event.retired))}; in {event.context}"
    base = "" if event.base is None or event.verdict != Verdict.PARTIAL_CHANGE else f" of {event.base}"
    return f"{'' if event.revises is None else '  revised: '}{event.verdict} {event.context}{base}"


def _truth(run: Run, step: int) -> str:
    index = bisect_right(run.switches, step, key=lambda switch: switch.step)
    if not index:
        return f"{world_name(int(run.episodes[0]['context']))}, unchanged"
    switch = run.switches[index - 1]
    kind = "back" if switch.verdict == Verdict.KNOWN_CONTEXT else "new"
    if switch.verdict == Verdict.PARTIAL_CHANGE and switch.base is not None:
        kind = f"{world_name(switch.base)} in part"
    return f"{world_name(switch.context)}: {kind}, {step - switch.step + 1:,} steps in"


def show_summary(summary: Sequence[Estimate]) -> None:
    """A table a scenario, with a row an agent or a row a measure, whichever is narrower."""
    for scenario, group in groupby(summary, lambda estimate: estimate.scenario):
        cells = {(estimate.measure, estimate.agent): _figure(estimate) for estimate in group}
        measures, agents = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        rows = [[scenario, *agents]]
        rows += [[measure, *(cells.get((measure, agent), "") for agent in agents)] for measure in measures]
        turned = [list(column) for column in zip(*rows, strict=True)]
        header, *body = min(rows, turned, key=_width)
        table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in body:
            table.add_row(*row)
        # Wider than the terminal if need be: a figure that is cut short would mislead.
        Console(markup=False, highlight=False, width=max(console.width, _width([header, *body]))).print(table, "")


def _width(rows: list[list[str]]) -> int:
    return sum(max(map(len, column)) + 3 for column in zip(*rows, strict=True))


def _figure(estimate: Estimate) -> str:
    size = abs(estimate.mean)
    form = ",.0f" if size >= 100 else ".1f" if size >= 10 else ".3f" if size < 1.5 else ".2f"
    return f"{estimate.mean:{form}}" + ("" if math.isnan(estimate.ci95) else f" ± {estimate.ci95:{form}}")
