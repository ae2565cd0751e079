"""A reconstruction of the detector in MBCD (Alegre, Bazzan and da Silva, AAMAS 2021). It is not their code.

As there, each context has an ensemble of Gaussian networks. CUSUMs add up log likelihood ratios against the active
context: of each stored one, and of a new one, in which all outputs lie a few deviations from their predictions.
They wait for a while after a switch, and skip steps on which its networks disagree. The ensemble is smaller than theirs
(five of 4 x 200 units), since a context here has an eighth of the steps.

These additions are meant to make it a harder peer:
- A new context may also move or widen just one output, and starts from the networks of the context before.
- Errors are calibrated, decorrelated and clipped, and each CUSUM is measured against its own highest peak.
- Each CUSUM has a twin that skips no step.
- The steps since a change move to the right context, and an alarm can be revised for a while at no cost.
"""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import robot_networks
from benchmarks.robot_networks import REFIT_EVERY, YOUNG, ContextModel, Transitions
from benchmarks.robot_streams import cached

DISTANCES = np.array([1.25, 1.5, 2.0, 2.5])  # of a new context, in deviations. MBCD's is 2
SHIFTS = np.array([-4, -2, -1, -0.5, 0.5, 1, 2, 4])
WIDENING = 2.0
TOLLS = np.array([0.0, 1.0, 3.0])  # nats a step, lest a stored context win just by being better trained
MOST_NATS = 10.0  # from one step
MARGIN = 50.0  # nats over a CUSUM's highest peak, or those that were quiet by luck would set the threshold
SETTLING = 1000  # steps after a switch, in which the networks catch up
YOUNG_WORTH = 0.5  # of the evidence against a context that is still young
PROBATION = 250  # steps


class Tuning(NamedTuple):
    new: np.ndarray
    stored: np.ndarray
    """The heights at which the CUSUMs alarm."""


class Switch(NamedTuple):
    at: int
    context: int
    is_revision: bool


def _with_twins(ratios, surprise):
    return np.hstack([ratios * surprise.is_familiar[:, None], ratios])


def new_context_ratios(surprise):
    errors, outputs = surprise.errors, surprise.errors.shape[1] // 2
    distant = outputs / 2 * (surprise.distance[:, None] - DISTANCES**2)
    # A jolt throws all outputs off together, so each is also measured against the step's median error.
    jolts = np.maximum(1, np.median(np.abs(errors), axis=1, keepdims=True) / 0.6745)  # a standard normal's
    errors = np.hstack([errors, errors / jolts])
    shifted = [shift * errors - shift**2 / 2 for shift in SHIFTS]
    widened = (1 - WIDENING**-2) * errors**2 / 2 - np.log(WIDENING)
    return _with_twins(np.hstack([distant.clip(-MOST_NATS, MOST_NATS), *shifted, widened]), surprise)


def stored_context_ratios(active, stored):
    gains = (stored.log_likelihood - active.log_likelihood).clip(-MOST_NATS, MOST_NATS)
    return _with_twins(gains[:, None] - TOLLS, active)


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
    """For each stored context but the active one; and under None for a new one."""
    here = models[active].surprise(start, stop)
    ratios = {
        context: stored_context_ratios(here, model.surprise(start, stop))
        for context, model in models.items()
        if context != active and not model.is_young
    }
    return ratios | {None: new_context_ratios(here) * (YOUNG_WORTH if models[active].is_young else 1)}


def _peaks(stream):
    """Cut a stream at its changes, tell the peer each piece's context, and note how high the CUSUMs get in it."""
    transitions, models, latest, peaks = _begin(stream), {}, None, {"new": [], "stored": []}
    for context, (first, last) in zip(stream.plan, pairwise([*stream.starts, len(stream)]), strict=True):
        latest = models[context] = models.get(context) or ContextModel(transitions, latest)
        ratios = {}
        for start in range(first, last, REFIT_EVERY):
            stop = min(start + REFIT_EVERY, last)
            if start >= max(YOUNG, first + SETTLING):
                for rival, some in _ratios(models, context, start, stop).items():
                    ratios.setdefault(rival, []).append(some)
            latest.add(start, stop)
            latest.refit()
        highest = {rival: Cusums(first).paths(np.vstack(parts)).max(axis=0) for rival, parts in ratios.items()}
        peaks["new"].append(highest.pop(None))
        peaks["stored"].append(np.max([np.zeros(2 * len(TOLLS)), *highest.values()], axis=0))
    return peaks


def _remembered(compute, stream, *key):
    sources = [Path(file).read_text() for file in (__file__, robot_networks.__file__)]
    return cached(compute, sources, torch.__version__, stream.starts, stream.columns["rewards"].tobytes(), *key)


def tune(streams, false_alarms):
    """The lowest threshold that gives so many false alarms on the streams' unchanged pieces.

    The same pieces give each CUSUM its unit, so fresh streams give more. That is kind to the peer: a threshold that
    held on pieces left out was so high that it missed the cheetah's reversed motors.
    """
    found = [_remembered(lambda stream=stream: _peaks(stream), stream) for stream in streams]
    peaks = [np.vstack([each[kind] for each in found]) for kind in Tuning._fields]
    units = [some.max(axis=0) + MARGIN for some in peaks]
    highest = np.sort((np.hstack(peaks) / np.hstack(units)).max(axis=1))[::-1]
    return Tuning(*(highest[: false_alarms + 1].min() * some for some in units))


class Peer:
    def __init__(self, stream, tuning):
        self.transitions, self.tuning = _begin(stream), tuning
        self.models, self.active = {0: ContextModel(self.transitions)}, 0
        self.cusums, self.switches = {}, []
        self.now, self.changed_at, self.refit_at, self.settled_at = 0, 0, REFIT_EVERY, YOUNG

    @property
    def is_on_probation(self):
        return bool(self.switches) and self.now <= self.switches[-1].at + PROBATION

    def watch(self, stop):
        """Go on to the next refit, or to an alarm before it."""
        start, stop, model = self.now, min(stop, self.refit_at), self.models[self.active]
        is_armed = self.is_on_probation or start >= self.settled_at
        ratios = _ratios(self.models, self.active, start, stop) if is_armed else {}
        if self.is_on_probation and model.is_young:
            del ratios[None]  # it is still a copy of the networks that were just given up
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
            # Until its first refit it is a copy, so the other CUSUMs hold, and may yet show this to be a return.
            self.models[context] = ContextModel(self.transitions, left)
        else:
            self.cusums = {}
        self.models[context].add(self.changed_at, self.now)
        self.switches.append(Switch(self.now - 1, context, is_revision))
        self.active, self.refit_at, self.settled_at = context, self.now + PROBATION, self.now + SETTLING


def switches(stream, tuning):
    def run():
        peer = Peer(stream, tuning)
        while peer.now < len(stream):
            peer.watch(len(stream))
        return {"switches": np.array(peer.switches, int)}

    return [Switch(*row) for row in _remembered(run, stream, np.hstack(tuning).tobytes())["switches"].tolist()]
