"""Compares two sets of episodes, place by place, although exploration shifts and bends each of them.

An episode is taken for a noisy copy of some exemplars (Li and Stephens, 2003): it follows one, and now and then takes
an action of its own, or goes on from a nearby place in any of them.
"""

import math
from itertools import pairwise

import numpy as np

from scd.jit import kernel
from scd.models.base import Floats
from scd.models.routes.facts import LONGEST_FACT
from scd.models.routes.habits import BAND, LOST
from scd.models.routes.watch import Watch
from scd.models.tapes import ENDS, FLAG_BITS, KEPT, Rows
from scd.steps import PROBING, TERMINATED

EXEMPLARS = 8
STRAY = 0.08
JUMP = 0.1
NEAR = 3
REACH = 32  # the most that a copy can run ahead of its exemplars, or behind them
_BLANK = -1
_WEIGHT = 3  # a settled policy's episodes are far from independent, and count as this many


def episodes_of(rows: Rows) -> list[Rows]:
    """Those that are complete."""
    edges = [0, *(np.flatnonzero(rows & ENDS) + 1).tolist()]
    return [rows[start:stop] for start, stop in pairwise(edges)]


class Stay:
    """The latest episodes of one context. Its methods give exemplars: the actions of a few that terminated."""

    def __init__(self, rows: Rows, false_alarm_every: int) -> None:
        self.watch, self._episodes = Watch(false_alarm_every, rows), episodes_of(rows)
        self.typical: float = self.watch["typical"]

    def settled(self) -> list[Rows]:
        """Those on which the learner has settled."""
        return _exemplars(self._episodes[-min(self.watch["episodes"], 24) :], self.typical)

    def characteristic(self) -> list[Rows]:
        """If possible none of the last few, which may have followed a change that was not yet noticed."""
        return _exemplars(self._episodes[-40:-4], self.typical) or _exemplars(self._episodes, self.typical)

    def near(self, length: float, *, probes: bool = False) -> list[Rows]:
        return _exemplars(self._episodes, length, PROBING * probes)


def coped_with(run: Rows, typical: float) -> list[Rows]:
    """The actions of the first episodes after a change, if the learner ended them by itself and never got lost."""
    first = episodes_of(run[:KEPT])[:4]
    if any(np.sum(each & PROBING == 0) > LOST * typical or each[-1] & (ENDS | PROBING) != TERMINATED for each in first):
        return []
    return [episode[:LONGEST_FACT] >> FLAG_BITS for episode in first if not (episode & PROBING).any()]


def _exemplars(episodes: list[Rows], length: float, flag: int = 0) -> list[Rows]:
    """Spread evenly over those of about this length, latest first."""
    fit = [
        episode[:LONGEST_FACT] >> FLAG_BITS
        for episode in episodes
        if abs(len(episode) - length) <= BAND * length
        and episode[-1] & TERMINATED
        and (episode & PROBING == flag).all()
    ]
    return fit[:: -max(1, len(fit) // EXEMPLARS)][:EXEMPLARS]


@kernel
def copying(actions: Rows, background: Floats, models: Rows) -> Floats:
    """The log-probability of each action given those before it, by the forward algorithm.

    `models` has a row for each exemplar, padded with _BLANK. `background` is each action's chance without them.
    """
    count, length = models.shape
    belief, totals = np.zeros((count, length + 1)), np.zeros(length + 1)
    belief[:, 0], totals[0] = 1 / count, 1.0
    logs = np.empty(len(actions))
    for step in range(len(actions)):
        high = min(length, step + REACH)
        low = max(0, min(step, length) - REACH)
        older, chance = totals.copy(), 0.0
        for place in range(high - 1, low - 1, -1):
            arriving = 0.1 / (high - low)
            for origin in range(max(0, place - NEAR), min(length, place + NEAR) + 1):
                arriving += 0.9 * older[origin] / (2 * NEAR + 1)
            totals[place + 1] = 0.0
            for model in range(count):
                prior = (1 - JUMP) * belief[model, place] + JUMP * arriving / count
                matches = models[model, place] == actions[step]
                belief[model, place + 1] = prior * ((1 - STRAY) * matches + STRAY * background[step])
                totals[place + 1] += belief[model, place + 1]
            chance += totals[place + 1]
        for place in range(max(0, low - 1), high + 1):
            scale = 1 / chance if place > low else 0.0
            totals[place] *= scale
            for model in range(count):
                belief[model, place] *= scale
        logs[step] = math.log(chance)
    return logs


class Signature:
    """Episodes of unknown origin, to be set against the exemplars of stored contexts."""

    def __init__(self, episodes: list[Rows]) -> None:
        self._episodes = episodes
        self.length = int(np.median([len(episode) for episode in episodes]))
        self._backgrounds = first_order(episodes)
        self._generic = self._by_place([np.log(background) for background in self._backgrounds])
        self._own = self._generic
        if len(episodes) > 1:
            others = (_padded(episodes[:index] + episodes[index + 1 :]) for index in range(len(episodes)))
            self._own = self._by_place(list(map(copying, episodes, self._backgrounds, others)))

    def gains(self, stored: list[Rows]) -> Floats:
        """For each place, the log Bayes factor of the stored route against a new one.

        A new route has to spell out its first episode, and then predicts the others as well as they do each other.
        """
        models = _padded(stored)
        fit = self._by_place([copying(*pair, models) for pair in zip(self._episodes, self._backgrounds, strict=True)])
        return fit - self._generic + (min(len(self._episodes), _WEIGHT) - 1) * (fit - self._own)

    def _by_place(self, logs: list[Floats]) -> Floats:
        """The mean over episodes, each stretched to the median length."""
        places = np.linspace(0, 1, self.length + 1)
        sums = [np.interp(places, np.linspace(0, 1, len(each) + 1), np.append(0, each.cumsum())) for each in logs]
        means: Floats = np.mean(sums, axis=0)
        return np.diff(means)


def worst_stretch(gains: Floats) -> range:
    """The places, one at least, whose gains have the lowest sum."""
    sums = np.append(0, gains.cumsum())
    stop = 1 + int(np.argmin(sums[1:] - np.maximum.accumulate(sums[:-1])))
    return range(int(np.argmax(sums[:stop])), stop)


def _padded(episodes: list[Rows]) -> Rows:
    models = np.full((len(episodes), max(map(len, episodes))), _BLANK, np.int32)
    for model, episode in zip(models, episodes, strict=True):
        model[: len(episode)] = episode
    return models


def first_order(episodes: list[Rows]) -> list[Floats]:
    """Each action's chance given the one before, as estimated from all the other steps."""
    actions = np.concatenate(episodes).astype(np.int64)
    before = np.concatenate([np.append(-1, episode[:-1]) for episode in episodes]).astype(np.int64)
    alphabet = len(np.unique(actions)) + 1
    chances = (others_alike(before << 32 | actions) + 2 / alphabet) / (others_alike(before) + 2)
    return np.split(chances, np.cumsum([len(episode) for episode in episodes[:-1]], dtype=int))


def others_alike(keys: np.typing.NDArray[np.int64]) -> Floats:
    """For each entry, how many of the others equal it."""
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse].astype(np.float64) - 1
