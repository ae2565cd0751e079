"""How a context's earlier fits fared on the steps that came after them, and so how far its errors can be believed."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Singles
from scd.models.dynamics.design import Design
from scd.models.dynamics.head import Head
from scd.models.dynamics.robust import deviation
from scd.saving.snapshot import kept

JOLT, GROSS = 4.0, 25.0
"""Scales, beyond which an error is an outlier of the first sort, and of the second."""

_MEMORY, _BIAS_MEMORY, _OUTLIER_MEMORY = 200, 2000, 4000  # steps
_BLOCK = 16  # outliers within so many steps are one cluster
_LEAST_POWER = 0.5  # errors far below their scale mislead nobody, whatever their cause
_UNMAPPED = 0.25  # of a fit's outliers on its own steps: the least that it will meet on new ones
_POOLED = 4  # outliers
_YOUTH = 400  # steps, which have shown only a part of the world
_WIDE_YOUTH = 80  # steps, at which a fit's errors may be twice what it expects
_BENT = 3.5  # scales
_LASTING = 12  # steps
# Without noise, the scale is that of the fit's errors so far, which new places far exceed.
_SOME_MISFIT, _ALL_MISFIT = 2.0, 3.0
_FREE_MISFIT = 0.08  # chance gives this much
_LEAST_CAP, _MOST_CAPS = 0.08, [[2.8], [4.0]]  # nats a step; the most by sort
_JOLT_SHARE, _MORE_JOLTS = 0.01, 2  # a bet on outliers pays above this share, plus so many times the usual
_BLUNT = 0.01  # the share of steps that follow an outlier with another, at which an output is half as sharp


@kept
class TrackRecord(NamedTuple):
    """By output."""

    optimism: Singles
    """Its errors on new steps, over its scale."""
    misfit: Singles
    """The share of those errors that is the fit's own, and so comes again in the same place."""
    rebound: Singles
    """The share that is a sensor's noise, and so comes back negated on the next step."""
    bias: Singles
    """The square of their mean over a few hundred steps, beyond chance. It comes of a policy that drifts."""
    outliers: Singles
    pairs: Singles
    """By sort as well: how many outliers there were, and how many pairs of them close in time."""
    steps: float
    habit: float
    """From 0 to 1: how well states and earlier actions foretell actions. No error of a fit goes with random ones."""

    @classmethod
    def untried(cls, outputs: int) -> "TrackRecord":
        ones, none = np.ones(outputs, np.float32), np.zeros((2, outputs), np.float32)
        return cls(1.5 * ones, 0.5 * ones, 0 * ones, 0 * ones, none, none, 0.0, 1.0)

    def doubting(self, bends: Singles) -> "TrackRecord":
        """The more of an output the network has to explain, the more of what is left is its own error."""
        return self._replace(misfit=np.maximum(self.misfit, 0.5 / (1 + (_BENT / (bends + 1e-3)) ** 2)))

    def after(self, errors: Singles, states: Singles, actions: Singles, fading: float) -> "TrackRecord":
        """With further steps, in order. `fading` is how much the outliers of earlier fits still tell."""
        share, sizes = np.float32(len(errors) / (len(errors) + _MEMORY)), deviation(errors)
        tame, some = (errors / np.maximum(sizes, 1)).clip(-3, 3), slice(-_MEMORY, None)
        distances = (states[some] ** 2).sum(axis=1) - 2 * states[some] @ states[some].T
        np.fill_diagonal(distances, np.inf)
        power = np.maximum((tame * tame).mean(axis=0), _LEAST_POWER)
        misfit = (tame[some] * tame[some][distances.argmin(axis=1)]).mean(axis=0) / power
        persistence = (tame[1:] * tame[:-1]).mean(axis=0) / power
        misfit, rebound = np.maximum(misfit, persistence), -2 * persistence
        is_outlier = np.abs(errors) > np.multiply.outer([JOLT, GROSS], np.maximum(sizes, 1))[:, None]
        counts = np.add.reduceat(is_outlier, np.arange(0, len(errors), _BLOCK), axis=1, dtype=np.float32)
        kept_share = np.float32(fading * _OUTLIER_MEMORY / (_OUTLIER_MEMORY + len(errors)))
        return TrackRecord(
            self.optimism ** (1 - share) * sizes.clip(1, 10) ** share,
            (self.misfit + share * (misfit - self.misfit)).clip(0, 1),
            (self.rebound + share * (rebound - self.rebound)).clip(0, 1),
            self.bias
            + np.float32(len(errors) / _BIAS_MEMORY)
            * (tame.mean(axis=0) ** 2 - tame.var(axis=0) / len(errors) - self.bias),
            kept_share * self.outliers + counts.sum(axis=1),
            kept_share * self.pairs + (counts * (counts - 1)).sum(axis=1),
            float(kept_share * self.steps + len(errors)),
            float(self.habit + share * (_foretold(actions, states) - self.habit)),
        )


def _foretold(actions: Singles, states: Singles) -> float:
    """By the one state or earlier action that is most like each action."""
    known, actions = (part - part.mean(axis=0) for part in (np.hstack([states[1:], actions[:-1]]), actions[1:]))
    sizes = np.outer((known**2).sum(axis=0), (actions**2).sum(axis=0)) + 1e-6
    return float(min(1.0, 1.5 * np.sqrt(((known.T @ actions) ** 2 / sizes).max(axis=0)).mean()))


@kept
class Hearing(NamedTuple):
    """By output: how its errors are turned into signals."""

    optimism: Singles
    widening: Singles
    tempering: Singles
    sharpness: Singles
    """1 if its outliers come singly or not at all, falling toward 0 as they come in runs, as contacts do."""
    caps: Singles
    """By sort as well: the most nats that one outlier is worth."""
    jolt_toll: Singles
    is_noise: Singles
    """1 if its errors are plain noise, which could also shrink."""
    jolt: float
    habit: float

    @classmethod
    def of(cls, track: TrackRecord, head: Head, steps: int, design: Design) -> "Hearing":
        shares, misfit, varies = (track.outliers + 1) / (track.steps + 100), track.misfit, head.varies
        shares[0] = np.maximum(shares[0], _UNMAPPED * head.wildness)
        # An output that has had few outliers is taken to have them as the others do.
        pooled = track.pairs.sum(axis=1, keepdims=True) / (track.outliers.sum(axis=1, keepdims=True) + 1)
        followers = (track.pairs + _POOLED * pooled + design.followers) / (track.outliers + _POOLED)
        followers = np.maximum(followers - (_BLOCK - 1) * shares, 0)
        sharpness = varies / (1 + (shares[0] * followers[0] / _BLUNT) ** 2)
        bluntness = (varies - sharpness).sum() / max(1, varies.sum())
        tempering = 1 / (
            1 + design.jolt_tempering * bluntness + design.misfit_tempering * (misfit - _FREE_MISFIT).clip(0)
        )
        # A fit's own error lasts as long as the state stays near. It is seldom gross.
        runs = np.maximum((1 + followers) ** 1.5, 1 + 2.5 * misfit + np.outer([_LASTING, 0], misfit**4))
        caps = design.outlier_worth * -np.log(shares.clip(max=0.5)) / runs
        caps = np.maximum(np.minimum(caps, _MOST_CAPS) * steps / (steps + _YOUTH), _LEAST_CAP)
        toll = _JOLT_SHARE * caps[0] + _MORE_JOLTS * (shares * caps).sum(axis=0) + design.jolt_toll
        is_noise = (sharpness > 0.5) & (shares[0].max() < 0.004) & (misfit.max() < 0.2) & (head.is_even > 0)
        widening = 1 + (_SOME_MISFIT + _ALL_MISFIT * misfit**3) * misfit**3 + _WIDE_YOUTH / steps
        parts = track.optimism, widening, tempering, sharpness, caps, toll, is_noise
        return cls._make([*(part.astype(np.float32) for part in parts), design.jolt, track.habit])
