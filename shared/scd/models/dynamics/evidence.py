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
from scd.models.dynamics.features import CENTRE, COLUMN, FARTHEST, GAIN, IS_WRAP, VALUE, Indices, set_factors
from scd.models.dynamics.fit import COUPLED, ECHO, IS_STEADY, LONER, ROLE, SLACK, Fit
from scd.models.dynamics.history import BACK, REACH
from scd.models.dynamics.patches import AXIS, DISTRICT, LOWER, MISFIT, PATCH, VARIANCE
from scd.models.dynamics.regression import innovate

CAP = 3.0
"""The most nats that one step can give, so that no single outlier raises an alarm."""
LOCAL_SHARE = 0.8
"""Local challengers rest on fewer exemplars, and their evidence is discounted."""
WIDER, RARE, UP, DOWN, LOCAL = 0, 1, 2, 3, 4
"""The challengers of each node, and their number."""
NARROWER, SHIFTS = 2, 3
"""Those that see every step are WIDER, RARE, NARROWER, and from SHIFTS on four along each direction."""
SMALL, LARGE = 0.5, 1.5
"""Shifts, in deviations."""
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
        return cls(sums, np.zeros((len(fit.nodes), outputs, LOCAL)), np.zeros((REACH, outputs, 3)), np.zeros(3))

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
    nodes: Indices,
    cuts: Floats,
    maps: Floats,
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
    factors, mapped, local = np.empty(1 + 2 * width + len(marks)), np.empty(size + count), np.empty(rank + count)
    moves, leans = np.empty(count), np.empty(1 + rank)
    usual = math.sqrt(rank + 3 * math.sqrt(2 * rank)) + 1e-9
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

        node = 0
        while nodes[node, LOWER]:
            node = nodes[node, LOWER] + (factors[1 + axes[nodes[node, AXIS]]] >= cuts[node])
        patch = nodes[node, PATCH]
        for k in range(rank + count):
            local[k] = maps[patch, 0, k] if k >= rank else 0.0
        distance = strangeness = 0.0
        leans[0] = 1.0
        for i in range(rank):
            offset = factors[1 + axes[i]] - maps[patch, 0, i]
            distance += offset * offset
            for k in range(rank + count):
                local[k] += offset * maps[patch, 1 + i, k]
            leans[1 + i] = min(max((factors[1 + axes[i]] - directions[CENTRE, i]) * directions[GAIN, i], -2.0), 2.0)
        for i in range(rank):
            strangeness += local[i] ** 2
        beyond = math.sqrt(distance) * max(0.0, 1 - usual / math.sqrt(strangeness + 1e-18))

        reach = state_reach = 0.0
        for i in range(width):
            if inputs[ROLE, i] == COUPLED:
                reach = max(reach, abs(factors[1 + i]))
                if i < states:
                    state_reach = reach
        for j in range(count):
            moves[j] = rows[at, width + j] - (rows[at, j] if j < states else 0.0)
        for mark in range(len(marks)):
            if marks[mark, IS_WRAP]:
                moves[int(marks[mark, COLUMN])] -= marks[mark, VALUE] * factors[1 + 2 * width + mark]

        # A state that ends at the edge of its range, short of a prediction beyond it, has met a limit.
        stopped = False
        for j in range(states):
            shortfall = mapped[size + j] - (moves[j] - outputs[CENTRE, j]) * outputs[GAIN, j]
            reached = factors[1 + j] + moves[j] * inputs[GAIN, j]
            predicted = reached + shortfall / outputs[GAIN, j] * inputs[GAIN, j]
            if inputs[ROLE, j] == COUPLED and abs(predicted) > max(1.0, abs(reached)) and predicted * reached > 0:
                stopped |= abs(reached) > 0.9 and shortfall**2 > 4 * errors[patch, VARIANCE, j]

        taken, back = int(counts[TAKEN]), int(rows[at, BACK])
        slot, before, linked = taken % REACH, (taken - back) % REACH, 0 < back <= taken
        best, least_trust, surprised = 0.0, 1.0, False
        for j in range(count):
            target = min(max((moves[j] - outputs[CENTRE, j]) * outputs[GAIN, j], -FARTHEST), FARTHEST)
            error, precision = innovate(
                target - mapped[size + j],
                outputs[ECHO, j],
                carried[before, j, ERROR],
                carried[before, j, PRECISION] * linked,
            )
            misfit = errors[patch, MISFIT, j]
            familiar = errors[patch, VARIANCE, j] * (1 + leverage + misfit * strangeness / 8)
            variance = familiar + (0.5 * beyond) ** 2
            z = (error * math.sqrt(precision) - local[rank + j]) / math.sqrt(variance)
            trust = familiar / (variance * (1 + leverage))
            slack = outputs[SLACK, j] + 1.5 * math.sqrt(leverage / (1 + leverage) + misfit + 1 - familiar / variance)
            excess = max(0.0, abs(z) - slack)

            # Past the edge of what was seen there may be a wall, so only a surge that began well inside still counts.
            wild = excess > 4
            surge = wild and not stopped and (state_reach < 0.85 or (linked and carried[before, j, IS_SURGE] > 0))
            surge = surge and (reach <= 1.001 or (linked and carried[before, j, IS_SURGE] > 0))
            strayed = j < states and inputs[ROLE, j] == LONER and abs(factors[1 + j]) > 1.001
            weight = 1.0 if surge or not (reach > 1.001 or strayed or stopped) else 0.0
            carried[slot, j, ERROR], carried[slot, j, PRECISION] = error, 0.0 if wild else precision
            carried[slot, j, IS_SURGE] = surge
            least_trust = min(least_trust, trust * (reach <= 1.001))
            surprised |= wild and not stopped

            wider = 0.375 * excess * excess - 0.7
            rare = max(-0.25, 0.49 * excess * excess - 4.0)
            narrower = (1.38 - 7.5 * z * z) if outputs[IS_STEADY, j] and trust > 0.8 else -1.0
            sums[j, WIDER] = _raised(sums[j, WIDER], wider, weight, trust)
            sums[j, RARE] = _raised(sums[j, RARE], rare, weight, trust)
            sums[j, NARROWER] = _raised(sums[j, NARROWER], narrower / 2, weight, 1.0)
            best = max(best, sums[j, WIDER], sums[j, RARE], sums[j, NARROWER])
            clipped = math.copysign(min(abs(z), slack + 3), z)
            for i in range(1 + rank):
                k = SHIFTS + 4 * i
                a = _raised(sums[j, k], _shifted(clipped, slack, SMALL * leans[i]), weight, trust)
                b = _raised(sums[j, k + 1], _shifted(clipped, slack, -SMALL * leans[i]), weight, trust)
                c = _raised(sums[j, k + 2], _shifted(clipped, slack, LARGE * leans[i]), weight, trust)
                d = _raised(sums[j, k + 3], _shifted(clipped, slack, -LARGE * leans[i]), weight, trust)
                sums[j, k], sums[j, k + 1], sums[j, k + 2], sums[j, k + 3] = a, b, c, d
                best = max(best, max(max(a, b), max(c, d)))
            up, down = _shifted(clipped, slack, 1.0), _shifted(clipped, slack, -1.0)
            for place in (node, nodes[node, DISTRICT] * (nodes[node, DISTRICT] != node)):
                if place:
                    share = weight * LOCAL_SHARE
                    a = _raised(local_sums[place, j, WIDER], wider, share, trust)
                    b = _raised(local_sums[place, j, RARE], rare, share, trust)
                    c = _raised(local_sums[place, j, UP], up, share, trust)
                    d = _raised(local_sums[place, j, DOWN], down, share, trust)
                    local_sums[place, j, WIDER], local_sums[place, j, RARE] = a, b
                    local_sums[place, j, UP], local_sums[place, j, DOWN] = c, d
                    best = max(best, max(max(a, b), max(c, d)))
            if len(details):
                details[at - start, Z, j], details[at - start, BIAS, j] = z, slack
                details[at - start, TRUST, j] = weight * trust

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
