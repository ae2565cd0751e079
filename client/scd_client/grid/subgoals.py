"""Finds doorways in a table of the moves that an agent has made: narrow places of high betweenness (Freeman, 1977)."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from statistics import pvariance
from typing import Any, NamedTuple, Self

import numpy as np

from scd_client.grid.kernels import Ints
from scd_client.grid.kernels.betweenness import betweenness
from scd_client.grid.kernels.model import NONE

Doorway = frozenset[int]

WIDEST = 3
_COUNTS_KEPT = 3
_SOURCES = 12
_REACH = 3
"""Two sides that meet within this many steps from each are one room, with a pillar in it."""


class Survey(NamedTuple):
    """Algorithm 1's search for subgoals: made after each episode, and trusted once their count is stable."""

    found: frozenset[Doorway] = frozenset()
    counts: tuple[int, ...] = ()
    revisions: int = 0

    @property
    def stable(self) -> bool:
        return len(self.counts) == _COUNTS_KEPT and pvariance(self.counts) < 1

    def after_episode(self, targets: Ints, revisions: int) -> Self:
        """`revisions` counts the changes to `targets`, which is searched only if there are new ones."""
        found = self.found if revisions == self.revisions else frozenset(find_doorways(targets, self.found))
        return self._replace(found=found, counts=(*self.counts, len(found))[-_COUNTS_KEPT:], revisions=revisions)


def find_doorways(targets: Ints, known: Collection[Doorway] = ()) -> set[Doorway]:
    """The narrow places whose betweenness stands out from that of their surroundings. `targets[state, action]` is
    where a move leads, or NONE if it is untried.

    The highest scores alone would miss most doors, which lie off the main routes, and the peaks lie beside the doors.
    The scores come from a sample of sources, so a doorway that is already `known` stays one while it is narrow.
    """
    targets = np.ascontiguousarray(targets, np.int64)
    narrows = dict(_narrows(targets))
    found = narrows.keys() & known
    if len(found) < len(narrows):
        visited = np.flatnonzero((targets != NONE).any(axis=1))
        scores = betweenness(targets, np.random.default_rng(len(visited)).choice(visited, _SOURCES))
        found |= {each for each, near in narrows.items() if scores[[*each]].sum() >= np.median(scores[[*near]])}
    return found


def _narrows(targets: Ints) -> Iterator[tuple[Doorway, set[int]]]:
    """Each gap that parts two wider places, with the states near it. A corridor is one gap, at one of its ends."""

    @cache
    def neighbours(state: int) -> set[int]:
        """There and back: nothing corrects the model's moves out of a cell that has been walled up."""
        return {each for each in targets[state].tolist() if each not in (NONE, state) and state in targets[each]}

    def around(states: Iterable[int]) -> set[int]:
        return set[int]().union(*map(neighbours, states))

    taken: set[int] = set()
    for axis in _axes(targets):
        widths = 1 + _steps_to_wall(targets, axis[0]) + _steps_to_wall(targets, axis[1])
        left = set(np.flatnonzero(widths <= WIDEST).tolist())
        for first in sorted(left):
            if first not in left:
                continue
            passage, exits = {first}, neighbours(first)
            while further := {state for state in exits if widths[state] == widths[first]}:
                passage |= further
                exits = (exits | around(further)) - passage
            left -= passage
            gap = {first}
            for _ in range(WIDEST - 1):
                gap.update(targets[np.ix_([*gap], axis)].ravel().tolist())
            # After a change the table may contradict itself, and the gap then leads out of its passage.
            if len(exits) < 2 or widths[[*exits]].min() < widths[first] or not gap <= passage - taken:
                continue
            near = around(gap) - gap
            one = {min(near, default=first)}
            for _ in range(WIDEST - 1):
                one |= around(one) & near
            other = near - one
            for _ in range(_REACH):
                one, other = (one | around(one)) - gap, (other | around(other)) - gap
            if one.isdisjoint(other) and min(len(one), len(other)) > _REACH:
                taken |= gap
                yield frozenset(gap), one | other


def _axes(targets: Ints) -> list[tuple[int, int]]:
    """The pairs of actions that mostly undo each other."""
    axes = []
    for action, ahead in enumerate(targets.T):
        moved = np.flatnonzero((ahead != NONE) & (ahead != np.arange(len(ahead))))
        back = int((targets[ahead[moved]] == moved[:, None]).sum(axis=0).argmax())
        if action < back:
            axes.append((action, back))
    return axes


def _steps_to_wall(targets: Ints, action: int) -> Any:
    """From each state, up to WIDEST. An untried move counts as that far."""
    ahead, steps = targets[:, action], np.zeros(len(targets), np.int8)
    moves = ahead != np.arange(len(ahead))
    for _ in range(WIDEST):
        steps = np.where(ahead == NONE, WIDEST, np.minimum(1 + steps[ahead], WIDEST) * moves)
    return steps
