"""Sets a run's verdicts beside the truth."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from math import nan
from statistics import fmean, median

from scd.verdicts import Event, Verdict
from scd_client.agents.loop import Run
from scd_client.worlds.schedule import Switch


@dataclass(frozen=True)
class Answer:
    """How a true change was answered: by the first chain of events that began after it and before the next."""

    switch: Switch
    first: Event | None
    last: Event | None
    right: bool
    """Whether the chain ended in the right verdict, and named the right stored context or base."""


def world_name(context: int) -> str:
    """True contexts go by letters, which keeps them apart from the detector's numbers."""
    return chr(ord("A") + context) if context < 26 else f"#{context}"


def chains(events: list[Event]) -> list[list[Event]]:
    """Each alarm with its revisions. A merge is neither."""
    found: list[list[Event]] = []
    for event in events:
        if event.revises is not None and found:
            found[-1].append(event)
        elif event.verdict != Verdict.NO_CHANGE:
            found.append([event])
    return found


def answers(run: Run) -> list[Answer]:
    steps = [switch.step for switch in run.switches]
    answering: dict[int, list[Event]] = {}
    for chain in chains(run.events):
        if chain[-1].verdict != Verdict.NO_CHANGE:
            answering.setdefault(bisect_right(steps, chain[0].at) - 1, chain)
    meaning = {0: int(run.episodes[0]["context"])}
    found = []
    for index, switch in enumerate(run.switches):
        if index not in answering:
            found.append(Answer(switch, None, None, right=False))
            continue
        first, last = answering[index][0], answering[index][-1]
        right = last.verdict == switch.verdict
        if right and last.verdict == Verdict.KNOWN_CONTEXT:
            right = meaning.get(last.context) == switch.context
        elif right and last.base is not None and last.verdict == Verdict.PARTIAL_CHANGE:
            right = meaning.get(last.base) == switch.base
        meaning.setdefault(last.context, switch.context)
        found.append(Answer(switch, first, last, right))
    return found


def right_context_share(run: Run) -> float:
    """The share of steps spent on the right context, with each true context matched to one context of the agent's."""
    total = int(sum(row["steps"] for row in run.episodes))
    marks = sorted(
        [(switch.step, 0, switch.context) for switch in run.switches]
        + [(event.at, 1, event.context) for event in run.events],
        key=lambda mark: mark[0],
    )
    pair = [int(run.episodes[0]["context"]), 0]
    shared: Counter[tuple[int, int]] = Counter()
    for (step, side, context), (end, _, _) in pairwise([(0, 1, 0), *marks, (total, 1, 0)]):
        pair[side] = context
        shared[pair[0], pair[1]] += end - step
    matched: dict[int, int] = {}
    for (true, held), _ in shared.most_common():
        if true not in matched and held not in matched.values():
            matched[true] = held
    return sum(shared[match] for match in matched.items()) / total


def standing_contexts(run: Run) -> int:
    made = {0} | {event.context for event in run.events}
    return len(made.difference(*(event.retired for event in run.events)))


def detection(run: Run) -> dict[str, float]:
    """The usual measures of a source of verdicts."""
    found = answers(run)
    delays = [answer.first.at - answer.switch.step for answer in found if answer.first]
    return {
        "right_verdicts": fmean(answer.right for answer in found) if found else nan,
        "median_delay": median(delays) if delays else nan,
        "false_alarms": len(chains(run.events)) - len(delays),
        "contexts": standing_contexts(run),
    }
