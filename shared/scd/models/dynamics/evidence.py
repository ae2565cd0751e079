"""Gathers evidence against a fitted context, one step at a time.

A step gives each output an error z, in deviations, and a slack: the bias that the context may have there without
being wrong. Each challenger is a guess at how z has changed, and keeps Page's sum of its log-likelihood ratio against
the least favourable bias within the slack:

    S[t] = max(0, S[t-1] + min(ratio[t], CAP))

Row 0 of the sums holds the challengers that see every step. The other rows belong to nodes of the tree of patches and
see only the steps there, so that a change in one place is not drowned by the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.jit import inlined, kernel
from scd.models.base import Floats
from scd.models.dynamics.features import CENTRE, FARTHEST, GAIN, PERIOD, Indices, set_factors, unwound
from scd.models.dynamics.fit import COUPLED, DECAY, ECHO, IS_STEADY, LEAST, LONER, ROLE, SLACK, Fit
from scd.models.dynamics.history import BACK, REACH
from scd.models.dynamics.patches import HELPS, MEAN, MISFIT, PLAIN, SCALE, SPACING, SPREAD, SQUARE, consult, locate
from scd.models.dynamics.regression import innovate

CAP = 3.0
"""The most nats that one step can give, so that no single outlier raises an alarm."""
LOCAL_SHARE = 0.8
"""Local challengers rest on fewer exemplars, and their evidence is discounted."""
WIDER, RARE, UP, DOWN, LOCAL = 0, 1, 2, 3, 4
"""The challengers of each node, and their number."""
NARROWER, SHIFTS = 2, 3
"""Those that see every step are WIDER, RARE, NARROWER, and from SHIFTS on four along each direction."""
SHIFT = 0.5
"""The least shift that is looked for, in deviations. Cancelling an echo magnifies shifts and biases alike."""
ERROR, PRECISION, IS_SURGE = 0, 1, 2
"""What a step hands to the one that continues it."""
TAKEN, NEWS, TRUSTED = 0, 1, 2
"""Steps so far; those that a refit would learn from; and the sum of the trust placed in them."""
Z, BIAS, TRUST, FOLLOWED = 0, 1, 2, 3
"""A step's details, by output. FOLLOWED is the sum of the challenger asked for."""
NO_DETAILS = np.zeros((0, 4, 0))


class Evidence(NamedTuple):
    sums: Floats
    """By output and challenger."""
    local_sums: Floats
    """By node, output and challenger."""
    carried: Floats
    counts: Floats

    @classmethod
    def against(cls, fit: Fit) -> "Evidence":
        outputs = fit.outputs.shape[1]
        sums = np.zeros((outputs, SHIFTS + 4 * (1 + len(fit.axes))))
        return cls(sums, np.zeros((2 * len(fit.splits), outputs, LOCAL)), np.zeros((REACH, outputs, 3)), np.zeros(3))

    @property
    def price(self) -> float:
        """The nats that the best challenger owes for being one of many."""
        return math.log(self.sums.size + 2 * LOCAL * len(self.sums))

    def by_output(self) -> Floats:
        return np.asarray(np.maximum(self.sums.max(axis=1), self.local_sums.max(axis=0).max(axis=1)))


@inlined
def _raised(total: float, ratio: float, weight: float, trust: float) -> float:
    """A step in a place that the context hardly knows can count against it, but hardly for it."""
    return max(0.0, total + weight * (min(ratio, CAP * (0.25 + 0.75 * trust)) if ratio > 0 else ratio * trust))


@inlined
def _shifted(z: float, slack: float, shift: float) -> float:
    return shift * z - abs(shift) * min(slack, max(abs(z), 1.0)) - shift * shift / 2


@kernel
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
    inputs: Floats,
    outputs: Floats,
    marks: Floats,
    terms: Indices,
    weights: Floats,
    axes: Indices,
    directions: Floats,
    splits: Floats,
    points: Floats,
    residuals: Floats,
    errors: Floats,
    sums: Floats,
    local_sums: Floats,
    carried: Floats,
    counts: Floats,
) -> int:
    """Take `rows[start:stop]` until a sum reaches `level`, and return the index of the first row not taken.

    Each step's best sum, over `level`, goes into `scores` from index `scored` on. The arrays are a Fit and an Evidence.
    """
    width, count, size, rank = inputs.shape[1], outputs.shape[1], len(terms), len(axes)
    factors, mapped, moves = np.empty(1 + 2 * width + len(marks)), np.empty(size + count), np.empty(count)
    point, leans, distances, found = np.empty(rank), np.empty(1 + rank), np.empty(points.shape[2]), np.empty((3, count))
    for at in range(start, stop):
        set_factors(factors, rows, at, inputs, marks)
        for k in range(size + count):
            mapped[k] = 0.0
        for p in range(size):
            term = factors[terms[p, 0]] * factors[terms[p, 1]] * factors[terms[p, 2]] * factors[terms[p, 3]]
            for k in range(size + count):
                mapped[k] += term * weights[p, k]
        leverage = 0.0
        for k in range(size):
            leverage += mapped[k] ** 2

        leans[0] = 1.0
        for i in range(rank):
            point[i] = factors[1 + axes[i]]
            leans[1 + i] = min(max((point[i] - directions[CENTRE, i]) * directions[GAIN, i], -2.0), 2.0)
        patch = locate(splits, point)
        node = len(splits) + patch
        for member in range(len(distances)):
            distances[member] = 0.0
        distance = consult(points, residuals, patch, point, distances, found)
        beyond = max(0.0, distance - 1.5 * errors[patch, SPACING, 0])
        strangeness = min(distance / (errors[patch, SPACING, 0] + 0.02), 4.0) ** 2

        reach = state_reach = 0.0
        for i in range(width):
            if inputs[ROLE, i] == COUPLED:
                reach = max(reach, abs(factors[1 + i]))
                if i < states:
                    state_reach = reach
        for j in range(count):
            moves[j] = (
                unwound(rows[at, width + j] - rows[at, j], inputs[PERIOD, j]) if j < states else rows[at, width + j]
            )

        # A state that ends at the edge of its range, short of a prediction beyond it, has met a limit. Such a
        # step is not judged, nor is one on which an angle wraps around, since its period is only an estimate.
        stopped = False
        for j in range(states):
            stopped |= abs(rows[at, width + j] - rows[at, j]) > abs(moves[j])
            shortfall = mapped[size + j] - (moves[j] - outputs[CENTRE, j]) * outputs[GAIN, j]
            reached = factors[1 + j] + moves[j] * inputs[GAIN, j]
            predicted = reached + shortfall / outputs[GAIN, j] * inputs[GAIN, j]
            if inputs[ROLE, j] == COUPLED and abs(predicted) > max(1.0, abs(reached)) and predicted * reached > 0:
                stopped |= abs(reached) > 0.9 and shortfall**2 > 2 * errors[patch, PLAIN, j]

        taken, back = int(counts[TAKEN]), int(rows[at, BACK])
        slot, before, linked = taken % REACH, (taken - back) % REACH, 0 < back <= taken
        best, least_trust, surprised, surge = 0.0, 1.0, False, False
        # Past the edge of what was seen anything may happen, so only a surge that began well inside still counts.
        surging = linked and carried[before, 0, IS_SURGE] > 0
        for j in range(count):
            target = min(max((moves[j] - outputs[CENTRE, j]) * outputs[GAIN, j], -FARTHEST), FARTHEST)
            error, precision = innovate(
                target - mapped[size + j],
                outputs[ECHO, j],
                carried[before, j, ERROR],
                carried[before, j, PRECISION] * linked,
            )
            helps = errors[patch, HELPS, j]
            spread = max(found[SPREAD if helps else SQUARE, j], errors[patch, PLAIN, j])
            misfit = max(errors[patch, MISFIT, j], 1 - errors[patch, PLAIN, j] / spread)
            familiar = errors[patch, SCALE, j] * spread * (1 + leverage + misfit * max(0.0, strangeness - 1))
            familiar += outputs[LEAST, j]
            misfit += (1 - misfit) * (outputs[LEAST, j] / familiar) ** 2
            variance = familiar + (0.5 * beyond) ** 2
            z = (error * math.sqrt(precision) - helps * found[MEAN, j]) / math.sqrt(variance)
            trust = familiar / (variance * (1 + leverage))
            slack = outputs[SLACK, j] + 1.5 * math.sqrt(
                leverage / (1 + leverage) + 2 * (misfit + 1 - familiar / variance)
            )
            excess = max(0.0, abs(z) - slack)

            wild = excess > 4
            surge |= excess > 2.5
            strayed = j < states and inputs[ROLE, j] == LONER and abs(factors[1 + j]) > 1.001
            weight = 0.0 if stopped or strayed or (reach > 1.001 and not surging) else 1.0
            carried[slot, j, ERROR], carried[slot, j, PRECISION] = error, precision
            if stopped or error * error > 16 * errors[patch, PLAIN, j]:
                carried[slot, j, PRECISION] = 0.0
            least_trust = min(least_trust, trust * (reach <= 1.001))
            surprised |= wild and not stopped

            wider = 0.375 * excess * excess - 0.7
            rare = max(-outputs[DECAY, j], 0.49 * excess * excess - 5.5)
            rarer = max(-0.15, 0.49 * excess * excess - 4.5)
            narrower = (1.38 - 7.5 * z * z) if outputs[IS_STEADY, j] and trust > 0.8 else -1.0
            sums[j, WIDER] = _raised(sums[j, WIDER], wider, weight, trust)
            sums[j, RARE] = _raised(sums[j, RARE], rare, weight, trust)
            sums[j, NARROWER] = _raised(sums[j, NARROWER], narrower / 2, weight, 1.0)
            best = max(best, sums[j, WIDER], sums[j, RARE], sums[j, NARROWER])
            small = SHIFT + outputs[ECHO, j] * 2 / 3
            clipped = math.copysign(min(abs(z), slack + 3), z)
            for i in range(1 + rank):
                k = SHIFTS + 4 * i
                a = _raised(sums[j, k], _shifted(clipped, slack, small * leans[i]), weight, trust)
                b = _raised(sums[j, k + 1], _shifted(clipped, slack, -small * leans[i]), weight, trust)
                c = _raised(sums[j, k + 2], _shifted(clipped, slack, (small + 1) * leans[i]), weight, trust)
                d = _raised(sums[j, k + 3], _shifted(clipped, slack, -(small + 1) * leans[i]), weight, trust)
                sums[j, k], sums[j, k + 1], sums[j, k + 2], sums[j, k + 3] = a, b, c, d
                best = max(best, max(max(a, b), max(c, d)))
            up, down = _shifted(clipped, slack, 1.0), _shifted(clipped, slack, -1.0)
            for place in (node, node >> 2):
                if place > 1:
                    share = weight * LOCAL_SHARE
                    a = _raised(local_sums[place, j, WIDER], wider, share, trust)
                    b = _raised(local_sums[place, j, RARE], rarer, share, trust)
                    c = _raised(local_sums[place, j, UP], up, share, trust)
                    d = _raised(local_sums[place, j, DOWN], down, share, trust)
                    local_sums[place, j, WIDER], local_sums[place, j, RARE] = a, b
                    local_sums[place, j, UP], local_sums[place, j, DOWN] = c, d
                    best = max(best, max(max(a, b), max(c, d)))
            if len(details):
                details[at - start, Z, j], details[at - start, BIAS, j] = z, slack
                details[at - start, TRUST, j] = weight * trust

        carried[slot, 0, IS_SURGE] = surge and not stopped and (surging or (state_reach < 0.85 and reach <= 1.001))
        if len(details):
            followed = sums.flat[follow] if follow < sums.size else local_sums.flat[follow - sums.size]
            details[at - start, FOLLOWED, 0] = followed
        counts[TAKEN] += 1
        counts[NEWS] += surprised or least_trust < 0.3
        counts[TRUSTED] += least_trust
        scores[scored + at - start] = best / level
        if best / level >= 1:
            return at + 1
    return stop


def replay(fit: Fit, rows: Floats, states: int, details: Floats = NO_DETAILS, follow: int = 0) -> Evidence:
    """The evidence in `rows` alone. `follow` counts through the sums and then the local sums."""
    evidence = Evidence.against(fit)
    gather(rows, 0, len(rows), states, math.inf, np.empty(len(rows)), 0, details, follow, *fit, *evidence)
    return evidence
