"""A reconstruction of the detector in MBCD (Alegre, Bazzan and da Silva, AAMAS 2021). It is not their code.

As there, each context has an ensemble of Gaussian networks. CUSUMs add up log likelihood ratios against the active
context: of each stored one, and of a new one, in which all outputs lie a few deviations from their predictions.
They wait while a context is young. The ensemble is smaller than theirs, which predicted 5,000 steps no better.

These additions are meant to make it a harder peer:
- A new context may also move or widen just one output, and starts from the networks of the context before.
- Errors are calibrated, decorrelated and clipped, and each CUSUM is measured against its own usual peak.
- The steps since a change move to the right context, and an alarm can be revised for a while at no cost.
"""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import robot_networks
from benchmarks.robot_networks import REFIT_EVERY, ContextModel, Transitions
from benchmarks.robot_streams import cached

DISTANCES = np.array([1.25, 1.5, 2.0, 2.5])  # of a new context, in deviations. MBCD's is 2
SHIFTS = np.array([-2, -1, -0.5, 0.5, 1, 2])
WIDENING = 2.0
TOLLS = np.array([0.0, 1.0, 3.0])  # nats a step, lest a stored context win just by being better trained
MOST_NATS = 10.0  # from one step
LEAST_PEAK = 12.0  # nats. Even a CUSUM of exact ratios gets about so high in 100,000 steps
PROBATION = 250  # steps


class Tuning(NamedTuple):
    new: np.ndarray
    stored: np.ndarray
    """The heights at which the CUSUMs alarm."""


class Switch(NamedTuple):
    at: int
    context: int
    is_revision: bool


def new_context_ratios(surprise):
    errors, outputs = surprise.errors, surprise.errors.shape[1] // 2
    distant = outputs / 2 * (surprise.distance[:, None] - DISTANCES**2)
    shifted = [shift * errors - shift**2 / 2 for shift in SHIFTS]
    widened = (1 - WIDENING**-2) * errors**2 / 2 - np.log(WIDENING)
    return np.hstack([distant.clip(-MOST_NATS, MOST_NATS), *shifted, widened])


def stored_context_ratios(active, stored):
    return (stored.log_likelihood - active.log_likelihood).clip(-MOST_NATS, MOST_NATS)[:, None] - TOLLS


class Cusums:
    """Side by side (Page, 1954): S[t] = max(0, S[t-1] + ratio[t])."""

    def __init__(self, start):
        self.heights, self.risen_from = 0.0, start

    def paths(self, ratios):
        sums = self.heights + ratios.cumsum(axis=0)
        return sums - np.minimum.accumulate(sums.clip(max=0))

    def advance(self, paths, start):
        after_zeros = np.where(paths == 0, start + 1 + np.arange(len(paths))[:, None], 0)
        self.heights, self.risen_from = paths[-1], np.maximum(self.risen_from, after_zeros.max(axis=0))


def _begin(stream):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    return Transitions(stream.columns)


def _ratios(models, active, start, stop):
    """For each stored context but the active one; and under None for a new one, if the active one is of age."""
    here = models[active].surprise(start, stop)
    ratios = {
        context: stored_context_ratios(here, model.surprise(start, stop))
        for context, model in models.items()
        if context != active and not model.is_young
    }
    return ratios if models[active].is_young else ratios | {None: new_context_ratios(here)}


def _peaks(stream):
    """Cut a stream at its changes, tell the peer each piece's context, and note how high the CUSUMs get in it."""
    transitions, models, latest, peaks = _begin(stream), {}, None, {"new": [], "stored": []}
    for context, (first, last) in zip(stream.plan, pairwise([*stream.starts, len(stream)]), strict=True):
        latest = models[context] = models.get(context) or ContextModel(transitions, latest)
        ratios = {}
        for start in range(first, last, REFIT_EVERY):
            stop = min(start + REFIT_EVERY, last)
            if not latest.is_young:
                for rival, some in _ratios(models, context, start, stop).items():
                    ratios.setdefault(rival, []).append(some)
            latest.add(start, stop)
            latest.refit()
        highest = {rival: Cusums(first).paths(np.vstack(parts)).max(axis=0) for rival, parts in ratios.items()}
        peaks["new"].append(highest.pop(None))
        peaks["stored"].append(np.max([0 * TOLLS, *highest.values()], axis=0))
    return peaks


def _remembered(compute, stream, *key):
    sources = [Path(file).read_text() for file in (__file__, robot_networks.__file__)]
    return cached(compute, sources, torch.__version__, stream.starts, stream.columns["rewards"].tobytes(), *key)


def tune(streams, false_alarms):
    """The lowest threshold that gives so many false alarms on the streams' unchanged pieces."""
    found = [_remembered(lambda stream=stream: _peaks(stream), stream) for stream in streams]
    peaks = [np.vstack([each[kind] for each in found]) for kind in Tuning._fields]
    usual = [np.maximum(some.mean(axis=0) + 2 * some.std(axis=0), LEAST_PEAK) for some in peaks]
    highest = np.sort((np.hstack(peaks) / np.hstack(usual)).max(axis=1))[::-1]
    threshold = highest[min(false_alarms, len(highest) - 1)]
    return Tuning(*(threshold * some for some in usual))


class Peer:
    def __init__(self, stream, tuning):
        self.transitions, self.tuning = _begin(stream), tuning
        self.models, self.active = {0: ContextModel(self.transitions)}, 0
        self.cusums, self.switches = {}, []
        self.now, self.changed_at, self.refit_at = 0, 0, REFIT_EVERY

    @property
    def is_on_probation(self):
        return bool(self.switches) and self.now <= self.switches[-1].at + PROBATION

    def watch(self, stop):
        """Go on to the next refit, or to an alarm before it."""
        start, stop, model = self.now, min(stop, self.refit_at), self.models[self.active]
        is_armed = not model.is_young or self.is_on_probation
        ratios = _ratios(self.models, self.active, start, stop) if is_armed else {}
        self.cusums = {rival: self.cusums.get(rival) or Cusums(start) for rival in ratios}
        paths = {rival: self.cusums[rival].paths(some) for rival, some in ratios.items()}
        shares = {
            rival: path / (self.tuning.new if rival is None else self.tuning.stored) for rival, path in paths.items()
        }
        alarms = np.flatnonzero(np.hstack([np.zeros((stop - start, 1)), *shares.values()]).max(axis=1) > 1)
        taken = int(alarms[0]) + 1 if len(alarms) else stop - start
        for rival, path in paths.items():
            self.cusums[rival].advance(path[:taken], start)
        self.now += taken
        model.add(start, self.now)
        if len(alarms):
            winner = max(shares, key=lambda rival: shares[rival][taken - 1].max())
            self._switch(winner, int(self.cusums[winner].risen_from[shares[winner][taken - 1].argmax()]))
        elif self.now == self.refit_at:
            model.refit()
            self.refit_at += REFIT_EVERY

    def _switch(self, context, changed_at):
        left, is_revision = self.models[self.active], self.is_on_probation
        self.changed_at = self.changed_at if is_revision else changed_at
        left.forget_from(self.changed_at)
        if context is None:
            context = len(self.models)
            self.models[context] = ContextModel(self.transitions, left)
            # Until its first refit it is a copy, so the other CUSUMs hold, and may yet show this to be a return.
            self.cusums.pop(None)
        else:
            self.cusums = {}
        self.models[context].add(self.changed_at, self.now)
        self.switches.append(Switch(self.now - 1, context, is_revision))
        self.active, self.refit_at = context, self.now + PROBATION


def switches(stream, tuning):
    def run():
        peer = Peer(stream, tuning)
        while peer.now < len(stream):
            peer.watch(len(stream))
        return {"switches": np.array(peer.switches, int)}

    return [Switch(*row) for row in _remembered(run, stream, np.hstack(tuning).tobytes())["switches"].tolist()]
