"""Gathers evidence against a fitted context, one step at a time.

A step gives each output an error z, in deviations, and a slack: the bias that the context may have there without
being wrong. Each challenger is a guess at how z has changed, and keeps Page's sum of its log-likelihood ratio against
the least favourable bias within the slack:

    S[t] = max(0, S[t-1] + min(ratio[t], CAP))

Some challengers see every step. Others belong to a patch, or to a district of four, and see only the steps there, so
that a change in one place is not drowned by the rest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from scd.jit import inlined, lean
from scd.models.base import Floats
from scd.models.dynamics.features import CENTRE, GAIN
from scd.models.dynamics.history import REACH
from scd.models.dynamics.prediction import (
    BIAS,
    DECAY,
    ECHO,
    FOLLOWED,
    IS_STEADY,
    LOCAL_SLACK,
    SLACK,
    TRUST,
    Fit,
    Z,
    assess,
)

CAP = 2.4
"""The most nats that one step can give, so that no short burst of outliers raises an alarm."""
LOSS_CAP = 1.2
"""The most that one step can take away, so that it cannot undo several others."""
LOCAL_SHARE = 0.8
"""Local challengers rest on fewer exemplars, and their evidence is discounted."""
WIDER, RARE, UP, DOWN, LOCAL = 0, 1, 2, 3, 4
"""The challengers of each node of the tree, and their number: twice the deviation, a few outliers, and two shifts."""
NARROWER, SHIFTS = 2, 3
"""Those that see every step are WIDER, RARE, NARROWER, and from SHIFTS on four: for all steps, then along each axis."""
TAKEN, NEWS, TRUSTED = 0, 1, 2
"""Steps so far; those that a new fit would learn from; and the sum of the trust placed in them."""
NO_DETAILS = np.zeros((0, 4, 0))
_UNREACHED = 2.0**40


class Evidence(NamedTuple):
    sums: Floats
    """By output and challenger."""
    local_sums: Floats
    """By node, output and challenger."""
    carried: Floats
    counts: Floats
    work: Floats
    """Scratch space."""

    @classmethod
    def against(cls, fit: Fit) -> "Evidence":
        outputs, factors = fit.outputs.shape[1], 1 + 2 * fit.inputs.shape[1] + len(fit.marks)
        return cls(
            np.zeros((outputs, SHIFTS + 4 * (1 + len(fit.axes)))),
            np.zeros((2 * len(fit.splits), outputs, LOCAL)),
            np.zeros((REACH, outputs, 3)),
            np.zeros(3),
            np.zeros((12, max(factors, fit.weights.shape[1], fit.points.shape[2]))),
        )

    @property
    def price(self) -> float:
        """The nats that the best challenger owes for being one of many."""
        return math.log(self.sums.size + 2 * LOCAL * len(self.sums))

    def by_output(self) -> Floats:
        return np.asarray(np.maximum(self.sums.max(axis=1), self.local_sums.max(axis=0).max(axis=1)))


def replay(
    fit: Fit, rows: Floats, states: int, details: Floats = NO_DETAILS, follow: int = 0
) -> tuple[Evidence, Floats]:
    """The evidence in `rows` alone, and its best sum after each step.

    `details` takes each step's assessment, with the sum numbered `follow`: through the sums, and on through the local.
    """
    evidence, scores = Evidence.against(fit), np.empty(len(rows))
    gather(rows, 0, len(rows), states, _UNREACHED, scores, 0, details, follow, (*fit,), (*evidence,))
    return evidence, scores * _UNREACHED


@lean
def gather(
    rows: Floats,
    start: int,
    stop: int,
    states: int,
    level: float,
    scores: Floats,
    scored: int,
    details: Floats,
    follow: int,
    fit_arrays: tuple[Any, ...],
    evidence_arrays: tuple[Any, ...],
) -> int:
    """Take `rows[start:stop]` until a sum reaches `level`, and return the index of the first row not taken.

    Each step's best sum, over `level`, goes into `scores` from index `scored` on. The fit and the evidence come as
    plain tuples, which numba takes much faster than named ones.
    """
    fit = Fit(*fit_arrays)
    sums, local_sums, carried, counts, work = evidence_arrays
    leans, assessment = work[0, : len(fit.axes)], work[8:]
    for at in range(start, stop):
        patch, is_news = assess(fit, rows, at, states, int(counts[TAKEN]), carried, work, assessment)
        for i in range(len(leans)):
            leans[i] = min(max((leans[i] - fit.directions[CENTRE, i]) * fit.directions[GAIN, i], -2.0), 2.0)
        best, trusted, node = 0.0, 0.0, len(fit.splits) + patch
        for j in range(len(sums)):
            z, slack, trust = assessment[Z, j], assessment[BIAS, j], assessment[TRUST, j]
            trusted += trust / len(sums)
            best = max(best, _challenge(sums[j], z, slack, trust, leans, fit.outputs, j))
            for place in (node, node >> 2):
                if place > 1:
                    best = max(
                        best, _challenge_locally(local_sums[place, j], z, slack + fit.outputs[LOCAL_SLACK, j], trust)
                    )
        counts[TAKEN] += 1
        counts[NEWS] += is_news
        counts[TRUSTED] += trusted
        if len(details):
            assessment[FOLLOWED, 0] = sums.flat[follow] if follow < sums.size else local_sums.flat[follow - sums.size]
            for row in range(details.shape[1]):
                for j in range(len(sums)):
                    details[at - start, row, j] = assessment[row, j]
        scores[scored + at - start] = best / level
        if best / level >= 1:
            return at + 1
    return stop


@inlined
def _challenge(sums: Floats, z: float, slack: float, trust: float, leans: Floats, outputs: Floats, j: int) -> float:
    excess = max(0.0, abs(z) - slack)
    is_plain_noise = outputs[IS_STEADY, j] and trust > 0.8 and slack < outputs[SLACK, j] + 0.45
    narrower = 0.69 - 3.75 * z * z if is_plain_noise else -0.5
    best = max(
        _add(sums, WIDER, 0.375 * excess * excess - 0.7, trust, 1.0),
        _add(sums, RARE, max(-outputs[DECAY, j], 0.49 * excess * excess - 5.5), trust, 1.0),
        _add(sums, NARROWER, narrower, trust, 1.0),
    )
    small = 0.5 + outputs[ECHO, j] / 2  # cancelling an echo magnifies shifts and biases alike
    for i in range(1 + len(leans)):
        k, lean = SHIFTS + 4 * i, leans[i - 1] if i else 1.0
        up = max(
            _add(sums, k, _shifted(z, slack, small * lean), trust, 1.0),
            _add(sums, k + 2, _shifted(z, slack, (small + 1) * lean), trust, 1.0),
        )
        down = max(
            _add(sums, k + 1, _shifted(z, slack, -small * lean), trust, 1.0),
            _add(sums, k + 3, _shifted(z, slack, -(small + 1) * lean), trust, 1.0),
        )
        best = max(best, max(up, down))
    return best


@inlined
def _challenge_locally(sums: Floats, z: float, slack: float, trust: float) -> float:
    excess = max(0.0, abs(z) - slack)
    return max(
        _add(sums, WIDER, 0.375 * excess * excess - 0.7, trust, LOCAL_SHARE),
        _add(sums, RARE, max(-0.15, 0.49 * excess * excess - 4.5), trust, LOCAL_SHARE),
        _add(sums, UP, _shifted(z, slack, 1.0), trust, LOCAL_SHARE),
        _add(sums, DOWN, _shifted(z, slack, -1.0), trust, LOCAL_SHARE),
    )


@inlined
def _shifted(z: float, slack: float, shift: float) -> float:
    """The ratio for a shift beyond the slack. A slack far larger than the error does not count as agreement."""
    z = min(max(z, -slack - 3), slack + 3)
    return shift * z - abs(shift) * min(slack, max(abs(z), 1.0)) - shift * shift / 2


@inlined
def _add(sums: Floats, challenger: int, ratio: float, trust: float, share: float) -> float:
    """A step in a place that the context hardly knows counts for little, either way."""
    gain = min(max(ratio, max(ratio, -LOSS_CAP) * trust), CAP * min(2.5 * max(0.0, trust - 0.12), 0.25 + 0.75 * trust))
    sums[challenger] = total = max(0.0, sums[challenger] + share * gain)
    return total
